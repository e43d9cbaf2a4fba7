/* Where an extent's bytes are in the spill files, and their checksums. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shm/base/macros.h"

#define CHECKED_BLOCK_BYTES (16 * KIB) /* of an extent; each has a checksum */
#define SPILL_UNIT_BYTES (64 * KIB)    /* what files are shared out in; the first is the header */
#define MAX_SPILL_FILES 64

/* Part of an extent, up to the next run's start. An extent of LARGE_BLOCK_BYTES or more is cut
 * between blocks, and its runs start on pages. A smaller one is a single run. */
struct disk_run {
    uint64_t start_bytes;       /* in the extent */
    uint64_t offset_bytes : 56; /* in the file */
    uint64_t file : 8;
};

struct disk_copy {
    struct disk_run *runs;
    uint64_t placed_bytes; /* where the last run ends */
    struct load *load;     /* that is bringing the extent back, if any */
    uint32_t run_count;
    bool complete; /* written, and unchanged from then on */
    struct disk_run first_run;
    uint32_t checksums[];
};

/* CRC32C. */
uint32_t checksum_of(const void *data, size_t size_bytes);

/* The same, and meanwhile prefetches as many bytes from `coming`, which may be any address. */
uint32_t checksum_while_fetching(const void *data, size_t size_bytes, const char *coming);

static inline uint64_t checked_blocks(uint64_t size_bytes) {
    return (size_bytes + CHECKED_BLOCK_BYTES - 1) / CHECKED_BLOCK_BYTES;
}

/* For an extent of that size, with no runs yet. NULL when out of memory. */
struct disk_copy *disk_copy_create(uint64_t size_bytes);
void disk_copy_free(struct disk_copy *copy);

/* Places the extent's next bytes. False when out of memory. */
bool disk_copy_extend(struct disk_copy *copy, uint32_t file, uint64_t offset_bytes,
                      uint64_t size_bytes);

static inline uint64_t disk_run_end(const struct disk_copy *copy, const struct disk_run *run) {
    return run + 1 < copy->runs + copy->run_count ? run[1].start_bytes : copy->placed_bytes;
}

/* The run with that byte of the extent. */
const struct disk_run *disk_copy_find(const struct disk_copy *copy, uint64_t at_bytes);
