/* Shapes, and boxes within them. A box is an array of one span for each dimension. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <tarena/tarena.h>

#include "shm/base/error.h"

struct span {
    int64_t offset;
    int64_t length;
};

static inline int64_t span_end(struct span span) {
    return span.offset + span.length;
}

static inline int64_t box_elements(int ndim, const struct span *box) {
    int64_t elements = 1;
    for (int dim = 0; dim < ndim; dim++)
        elements *= box[dim].length;
    return elements;
}

/* Checks an untrusted dtype and shape, and gives the size of such an array. Empty dimensions count
 * as 1 towards an overflow, so that row-major strides always fit. */
int shape_check(int32_t dtype, int32_t ndim, const int64_t *shape, uint64_t *size_bytes,
                struct error *error);

/* Checks an untrusted box against a checked shape. */
int box_check(int ndim, const struct span *box, const int64_t *shape, struct error *error);

int64_t shape_elements(int ndim, const int64_t *shape);

bool box_contains(int ndim, const struct span *outer, const struct span *inner);
void box_lengths(int ndim, const struct span *box, int64_t *lengths);
void box_of_shape(int ndim, const int64_t *shape, struct span *box);

/* Row-major strides of `shape`, in elements. */
void shape_strides(int ndim, const int64_t *shape, int64_t *strides);

/* The largest box that starts `skip` elements into `box` in row-major order, is contiguous in that
 * order, and has at most `most` elements. Returns its elements. 0 <= skip < elements; most >= 1. */
int64_t box_next_part(int ndim, const struct span *box, int64_t skip, int64_t most,
                      struct span *part);

struct box_text {
    char text[TARENA_MAX_DIMS * 44 + 4];
};

/* "(8, 6)" and "[0:4, 2:6]". Use as shape_format(...).text, within one expression. */
struct box_text shape_format(int ndim, const int64_t *shape);
struct box_text box_format(int ndim, const struct span *box);
