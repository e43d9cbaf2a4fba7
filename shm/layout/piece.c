#include "shm/layout/piece.h"

#include <stdlib.h>

#include "shm/base/macros.h"
#include "shm/layout/dtype.h"

/* How many of an axis's elements come before the one `distance` along its direction. */
static int64_t steps_before(const struct axis *axis, int64_t distance) {
    if (distance <= 0)
        return 0;
    int64_t step = llabs(axis->step);
    return MIN(step == 1 ? distance : (distance - 1) / step + 1, axis->count);
}

bool piece_cut(struct piece *piece, const struct selection *selection, const struct span *cell,
               const struct span *box, int32_t dtype) {
    int64_t element_bytes = dtype_size(dtype);
    int64_t stride_bytes = element_bytes;
    int64_t offset_bytes = 0;
    int64_t elements = 1;
    bool contiguous = true;
    int out = selection->result_ndim;
    for (int dim = selection->ndim - 1; dim >= 0; dim--) {
        const struct axis *axis = &selection->axes[dim];
        int64_t near = axis->step > 0 ? cell[dim].offset - axis->start
                                      : axis->start - (span_end(cell[dim]) - 1);
        int64_t first = steps_before(axis, near);
        int64_t count = steps_before(axis, near + cell[dim].length) - first;
        if (count == 0)
            return false;
        offset_bytes += (axis->start + first * axis->step - box[dim].offset) * stride_bytes;
        int64_t step_bytes = stride_bytes * (count > 1 ? axis->step : 1);
        if (!axis->dropped)
            piece->dims[--out] = (struct piece_dim){first, count, step_bytes};
        contiguous &= count == 1 || step_bytes == elements * element_bytes;
        elements *= count;
        stride_bytes *= box[dim].length;
    }
    piece->offset_bytes = (uint64_t)offset_bytes;
    piece->elements = elements;
    piece->dtype = dtype;
    piece->ndim = selection->result_ndim;
    piece->whole = contiguous && elements == selection->elements;
    return true;
}

void piece_cover(struct piece *piece, int ndim, const int64_t *shape) {
    piece->ndim = ndim;
    piece->whole = true;
    piece->elements = 1;
    for (int dim = ndim - 1; dim >= 0; dim--) {
        piece->dims[dim] =
            (struct piece_dim){0, shape[dim], piece->elements * dtype_size(piece->dtype)};
        piece->elements *= shape[dim];
    }
}

void piece_bind(const struct piece *piece, char *arena, const struct tarena_array *array,
                enum direction direction, struct strided_copy *copy) {
    bool into_array = direction == INTO_ARRAY;
    int64_t element_bytes = dtype_size(array->dtype);
    int64_t dense_stride = 1;
    int64_t start_bytes = 0;
    for (int dim = piece->ndim - 1; dim >= 0; dim--) {
        /* The stride of a dimension of length 1 is never checked, and can be anything. */
        int64_t stride =
            array->strides && array->shape[dim] > 1 ? array->strides[dim] : dense_stride;
        int64_t array_stride = stride * element_bytes;
        int64_t shard_stride = piece->dims[dim].stride_bytes;
        start_bytes += piece->dims[dim].first * array_stride;
        copy->dims[dim].count = piece->dims[dim].count;
        copy->dims[dim].destination_stride = into_array ? array_stride : shard_stride;
        copy->dims[dim].source_stride = into_array ? shard_stride : array_stride;
        dense_stride *= array->shape[dim];
    }
    char *in_array = (char *)array->data + start_bytes;
    char *in_arena = arena + piece->offset_bytes;
    copy->ndim = piece->ndim;
    copy->destination = into_array ? in_array : in_arena;
    copy->source = into_array ? in_arena : in_array;
    copy->destination_dtype = into_array ? array->dtype : piece->dtype;
    copy->source_dtype = into_array ? piece->dtype : array->dtype;
}

bool array_reach(const struct tarena_array *array, int64_t *low_bytes, int64_t *high_bytes) {
    int64_t element_bytes = dtype_size(array->dtype);
    *low_bytes = 0;
    *high_bytes = element_bytes;
    if (!array->strides) {
        *high_bytes *= shape_elements(array->ndim, array->shape);
        return true;
    }
    for (int dim = 0; dim < array->ndim; dim++) {
        int64_t reach;
        if (__builtin_mul_overflow(array->strides[dim], (array->shape[dim] - 1) * element_bytes,
                                   &reach))
            return false;
        int64_t *side = reach < 0 ? low_bytes : high_bytes;
        if (__builtin_add_overflow(*side, reach, side))
            return false;
    }
    int64_t width;
    return !__builtin_sub_overflow(*high_bytes, *low_bytes, &width);
}

bool array_may_overlap(const struct tarena_array *array) {
    if (!array->strides)
        return false;
    /* Safe if every stride passes all that the smaller strides reach together. */
    for (int dim = 0; dim < array->ndim; dim++) {
        if (array->shape[dim] == 1)
            continue;
        int64_t stride = llabs(array->strides[dim]);
        int64_t inner_reach = 0;
        for (int other = 0; other < array->ndim; other++)
            if (other != dim && array->shape[other] > 1 && llabs(array->strides[other]) <= stride)
                inner_reach += llabs(array->strides[other]) * (array->shape[other] - 1);
        if (stride <= inner_reach)
            return true;
    }
    return false;
}
