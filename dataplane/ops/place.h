/* A client's array that lies in one of its arena buffers, so that the daemon can copy for it. */
#pragma once

#include "dataplane/ops/op.h"
#include "shm/layout/piece.h"

struct place {
    struct extent *extent;
    struct tarena_array array;
    int64_t strides[TARENA_MAX_DIMS];
};

/* Takes a place for an array of this checked, non-empty shape, which has to outlive it, and checks
 * that every element is inside the buffer. */
int place_take(struct op *op, struct cursor *body, int32_t dtype, int32_t ndim,
               const int64_t *shape, struct place *place);

/* Pins the place's buffer in `*kept`, instead of the one before, since its owner could release it
 * between two steps. With NULL, keeps none. */
void place_keep(struct op *op, struct extent **kept, const struct place *place);

/* A copy between a place and a piece, over as many steps as it takes. */
struct place_copy {
    struct extent *pinned;
    struct copy_job job;
};

/* `piece` counts from the arena's start, and lies in `extent`. */
void place_copy_start(struct op *op, struct place_copy *copy, const struct place *place,
                      const struct piece *piece, struct extent *extent, enum direction direction,
                      uint64_t request_bytes);

/* True when no copy is under way any more. */
bool place_copy_advance(struct op *op, struct place_copy *copy, int64_t *budget_bytes);

/* For an op that is finishing. */
void place_copy_end(struct op *op, struct place_copy *copy);
