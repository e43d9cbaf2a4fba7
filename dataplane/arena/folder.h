/* A folder that the daemon makes if it is missing, and then takes away again. */
#pragma once

#include <limits.h>

#include "shm/base/error.h"

struct folder {
    char path[PATH_MAX];
    int created_levels;
};

int folder_create(struct folder *folder, const char *path, struct error *error);

/* Removes the levels that folder_create() made, as far as they are empty. */
void folder_remove(struct folder *folder);

/* Removes `path` if it still names the file `fd`. If someone took ours away, the name may be a
 * later daemon's by now. */
void unlink_if_same(const char *path, int fd);

/* Opens or creates a file of our own, and locks its first byte for as long as it is open. Returns
 * the descriptor, or -EBUSY if another process has the lock. */
int open_locked(const char *path, struct error *error);
