/* Seeded copies of every shape that the kernels tell apart. */
#pragma once

#include <stdint.h>

#include "shm/layout/strided_copy.h"

#define RANDOM_COPY_MAX_SPAN_BYTES (2 << 20)

/* The bytes from a side's lowest element to the end of its highest. */
struct span {
    int64_t bytes;
    int64_t origin; /* where in them element 0 is */
};

struct random_copy {
    struct strided_copy copy; /* without its pointers */
    struct span destination;
    struct span source;
    uint64_t elements;
};

/* A number below `bound`. */
int64_t random_below(uint64_t *state, int64_t bound);

struct random_copy random_copy(uint64_t *state);
