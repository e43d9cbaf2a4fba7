/* Random shapes, shardings and slices, and their elements counted one by one. */
#pragma once

#include "shm/layout/box.h"

#define MOST_BOXES 48

struct sharding {
    int count;
    struct span boxes[MOST_BOXES][TARENA_MAX_DIMS];
};

/* Slices, and what they pick by construction. */
struct slicing {
    struct tarena_slice slices[TARENA_MAX_DIMS + 1];
    uint32_t slice_count;
    int ndim; /* of the result */
    int64_t shape[TARENA_MAX_DIMS];
    int64_t elements;
    int64_t origin; /* in the row-major tensor, as are the strides */
    int64_t strides[TARENA_MAX_DIMS];
};

/* Gives the number of dimensions. No length is 0. */
int random_shape(uint64_t *seed, int64_t most_elements, int64_t *shape);

/* Boxes that cover the shape and are not empty. Some overlap, and some are equal. */
void random_sharding(uint64_t *seed, int ndim, const int64_t *shape, struct sharding *sharding);

void random_slicing(uint64_t *seed, int ndim, const int64_t *shape, struct slicing *slicing);

/* The index of element `number` of a shape, in row-major order. */
void unravel(int64_t number, int ndim, const int64_t *shape, int64_t *index);

/* The sum of that index times the strides. */
int64_t strided_offset(int64_t number, int ndim, const int64_t *shape, const int64_t *strides);

bool box_has(int ndim, const struct span *box, const int64_t *index);
