#include "dataplane/arena/mapped_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/base/macros.h"

#define GROWTH_BYTES (64 * KIB)

static int map(struct mapped_file *file, uint64_t size_bytes) {
    void *base = file->base
                     ? mremap(file->base, file->size_bytes, size_bytes, MREMAP_MAYMOVE)
                     : mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (base == MAP_FAILED)
        return -errno;
    file->base = base;
    file->size_bytes = size_bytes;
    return 0;
}

int mapped_file_open(struct mapped_file *file, int fd) {
    *file = (struct mapped_file){.fd = fd};
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    return info.st_size > 0 ? map(file, (uint64_t)info.st_size) : 0;
}

int mapped_file_read(struct mapped_file *file, const char *path, struct error *error) {
    *file = (struct mapped_file){.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    struct stat info;
    if (file->fd < 0 || fstat(file->fd, &info) < 0)
        return error_from_errno(error, "cannot open %s", path);
    if (info.st_size == 0)
        return 0;
    void *base = mmap(NULL, (size_t)info.st_size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return error_out_of_memory(error);
    file->base = base;
    file->size_bytes = (uint64_t)info.st_size;
    ssize_t got = 1;
    for (uint64_t done = 0; got > 0 && done < file->size_bytes; done += (uint64_t)got)
        got = read(file->fd, file->base + done, file->size_bytes - done);
    return got < 0 ? error_from_errno(error, "cannot read %s", path) : 0;
}

void mapped_file_close(struct mapped_file *file) {
    if (file->base)
        munmap(file->base, file->size_bytes);
    if (file->fd >= 0)
        close(file->fd);
    *file = (struct mapped_file){.fd = -1};
}

int mapped_file_reserve(struct mapped_file *file, uint64_t size_bytes) {
    if (likely(size_bytes <= file->size_bytes))
        return 0;
    size_bytes = align_up(size_bytes, GROWTH_BYTES);
    if (fallocate(file->fd, 0, (off_t)file->size_bytes, (off_t)(size_bytes - file->size_bytes)) < 0)
        return -errno;
    return map(file, size_bytes);
}

int file_mark_check(const void *data, uint64_t size_bytes, const struct file_mark *expected,
                    const char *path, struct error *error) {
    struct file_mark mark = {0};
    if (size_bytes >= sizeof mark)
        memcpy(&mark, data, sizeof mark);
    if (memcmp(mark.magic, expected->magic, sizeof mark.magic) != 0 || mark.format == 0)
        return error_set(error, EBADMSG, "%s is damaged, or is not a file of tarena's", path);
    if (mark.format > expected->format)
        return error_set(error, EPROTONOSUPPORT,
                         "%s has format %u, and tarenad " TARENA_RELEASE
                         " reads up to format %u; upgrade tarenad",
                         path, mark.format, expected->format);
    return 0;
}
