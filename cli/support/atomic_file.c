#include "cli/support/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/support/memory.h"
#include "cli/support/path.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"
#include "shm/base/size.h"

#define FLUSH_BYTES (16 * MIB)
#define MAX_UNFLUSHED_BYTES (8 * FLUSH_BYTES)

int atomic_file_check_target(const char *path, struct error *error) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : error_from_errno(error, "cannot write %s", path);
    /* Writing through would damage a Hugging Face cache, and replacing would break /dev/stdout. */
    if (S_ISLNK(status.st_mode))
        return error_set(error, EINVAL,
                         "%s is a symbolic link; name the file itself, or remove the link", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file, so it will not be replaced",
                         path);
    return 0;
}

static char *temporary_path_beside(const char *path) {
    uint64_t token;
    if (getrandom(&token, sizeof token, GRND_NONBLOCK) != sizeof token)
        token = (uint64_t)clock_unix_ns();
    return string_format("%.*s.tarena-%016" PRIx64 ".tmp", (int)(path_name(path) - path), path,
                         token);
}

static int create(struct atomic_file *file, struct error *error) {
    char *folder = path_folder(file->path);
    /* A nameless file is gone even after SIGKILL, but it takes /proc to give it a name. */
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    free(folder);
    if (file->fd >= 0)
        return 0;
    char *temporary_path = temporary_path_beside(file->path);
    file->fd = open(temporary_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        int result = error_from_errno(error, "cannot create %s", file->path);
        free(temporary_path);
        return result;
    }
    file->temporary_path = temporary_path;
    return 0;
}

static void inherit_access(const struct atomic_file *file) {
    struct stat old;
    if (stat(file->path, &old) < 0)
        return;
    mode_t mode = old.st_mode & 0777;
    /* If the old group cannot be kept, its rights must not pass to another. */
    if (fchown(file->fd, old.st_uid, old.st_gid) < 0 && fchown(file->fd, (uid_t)-1, old.st_gid) < 0)
        mode = (mode & 0707) | (mode & 07) << 3;
    fchmod(file->fd, mode);
}

int atomic_file_open(struct atomic_file *file, const char *path, uint64_t size_bytes,
                     struct error *error) {
    *file = (struct atomic_file){.path = string_copy(path), .fd = -1};
    int result = atomic_file_check_target(path, error);
    if (result < 0 || (result = create(file, error)) < 0)
        return result;
    inherit_access(file);
    /* Only to fail early: a file system that cannot reserve room reports it at the write. */
    if (fallocate(file->fd, 0, 0, (off_t)size_bytes) < 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return error_from_errno(error, "cannot make room for the %s of %s",
                                size_format(size_bytes).text, path);
    return 0;
}

/* Keeps the disk busy and close behind, so that progress is true and the last sync is short. */
static int flush_behind(struct atomic_file *file) {
    if (file->written_bytes - file->flushed_bytes < FLUSH_BYTES)
        return 0;
    int result = sync_file_range(file->fd, (off_t)file->flushed_bytes, 0, SYNC_FILE_RANGE_WRITE);
    file->flushed_bytes = file->written_bytes;
    if (result == 0 && file->written_bytes > MAX_UNFLUSHED_BYTES)
        result = sync_file_range(file->fd, 0, (off_t)(file->written_bytes - MAX_UNFLUSHED_BYTES),
                                 SYNC_FILE_RANGE_WAIT_BEFORE);
    /* A write error is reported once, so the one seen here would not reach fsync(). */
    return result < 0 && (errno == EIO || errno == ENOSPC || errno == EDQUOT) ? -1 : 0;
}

int atomic_file_write(struct atomic_file *file, const void *data, size_t size_bytes,
                      struct error *error) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count = write(file->fd, (const char *)data + done, size_bytes - done);
        if (count < 0 && errno != EINTR)
            return error_from_errno(error, "cannot write %s", file->path);
        done += (size_t)MAX(count, 0);
    }
    file->written_bytes += size_bytes;
    return flush_behind(file) < 0 ? error_from_errno(error, "cannot write %s", file->path) : 0;
}

int atomic_file_sync(struct atomic_file *file, struct error *error) {
    return fsync(file->fd) < 0 ? error_from_errno(error, "cannot write %s", file->path) : 0;
}

/* linkat() cannot replace a file, so a nameless one first gets a name that rename() can move. */
static int link_temporary(struct atomic_file *file, struct error *error) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", file->fd);
    char *temporary_path = temporary_path_beside(file->path);
    if (linkat(AT_FDCWD, source, AT_FDCWD, temporary_path, AT_SYMLINK_FOLLOW) < 0) {
        int result = error_from_errno(error, "cannot create %s", file->path);
        free(temporary_path);
        return result;
    }
    file->temporary_path = temporary_path;
    return 0;
}

static int publish(struct atomic_file *file, unsigned flags, struct error *error) {
    int result = atomic_file_check_target(file->path, error);
    if (result == 0 && !file->temporary_path)
        result = link_temporary(file, error);
    if (result != 0)
        return result;
    result = renameat2(AT_FDCWD, file->temporary_path, AT_FDCWD, file->path, flags);
    /* NFS takes no flags, so there the check and the rename are two steps. */
    if (result < 0 && errno == EINVAL && flags) {
        errno = EEXIST;
        if (access(file->path, F_OK) < 0)
            result = rename(file->temporary_path, file->path);
    }
    if (result < 0)
        return error_from_errno(error, "cannot create %s", file->path);
    file->published = true;
    return 0;
}

int atomic_file_publish(struct atomic_file *file, struct error *error) {
    return publish(file, 0, error);
}

int atomic_file_publish_new(struct atomic_file *file, struct error *error) {
    return publish(file, RENAME_NOREPLACE, error);
}

int atomic_file_sync_folder(const struct atomic_file *file, struct error *error) {
    char *folder = path_folder(file->path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = 0;
    /* A folder that may be written but not read, or that has no fsync, is as safe as it gets. */
    if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
        result = error_from_errno(error, "%s was written, but its folder could not be synced",
                                  file->path);
    if (fd >= 0)
        close(fd);
    free(folder);
    return result;
}

void atomic_file_close(struct atomic_file *file) {
    if (!file->path)
        return;
    if (file->fd >= 0)
        close(file->fd);
    if (file->temporary_path && !file->published)
        unlink(file->temporary_path);
    free(file->temporary_path);
    free(file->path);
    *file = (struct atomic_file){0};
}
