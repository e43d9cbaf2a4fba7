#include "dataplane/arena/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int folder_create(struct folder *folder, const char *path, struct error *error) {
    folder->created_levels = 0;
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof folder->path)
        return error_set(error, EINVAL, "\"%.200s\" cannot be a folder's path", path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        char level[PATH_MAX];
        snprintf(level, sizeof level, "%.*s", (int)end, path);
        /* A strict umask would keep the admitted groups from the socket. */
        mode_t mask = umask(0022);
        bool created = mkdir(level, 0755) == 0;
        umask(mask);
        if (created) {
            folder->created_levels++;
        } else if (errno != EEXIST) {
            int status = error_from_errno(error, "cannot create the folder %s", level);
            folder_remove(folder);
            return status;
        }
        memcpy(folder->path, level, end + 1);
    }
    return 0;
}

void folder_remove(struct folder *folder) {
    for (; folder->created_levels > 0 && rmdir(folder->path) == 0; folder->created_levels--) {
        char *slash = strrchr(folder->path, '/');
        if (slash)
            *slash = '\0';
    }
    folder->created_levels = 0;
}

void unlink_if_same(const char *path, int fd) {
    struct stat opened;
    struct stat named;
    if (fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && named.st_dev == opened.st_dev &&
        named.st_ino == opened.st_ino)
        unlink(path);
}

static int lock_file(int fd, const char *path, struct error *error) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return errno == EAGAIN || errno == EACCES ? -EBUSY
                                                  : error_from_errno(error, "cannot lock %s", path);
    struct stat opened;
    struct stat named;
    if (fstat(fd, &opened) < 0)
        return error_from_errno(error, "cannot examine %s", path);
    if (!S_ISREG(opened.st_mode) || opened.st_uid != geteuid())
        return error_set(error, EACCES, "%s is not a file of this user's; remove it", path);
    /* A daemon that was just leaving has unlinked the file that we opened. */
    return stat(path, &named) == 0 && named.st_ino == opened.st_ino ? 0 : -EAGAIN;
}

int open_locked(const char *path, struct error *error) {
    for (int attempt = 0; attempt < 8; attempt++) {
        int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return error_from_errno(error, "cannot open %s", path);
        int status = lock_file(fd, path, error);
        if (status == 0)
            return fd;
        close(fd);
        if (status != -EAGAIN)
            return status;
    }
    return -EBUSY;
}
