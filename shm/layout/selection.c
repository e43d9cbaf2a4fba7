#include "shm/layout/selection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "shm/base/macros.h"

static bool resolve_index(struct axis *axis, int64_t length, int64_t index) {
    *axis = (struct axis){index < 0 ? index + length : index, 1, 1, true};
    return axis->start >= 0 && axis->start < length;
}

static int64_t resolve_bound(int64_t bound, int64_t length, int64_t if_open) {
    if (bound == TARENA_OPEN)
        return if_open;
    return bound < 0 ? bound + length : bound;
}

static bool resolve_range(struct axis *axis, int64_t length, struct tarena_slice slice) {
    int64_t step = slice.step == 0 ? 1 : slice.step;
    bool forward = step > 0;
    /* Both bounds lie between where an open slice starts and where it stops. */
    int64_t first = forward ? 0 : length - 1;
    int64_t last = forward ? length : -1;
    int64_t start = resolve_bound(slice.start, length, first);
    int64_t stop = resolve_bound(slice.stop, length, last);
    if (forward ? first > start || start > stop || stop > last
                : first < start || start < stop || stop < last)
        return false;
    int64_t count = llabs(stop - start);
    if (count > 0 && llabs(step) > 1)
        count = (count - 1) / llabs(step) + 1;
    /* A step that is never taken could overflow a stride. */
    *axis = (struct axis){start, count > 1 ? step : 1, count, false};
    return true;
}

static int refuse(struct tarena_slice slice, int dim, int ndim, const int64_t *shape,
                  struct error *error) {
    error_format(error, slice.step == TARENA_SLICE_INDEX ? "index " : "slice ");
    if (slice.start != TARENA_OPEN || slice.step == TARENA_SLICE_INDEX)
        error_append(error, "%" PRId64, slice.start);
    if (slice.step != TARENA_SLICE_INDEX) {
        error_append(error, ":");
        if (slice.stop != TARENA_OPEN)
            error_append(error, "%" PRId64, slice.stop);
        if (slice.step != 0 && slice.step != 1)
            error_append(error, ":%" PRId64, slice.step);
    }
    error_append(error, " is out of range for dimension %d of the shape %s", dim,
                 shape_format(ndim, shape).text);
    return -ERANGE;
}

static int apply_slices(struct selection *selection, const int64_t *shape,
                        const struct tarena_slice *slices, uint32_t slice_count,
                        struct error *error) {
    int ndim = selection->ndim;
    uint32_t named = 0;
    for (uint32_t i = 0; i < slice_count; i++)
        named += slices[i].step != TARENA_SLICE_ELLIPSIS;
    if (slice_count - named > 1)
        return error_set(error, EINVAL, "a slice can have only one ellipsis");
    if (named > (uint32_t)ndim)
        return error_set(error, ERANGE, "%u dimensions were sliced, but the shape is %s", named,
                         shape_format(ndim, shape).text);
    int dim = 0;
    for (uint32_t i = 0; i < slice_count; i++) {
        if (slices[i].step == TARENA_SLICE_ELLIPSIS) {
            dim += ndim - (int)named;
            continue;
        }
        struct axis *axis = &selection->axes[dim];
        bool is_index = slices[i].step == TARENA_SLICE_INDEX;
        if (is_index ? !resolve_index(axis, shape[dim], slices[i].start)
                     : !resolve_range(axis, shape[dim], slices[i]))
            return refuse(slices[i], dim, ndim, shape, error);
        selection->result_ndim -= is_index;
        dim++;
    }
    return 0;
}

static void count_elements(struct selection *selection) {
    selection->elements = 1;
    for (int dim = 0; dim < selection->ndim; dim++)
        selection->elements *= selection->axes[dim].count;
}

int selection_resolve(struct selection *selection, int ndim, const int64_t *shape,
                      const struct tarena_slice *slices, uint32_t slice_count,
                      struct error *error) {
    selection->ndim = selection->result_ndim = ndim;
    for (int dim = 0; dim < ndim; dim++)
        selection->axes[dim] = (struct axis){0, 1, shape[dim], false};
    int status = slice_count > 0 ? apply_slices(selection, shape, slices, slice_count, error) : 0;
    if (status == 0)
        count_elements(selection);
    return status;
}

void selection_of_box(struct selection *selection, int ndim, const struct span *box) {
    selection->ndim = selection->result_ndim = ndim;
    for (int dim = 0; dim < ndim; dim++)
        selection->axes[dim] = (struct axis){box[dim].offset, 1, box[dim].length, false};
    count_elements(selection);
}

void selection_shape(const struct selection *selection, int64_t *shape) {
    for (int dim = 0; dim < selection->ndim; dim++)
        if (!selection->axes[dim].dropped)
            *shape++ = selection->axes[dim].count;
}

void selection_bounds(const struct selection *selection, struct span *box) {
    for (int dim = 0; dim < selection->ndim; dim++) {
        const struct axis *axis = &selection->axes[dim];
        int64_t reach = (axis->count - 1) * axis->step;
        box[dim] = (struct span){axis->start + MIN(reach, 0), llabs(reach) + 1};
    }
}
