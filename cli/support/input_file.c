#include "cli/support/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

static int explain_open_failure(const char *path, struct error *error) {
    int result = error_from_errno(error, "cannot open %s", path);
    char target[PATH_MAX];
    ssize_t length = result == -ENOENT ? readlink(path, target, sizeof target) : -1;
    if (length > 0)
        error_format(error, "%s is a link to %.*s, which is missing; download it again", path,
                     (int)length, target);
    return result;
}

int input_file_open(struct input_file *file, const char *path, struct error *error) {
    /* O_NONBLOCK: opening a FIFO would otherwise wait for its writer. */
    *file = (struct input_file){
        .path = path,
        .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
    };
    if (file->fd < 0)
        return explain_open_failure(path, error);
    int result = 0;
    if (fstat(file->fd, &file->status) < 0)
        result = error_from_errno(error, "cannot examine %s", path);
    else if (!S_ISREG(file->status.st_mode))
        result =
            error_set(error, EINVAL,
                      "%s is not a regular file; a pipe or a device has to be saved to one", path);
    if (result < 0)
        input_file_close(file);
    return result;
}

int input_file_read(const struct input_file *file, uint64_t offset, void *data, size_t size_bytes,
                    struct error *error) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count =
            pread(file->fd, (char *)data + done, size_bytes - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return error_from_errno(error, "cannot read %s at byte %" PRIu64, file->path,
                                    offset + done);
        if (count == 0)
            return error_set(error, EIO,
                             "%s shrank while it was read: it had %jd bytes, and now has none at "
                             "%" PRIu64 "; try again once it is complete",
                             file->path, (intmax_t)file->status.st_size, offset + done);
        done += (size_t)count;
    }
    return 0;
}

int input_file_check_unchanged(const struct input_file *file, const struct stat *earlier,
                               struct error *error) {
    struct stat now;
    if (fstat(file->fd, &now) < 0)
        return error_from_errno(error, "cannot examine %s", file->path);
    if (now.st_dev != earlier->st_dev || now.st_ino != earlier->st_ino ||
        now.st_size != earlier->st_size || now.st_mtim.tv_sec != earlier->st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != earlier->st_mtim.tv_nsec)
        return error_set(error, EIO, "%s changed while it was read; try again once it is complete",
                         file->path);
    return 0;
}

void input_file_close(struct input_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}
