/* Where a daemon's files are. Unless it is told otherwise, its arena is MOUNT/INSTANCE/ARENA_FILE.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ARENA_FILE "tarena.arena"
#define JOURNAL_FILE "tarena.journal" /* in the state folder */
#define SPILL_FILE "tarena.spill"     /* in each spill folder */

struct instance_name {
    char text[32];
};

/* After the real path of the socket's lock, so that daemons with sockets of their own get arenas of
 * their own. */
static inline struct instance_name instance_name(const char *lock_path) {
    struct instance_name name;
    snprintf(name.text, sizeof name.text, "tarena-%016" PRIx64,
             (uint64_t)XXH3_64bits(lock_path, strlen(lock_path)));
    return name;
}
