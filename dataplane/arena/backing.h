/* The file behind the arena: allocated in full, mapped, and shared with clients. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dataplane/arena/folder.h"
#include "dataplane/arena/numa.h"

enum huge_pages {
    HUGE_PAGES_AUTO,
    HUGE_PAGES_ON,
    HUGE_PAGES_OFF,
};

struct backing_options {
    uint64_t size_bytes;
    const char *folder;   /* NULL: chosen here */
    const char *instance; /* names the chosen folder; NULL for a file without a name */
    enum huge_pages huge_pages;
    int numa;
};

struct backing {
    int fd;
    char *base;
    uint64_t size_bytes; /* rounded up to whole pages */
    uint64_t page_bytes;
    bool huge;
    struct numa_placement numa;
    struct folder folder;
    char path[PATH_MAX + 16]; /* "" without a name */
    struct error fallback;    /* why huge pages were wanted and not had, or "" */
};

int backing_open(struct backing *backing, const struct backing_options *options,
                 struct error *error);

/* Maps an earlier daemon's file as it is. -ESTALE if the options ask for another size or folder. */
int backing_adopt(struct backing *backing, const struct backing_options *options, const char *path,
                  struct error *error);

/* Whether there is a file where these options could put one. */
bool backing_exists(const struct backing_options *options);

/* Removes any such file, and `path` if it is not NULL. -EBUSY if a daemon is using one. */
int backing_destroy(const struct backing_options *options, const char *path, struct error *error);

/* Keeps the file for the next daemon. */
void backing_leave(struct backing *backing);

/* Removes the file. Clients that still map it keep their bytes. */
void backing_close(struct backing *backing);

/* A new open description for a client, carrying a lock that lasts as long as any process has it
 * open or mapped. Returns the descriptor. */
int backing_share(const struct backing *backing, uint32_t client_id, bool writable,
                  struct error *error);

/* Whether some process may still reach the arena through that client's descriptions. */
bool backing_still_shared(const struct backing *backing, uint32_t client_id);
