/* Only calls that have no wrapper are made here, or the trace would suffer the faults too. */
#include "tests/faults/daemon/trace.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/base/macros.h"

static int trace_fd = -1;

__attribute__((constructor)) static void open_trace(void) {
    const char *path = getenv("TARENA_FAULT_TRACE");
    FILE *file = path ? fopen(path, "ae") : NULL;
    if (!file)
        return;
    trace_fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    fclose(file);
}

static struct stat examine(int fd) {
    struct stat info;
    if (fstat(fd, &info) < 0)
        abort();
    return info;
}

static void append(enum trace_kind kind, int fd, uint64_t offset_bytes, uint64_t size_bytes,
                   const void *data) {
    if (trace_fd < 0)
        return;
    uint64_t header[] = {kind, examine(fd).st_ino, offset_bytes, size_bytes};
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, data ? size_bytes : 0}};
    if (writev(trace_fd, parts, 2) != (ssize_t)(sizeof header + parts[1].iov_len))
        abort();
}

void trace_event(enum trace_kind kind, int fd, uint64_t offset_bytes, uint64_t size_bytes) {
    append(kind, fd, offset_bytes, size_bytes, NULL);
}

void trace_write(int fd, const struct iovec *vectors, uint64_t offset_bytes, uint64_t size_bytes) {
    for (; size_bytes > 0; vectors++) {
        uint64_t part_bytes = MIN(vectors->iov_len, size_bytes);
        append(TRACE_WRITE, fd, offset_bytes, part_bytes, vectors->iov_base);
        offset_bytes += part_bytes;
        size_bytes -= part_bytes;
    }
}

void trace_size(int fd) {
    trace_event(TRACE_RESIZE, fd, 0, (uint64_t)examine(fd).st_size);
}

static void trace_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    char lines[4096];
    size_t size = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_type == DT_REG)
            size += (size_t)snprintf(lines + size, sizeof lines - size, "%llu %s\n",
                                     (unsigned long long)entry->d_ino, entry->d_name);
        if (size >= sizeof lines)
            abort();
    }
    append(TRACE_NAMES, dirfd(folder), 0, size, lines);
    closedir(folder);
}

void trace_names(void) {
    char paths[PATH_MAX];
    snprintf(paths, sizeof paths, "%s", trace_fd >= 0 ? getenv("TARENA_FAULT_FOLDERS") ?: "" : "");
    for (char *rest = paths; rest;)
        trace_folder(strsep(&rest, ":"));
}
