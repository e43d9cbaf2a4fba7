/* The elements of a tensor that a list of slices picks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shm/layout/box.h"

/* One for each dimension, and an ellipsis. */
#define MAX_SLICES (TARENA_MAX_DIMS + 1)

/* Element i of the result is element start + i * step of the tensor. */
struct axis {
    int64_t start;
    int64_t step;
    int64_t count;
    bool dropped; /* picked by an index, so the result lacks this dimension */
};

struct selection {
    int ndim; /* the tensor's */
    int result_ndim;
    int64_t elements;
    struct axis axes[TARENA_MAX_DIMS];
};

/* Resolves untrusted slices against a checked shape. Nothing is clipped. */
int selection_resolve(struct selection *selection, int ndim, const int64_t *shape,
                      const struct tarena_slice *slices, uint32_t slice_count, struct error *error);

/* Picks exactly the elements of a box. */
void selection_of_box(struct selection *selection, int ndim, const struct span *box);

void selection_shape(const struct selection *selection, int64_t *shape);

static inline bool selection_has_shape(const struct selection *selection, int ndim,
                                       const int64_t *shape) {
    if (ndim != selection->result_ndim)
        return false;
    for (int dim = 0; dim < selection->ndim; dim++)
        if (!selection->axes[dim].dropped && selection->axes[dim].count != *shape++)
            return false;
    return true;
}

/* The smallest box round a selection that is not empty. */
void selection_bounds(const struct selection *selection, struct span *box);
