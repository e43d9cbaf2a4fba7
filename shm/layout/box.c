#include "shm/layout/box.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "shm/base/macros.h"
#include "shm/layout/dtype.h"

int shape_check(int32_t dtype, int32_t ndim, const int64_t *shape, uint64_t *size_bytes,
                struct error *error) {
    if (!dtype_known(dtype))
        return error_set(error, EINVAL, "%d is not a dtype", dtype);
    if (ndim < 0 || ndim > TARENA_MAX_DIMS)
        return error_set(error, ndim < 0 ? EINVAL : E2BIG,
                         "%d dimensions were given; a tensor has 0 to %d", ndim, TARENA_MAX_DIMS);
    if (ndim > 0 && !shape)
        return error_set(error, EINVAL, "the shape is NULL");
    int64_t bytes = dtype_size(dtype);
    bool empty = false;
    for (int dim = 0; dim < ndim; dim++) {
        if (shape[dim] < 0)
            return error_set(error, EINVAL, "the shape %s has a negative length",
                             shape_format(ndim, shape).text);
        if (__builtin_mul_overflow(bytes, MAX(shape[dim], 1), &bytes))
            return error_set(error, EOVERFLOW, "the size of %s %s overflows 63 bits",
                             dtype_name(dtype), shape_format(ndim, shape).text);
        empty |= shape[dim] == 0;
    }
    *size_bytes = empty ? 0 : (uint64_t)bytes;
    return 0;
}

int box_check(int ndim, const struct span *box, const int64_t *shape, struct error *error) {
    for (int dim = 0; dim < ndim; dim++) {
        struct span span = box[dim];
        if (span.offset < 0 || span.length < 0 || span.length > shape[dim] - span.offset)
            return error_set(error, ERANGE,
                             "a shard of length %" PRId64 " at offset %" PRId64
                             " does not fit dimension %d of the shape %s",
                             span.length, span.offset, dim, shape_format(ndim, shape).text);
    }
    return 0;
}

int64_t shape_elements(int ndim, const int64_t *shape) {
    int64_t elements = 1;
    for (int dim = 0; dim < ndim; dim++)
        elements *= shape[dim];
    return elements;
}

bool box_contains(int ndim, const struct span *outer, const struct span *inner) {
    for (int dim = 0; dim < ndim; dim++)
        if (inner[dim].offset < outer[dim].offset || span_end(inner[dim]) > span_end(outer[dim]))
            return false;
    return true;
}

void box_lengths(int ndim, const struct span *box, int64_t *lengths) {
    for (int dim = 0; dim < ndim; dim++)
        lengths[dim] = box[dim].length;
}

void box_of_shape(int ndim, const int64_t *shape, struct span *box) {
    for (int dim = 0; dim < ndim; dim++)
        box[dim] = (struct span){0, shape[dim]};
}

void shape_strides(int ndim, const int64_t *shape, int64_t *strides) {
    int64_t stride = 1;
    for (int dim = ndim - 1; dim >= 0; dim--) {
        strides[dim] = stride;
        stride *= MAX(shape[dim], 1);
    }
}

int64_t box_next_part(int ndim, const struct span *box, int64_t skip, int64_t most,
                      struct span *part) {
    int64_t elements = 1;
    bool whole_so_far = true;
    for (int dim = ndim - 1; dim >= 0; dim--) {
        int64_t first = skip % box[dim].length;
        int64_t length = whole_so_far ? MIN(box[dim].length - first, most / elements) : 1;
        part[dim] = (struct span){box[dim].offset + first, length};
        whole_so_far &= length == box[dim].length;
        elements *= length;
        skip /= box[dim].length;
    }
    return elements;
}

struct box_text shape_format(int ndim, const int64_t *shape) {
    struct box_text out = {"("};
    size_t used = 1;
    for (int dim = 0; dim < ndim; dim++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 dim > 0 ? ", " : "", shape[dim]);
    snprintf(out.text + used, sizeof out.text - used, ndim == 1 ? ",)" : ")");
    return out;
}

struct box_text box_format(int ndim, const struct span *box) {
    struct box_text out = {"["};
    size_t used = 1;
    for (int dim = 0; dim < ndim; dim++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64 ":%" PRId64,
                                 dim > 0 ? ", " : "", box[dim].offset, span_end(box[dim]));
    snprintf(out.text + used, sizeof out.text - used, "]");
    return out;
}
