/* A position among the rows, or the planes, of a plan. */
#pragma once

#include "shm/kernels/block.h"

struct cursor {
    char *to;
    const char *from;
    int64_t index[TARENA_MAX_DIMS];
};

/* Goes to the `position`th item, counting through dimension `dim` and those outside it. */
static inline void cursor_seek(struct cursor *cursor, const struct copy_plan *plan, int dim,
                               uint64_t position) {
    *cursor = (struct cursor){.to = plan->to, .from = plan->from};
    for (; position; dim++) {
        uint64_t count = (uint64_t)plan->dims[dim].count;
        uint64_t outer = position < count ? 0 : position / count;
        int64_t index = (int64_t)(position - outer * count);
        cursor->index[dim] = index;
        cursor->to += index * plan->dims[dim].to_stride;
        cursor->from += index * plan->dims[dim].from_stride;
        position = outer;
    }
}

/* Takes `steps` along `dim`, at most to its end. After the last item comes the first. */
static inline void cursor_advance(struct cursor *cursor, const struct copy_plan *plan, int dim,
                                  int64_t steps) {
    for (; dim < plan->ndim; dim++, steps = 1) {
        bool carries = cursor->index[dim] + steps == plan->dims[dim].count;
        if (carries)
            steps = -cursor->index[dim];
        cursor->index[dim] += steps;
        cursor->to += steps * plan->dims[dim].to_stride;
        cursor->from += steps * plan->dims[dim].from_stride;
        if (!carries)
            return;
    }
}
