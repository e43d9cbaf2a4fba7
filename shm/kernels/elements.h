/* Gathers and scatters single elements. */
#pragma once

#include <stdlib.h>

#include "shm/base/macros.h"
#include "shm/kernels/block.h"

/* Moves `count` elements of `size` bytes, which is 1, 2, 4, 8 or 16. */
void elements_move(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                   int64_t count, int64_t size);

/* Copies a block, with the plan's cast and its destination's stride between columns. */
void elements_copy(const struct copy_plan *plan, const struct copy_block *block,
                   int64_t from_stride);

/* Prefetches `count` elements, starting `ahead` bytes past `first`. */
ALWAYS_INLINE void elements_prefetch(const char *first, int64_t ahead, int64_t stride,
                                     int64_t count) {
    int64_t span = (count - 1) * llabs(stride);
    int64_t lowest = stride < 0 ? ahead - span : ahead;
    for (int64_t at = 0; at < span; at += MAX(llabs(stride), CACHE_LINE_BYTES))
        prefetch_read(first, lowest + at);
    prefetch_read(first, lowest + span);
}
