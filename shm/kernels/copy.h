/* Runs strided copies, with casts fused in, on the best instruction set that the CPU has. */
#pragma once

#include <stdint.h>

#include "shm/layout/strided_copy.h"

/* A copy with its dimensions ordered and coalesced and its kernel chosen. It holds no pointer to
 * itself, so it can be moved, and several threads may run parts of it at once. */
struct copy_plan {
    uint64_t elements;
    /* Best cut into ranges that are multiples of this many elements; never above 16384. */
    uint64_t grain;
    struct strided_copy copy;
};

/* `request_bytes` is the output of the whole request that this copy is part of. It decides
 * whether stores go past the cache. */
void copy_prepare(struct copy_plan *plan, const struct strided_copy *copy, uint64_t request_bytes);

/* Copies elements [first, first + count) in an order of the plan's own. Any cut is correct. A
 * release store after this call publishes the bytes, streamed or not. */
void copy_run(const struct copy_plan *plan, uint64_t first, uint64_t count);

/* "avx512", "avx2" or "portable". $TARENA_KERNELS, read once, can name a lower one. */
const char *copy_kernels_name(void);
