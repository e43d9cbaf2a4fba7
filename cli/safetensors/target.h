/* Where an export goes: one file, or parts and their index. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shm/base/error.h"

struct target {
    char *path;   /* of the one file, or of the index */
    char *folder; /* this and the rest are for a sharded export only */
    char *stem;   /* what the parts' names start with */
    bool made_folder;
    char **part_paths;
    size_t part_count;
    char **old_part_paths; /* of the checkpoint that this one replaces */
    size_t old_part_count;
};

static inline bool target_is_sharded(const struct target *target) {
    return target->folder != NULL;
}

/* Reads the FILE argument, and changes nothing on disk. Free the target even if this fails. */
int target_choose(const char *path, bool must_shard, struct target *target, struct error *error);

/* Makes the folder if it is missing, and picks names for the parts that no file has yet. The old
 * checkpoint thus stays whole until its index is replaced, which is one atomic step. */
int target_prepare_parts(struct target *target, size_t part_count, struct error *error);

/* For when the new index is in place. */
void target_remove_old_parts(const struct target *target);

/* Also removes a folder that was made for nothing. */
void target_free(struct target *target);
