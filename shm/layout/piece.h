/* A piece pairs a box of the caller's array with the bytes of one shard. A copy plan is a list of
 * pieces, and both executors turn each into a strided copy in the same way. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shm/layout/selection.h"
#include "shm/layout/strided_copy.h"

struct piece_dim {
    int64_t first; /* index in the caller's array */
    int64_t count;
    int64_t stride_bytes; /* in the shard */
};

struct piece {
    uint64_t offset_bytes; /* of its first element: from the shard's start, or else the arena's */
    int64_t elements;
    int32_t dtype; /* the shard's */
    int32_t ndim;  /* the caller's array's */
    bool whole;    /* it is all of that array, and row-major without gaps in the shard */
    struct piece_dim dims[TARENA_MAX_DIMS];
};

/* Cuts the part of `selection` that lies in `cell`, a box inside the row-major shard `box`.
 * False if there is none. */
bool piece_cut(struct piece *piece, const struct selection *selection, const struct span *cell,
               const struct span *box, int32_t dtype);

/* Fills in the dimensions of a whole piece whose dtype is set. */
void piece_cover(struct piece *piece, int ndim, const int64_t *shape);

enum direction {
    INTO_ARRAY,
    INTO_ARENA,
};

void piece_bind(const struct piece *piece, char *arena, const struct tarena_array *array,
                enum direction direction, struct strided_copy *copy);

/* The bytes that a checked, non-empty array touches, as [low, high) from its `data`. False if
 * they overflow. */
bool array_reach(const struct tarena_array *array, int64_t *low_bytes, int64_t *high_bytes);

/* Whether the strides of an array that passed array_reach() may put two elements in one place. */
bool array_may_overlap(const struct tarena_array *array);
