/* The calls that read or change files. Each can kill or fail, and what it changes is traced. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "shm/base/macros.h"
#include "tests/faults/daemon/plan.h"
#include "tests/faults/daemon/trace.h"
#include "tests/faults/daemon/wrap.h"

#define SECTOR_BYTES 512
#define PAGE_BYTES 4096

static bool fails(const char *place) {
    plan_step(place);
    if (!plan_strikes(FAULT_IO, place))
        return false;
    errno = (int)plan->error;
    return true;
}

/* Some whole sectors of the start. O_DIRECT may refuse less than a page. */
static int shorten(int fd, const struct iovec *vectors, int count, struct iovec *part) {
    size_t unit_bytes = fcntl(fd, F_GETFL) & O_DIRECT ? PAGE_BYTES : SECTOR_BYTES;
    size_t size_bytes = 0;
    for (int i = 0; i < count; i++)
        size_bytes += vectors[i].iov_len;
    if (size_bytes > unit_bytes)
        size_bytes = (1 + plan_random((size_bytes - 1) / unit_bytes)) * unit_bytes;
    else if (unit_bytes == SECTOR_BYTES)
        size_bytes -= size_bytes / 2;
    int used = 0;
    for (; used < count && size_bytes > 0; size_bytes -= part[used++].iov_len)
        part[used] = (struct iovec){vectors[used].iov_base, MIN(vectors[used].iov_len, size_bytes)};
    return used;
}

WRAP(ssize_t, preadv64, int fd, const struct iovec *vectors, int count, off_t offset) {
    struct iovec part[IOV_MAX];
    if (fails("read"))
        return -1;
    if (plan_strikes(FAULT_SHORT_IO, "read"))
        return __real_preadv64(fd, part, shorten(fd, vectors, count, part), offset);
    return __real_preadv64(fd, vectors, count, offset);
}

WRAP(ssize_t, pwritev64, int fd, const struct iovec *vectors, int count, off_t offset) {
    if (fails("write"))
        return -1;
    bool dies = plan_strikes(FAULT_KILL, "torn write");
    bool breaks = plan_strikes(FAULT_IO, "torn write");
    struct iovec part[IOV_MAX];
    if (dies || breaks || plan_strikes(FAULT_SHORT_IO, "write")) {
        count = shorten(fd, vectors, count, part);
        vectors = part;
    }
    ssize_t written = __real_pwritev64(fd, vectors, count, offset);
    if (written > 0)
        trace_write(fd, vectors, (uint64_t)offset, (uint64_t)written);
    if (dies)
        plan_die();
    if (breaks)
        errno = (int)plan->error;
    return breaks ? -1 : written;
}

WRAP(ssize_t, pread64, int fd, void *data, size_t size, off_t offset) {
    return __wrap_preadv64(fd, &(struct iovec){data, size}, 1, offset);
}

/* Not of sockets, pipes or event descriptors. */
WRAP(ssize_t, read, int fd, void *data, size_t size) {
    struct stat info;
    if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return __real_read(fd, data, size);
    if (fails("read"))
        return -1;
    return __real_read(fd, data, plan_strikes(FAULT_SHORT_IO, "read") ? size - size / 2 : size);
}

WRAP(ssize_t, pwrite64, int fd, const void *data, size_t size, off_t offset) {
    return __wrap_pwritev64(fd, &(struct iovec){(void *)data, size}, 1, offset);
}

static int sync_by(int (*call)(int), int fd) {
    int status = fails("sync") ? -1 : call(fd);
    trace_event(status < 0 ? TRACE_FAILED_SYNC : TRACE_SYNC, fd, 0, 0);
    return status;
}

WRAP(int, fsync, int fd) {
    return sync_by(__real_fsync, fd);
}

WRAP(int, fdatasync, int fd) {
    return sync_by(__real_fdatasync, fd);
}

WRAP(int, fallocate64, int fd, int mode, off_t offset, off_t size) {
    bool punches = mode & FALLOC_FL_PUNCH_HOLE;
    if (fails(punches ? "punch" : "fallocate") || __real_fallocate64(fd, mode, offset, size) < 0)
        return -1;
    if (punches)
        trace_event(TRACE_PUNCH, fd, (uint64_t)offset, (uint64_t)size);
    else
        trace_size(fd);
    return 0;
}

WRAP(int, ftruncate64, int fd, off_t size) {
    if (fails("truncate") || __real_ftruncate64(fd, size) < 0)
        return -1;
    trace_size(fd);
    return 0;
}

WRAP(int, lstat64, const char *path, struct stat *info) {
    return fails("stat") ? -1 : __real_lstat64(path, info);
}

static int traced_names(int status) {
    if (status >= 0)
        trace_names();
    return status;
}

static mode_t mode_of(int flags, va_list arguments) {
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

WRAP(int, openat64, int folder, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_of(flags, arguments);
    va_end(arguments);
    int fd = fails("open") ? -1 : __real_openat64(folder, path, flags, mode);
    if (fd >= 0 && flags & O_TRUNC)
        trace_size(fd);
    return flags & O_CREAT ? traced_names(fd) : fd;
}

WRAP(int, open64, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_of(flags, arguments);
    va_end(arguments);
    return __wrap_openat64(AT_FDCWD, path, flags, mode);
}

WRAP(int, renameat, int old_folder, const char *old, int new_folder, const char *new) {
    return fails("rename") ? -1 : traced_names(__real_renameat(old_folder, old, new_folder, new));
}

WRAP(int, rename, const char *old, const char *new) {
    return __wrap_renameat(AT_FDCWD, old, AT_FDCWD, new);
}

WRAP(int, unlinkat, int folder, const char *path, int flags) {
    return fails("unlink") ? -1 : traced_names(__real_unlinkat(folder, path, flags));
}

WRAP(int, unlink, const char *path) {
    return __wrap_unlinkat(AT_FDCWD, path, 0);
}
