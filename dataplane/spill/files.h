/* The spill folders: a data file in each, and in the first the files of persisted versions.
 * docs/formats.md has the layout. */
#pragma once

#include <assert.h>

#include "dataplane/arena/disk_copy.h"
#include "dataplane/arena/folder.h"
#include "dataplane/arena/mapped_file.h"
#include "shm/base/bytes.h"
#include "shm/base/instance.h"

/* At the start of a data file. */
struct spill_header {
    struct file_mark mark;
    uint32_t checksum; /* of the rest */
    uint64_t store;    /* random; the same in files that belong together */
    uint64_t owner;    /* random; the same in the journal that describes their contents */
    uint32_t index;
    uint32_t count; /* of files that the store had when this was written */
};
static_assert(sizeof(struct spill_header) == 40, "layout");

struct spill_options {
    const char *folders[MAX_SPILL_FILES];
    uint32_t folder_count;
    uint64_t size_bytes; /* of all files; 0: most of the free space */
    bool nameless;       /* so that nothing is left behind */
};

struct spill_file {
    struct folder folder;
    int folder_fd;
    int fd;
    bool direct;
    bool fresh;                 /* it has no header yet */
    struct spill_header header; /* as it is on disk */
    uint64_t size_bytes;
    uint64_t limit_bytes; /* no more of it is used; less than its size if the cap was lowered */
};

/* In the order of their headers, however they were given. All zeros is none. */
struct spill_files {
    struct spill_file *files;
    uint32_t count;
    bool nameless;
    uint64_t store;
    uint64_t owner; /* 0 for a new store */
};

/* Locks and checks the files, and changes none. It waits for the I/O of a killed daemon. */
int spill_files_open(struct spill_files *files, const struct spill_options *options,
                     struct error *error);

/* Writes the headers, with a new owner unless `keep_owner`, and gives the files their sizes. */
int spill_files_claim(struct spill_files *files, bool keep_owner, struct error *error);

/* Removes files that are still fresh, and with `discard` all, unless a version file needs them. */
void spill_files_close(struct spill_files *files, bool discard);

/* Removes the folders' row files, and their data files unless a version file needs them; with
 * `persisted`, all three kinds. */
int spill_files_destroy(const struct spill_options *options, bool persisted, struct error *error);

/* Opens a file of the folder, or with NULL a new one that has no name, for O_DIRECT if it can. It
 * waits for the I/O of a killed daemon. Gives the descriptor. */
int spill_folder_open(const struct spill_file *folder, const char *name, int flags,
                      struct error *error);

#define WHY_NOT_DIRECT                                                                       \
    "a spill folder's file system refuses O_DIRECT, so its data is copied through the page " \
    "cache; "                                                                                \
    "use ext4 or XFS"

bool spill_files_are_direct(const struct spill_files *files);

struct version_file_name {
    char text[32];
};

struct version_file_name version_file_name(uint64_t number);

/* Appends the numbers of the folder's version files, in order. `tidy` removes unfinished ones. */
int version_files_list(const struct spill_file *first, bool tidy, struct bytes *numbers,
                       struct error *error);
