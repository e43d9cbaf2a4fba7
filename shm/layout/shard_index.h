/* A k-d tree that cuts a tensor into disjoint cells, each inside one shard. Building it finds any
 * hole; searching it visits only the cells near a region. Where shards overlap, an element is that
 * of the one with the most elements, and of those the first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shm/layout/box.h"

/* Each split halves the box edges left in one dimension, of which there are at most 2^17. */
#define SHARD_INDEX_DEPTH (TARENA_MAX_DIMS * 18 + 1)

struct shard_index;

struct shard_cell {
    const struct span *box; /* the shard's, as given to the build */
    struct span bounds[];
};

/* `boxes` are at most TARENA_MAX_SHARDS, none empty, and outlive the index; used[i] tells whether
 * any cell needs boxes[i]. Gives -ENODATA with a region in `hole`, -E2BIG if the overlaps need too
 * many cells, or -ENOMEM. Free the index with free(). */
int shard_index_build(struct shard_index **index, int ndim, const int64_t *shape,
                      const struct span *const *boxes, uint32_t count, bool *used,
                      struct span *hole);

/* A search that can be put aside between cells. */
struct shard_search {
    const struct shard_index *index;
    uint32_t depth;
    struct span region[TARENA_MAX_DIMS];
    uint32_t stack[SHARD_INDEX_DEPTH];
};

/* Set search->region first. */
void shard_search_start(struct shard_search *search, const struct shard_index *index);

/* The next cell that meets the region, or NULL. */
const struct shard_cell *shard_search_next(struct shard_search *search);
