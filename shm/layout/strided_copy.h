#pragma once

#include <stdint.h>

#include <tarena/tarena.h>

/* One box of elements to copy. Strides are in bytes and may be negative; a source's may be zero.
 * Nothing need be aligned. The two sides do not overlap, and no count is zero. */
struct strided_copy {
    char *destination;
    const char *source;
    int32_t destination_dtype; /* the source's, or both are castable */
    int32_t source_dtype;
    int32_t ndim;
    struct {
        int64_t count;
        int64_t destination_stride;
        int64_t source_stride;
    } dims[TARENA_MAX_DIMS];
};
