#include "shm/layout/ragged.h"

#include <inttypes.h>

#include "shm/base/macros.h"
#include "shm/layout/box.h"

struct rows {
    int64_t count;
    int64_t elements; /* of one */
};

static int measure_rows(const struct tarena_param *param, int32_t prefix_dims, struct rows *rows,
                        struct error *error) {
    uint64_t elements;
    int status = shape_check(TARENA_UINT8, param->ndim, param->shape, &elements, error);
    if (status == 0 && (prefix_dims < 1 || prefix_dims > param->ndim))
        status = error_set(error, EINVAL, "prefix_dims is %d, but the shape is %s", prefix_dims,
                           shape_format(param->ndim, param->shape).text);
    if (status < 0) {
        if (param->name)
            error_prefix(error, "parameter \"%s\": ", param->name);
        return status;
    }
    *rows = (struct rows){shape_elements(prefix_dims, param->shape),
                          shape_elements(param->ndim - prefix_dims, param->shape + prefix_dims)};
    return 0;
}

static int64_t units_of(const struct tarena_ragged *sharding, uint32_t part) {
    return sharding->units ? sharding->units[part] : 1;
}

static int sum_units(const struct tarena_ragged *sharding, int64_t *sum, struct error *error) {
    if (sharding->parts > TARENA_MAX_WORLD)
        return error_set(error, E2BIG, "%u parts are above the limit of %d", sharding->parts,
                         TARENA_MAX_WORLD);
    *sum = 0;
    for (uint32_t part = 0; part < sharding->parts; part++) {
        if (units_of(sharding, part) < 0)
            return error_set(error, EINVAL, "the units of rank %u are negative", part);
        if (__builtin_add_overflow(*sum, units_of(sharding, part), sum))
            return error_set(error, EOVERFLOW, "the sum of the units overflows 63 bits");
    }
    return *sum > 0 ? 0 : error_set(error, EINVAL, "no rank has any units");
}

static void divide(const struct tarena_ragged *sharding, int64_t unit_elements, int64_t *bounds) {
    bounds[0] = 0;
    for (uint32_t part = 0; part < sharding->parts; part++)
        bounds[part + 1] = bounds[part] + units_of(sharding, part) * unit_elements;
}

int ragged_bounds(const struct tarena_param *param, const struct tarena_ragged *sharding,
                  int64_t *bounds, struct error *error) {
    struct rows rows;
    int64_t units = 0;
    int status = measure_rows(param, sharding->prefix_dims, &rows, error);
    if (status == 0)
        status = sum_units(sharding, &units, error);
    if (status < 0)
        return status;
    if (rows.count % units != 0)
        return error_set(error, EINVAL,
                         "rows not divisible by the sum of units: the shape %s has %" PRId64
                         " rows, and the units add up to %" PRId64,
                         shape_format(param->ndim, param->shape).text, rows.count, units);
    divide(sharding, rows.count / units * rows.elements, bounds);
    return 0;
}

static int64_t greatest_common_divisor(int64_t left, int64_t right) {
    while (right != 0) {
        int64_t rest = left % right;
        left = right;
        right = rest;
    }
    return left;
}

static bool round_up(int64_t *value, int64_t multiple) {
    return !__builtin_add_overflow(*value, (multiple - *value % multiple) % multiple, value);
}

static int too_large(struct error *error) {
    return error_set(error, EOVERFLOW, "the padded size of the bucket overflows 63 bits");
}

static int common_row(const struct tarena_param *params, size_t count, int32_t prefix_dims,
                      int64_t *alignment, struct error *error) {
    *alignment = 1;
    for (size_t i = 0; i < count; i++) {
        struct rows rows;
        int status = measure_rows(&params[i], prefix_dims, &rows, error);
        if (status < 0)
            return status;
        int64_t row = MAX(rows.elements, 1);
        if (__builtin_mul_overflow(*alignment / greatest_common_divisor(*alignment, row), row,
                                   alignment))
            return too_large(error);
    }
    return 0;
}

/* Gives the end of the last, or -1 if that overflows. `offsets` may be NULL. */
static int64_t pack(const struct tarena_param *params, size_t count, int64_t alignment,
                    int64_t *offsets) {
    int64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if (!round_up(&end, alignment))
            return -1;
        if (offsets)
            offsets[i] = end;
        if (__builtin_add_overflow(end, shape_elements(params[i].ndim, params[i].shape), &end))
            return -1;
    }
    return end;
}

int grouped_bounds(const struct tarena_param *params, size_t count,
                   const struct tarena_ragged *sharding, int64_t *param_offsets, int64_t *bounds,
                   struct error *error) {
    if (count == 0)
        return error_set(error, EINVAL, "a bucket needs at least one parameter");
    int64_t units = 0;
    int64_t alignment = 1;
    int status = sum_units(sharding, &units, error);
    if (status == 0)
        status = common_row(params, count, sharding->prefix_dims, &alignment, error);
    if (status < 0)
        return status;
    int64_t end = pack(params, count, alignment, NULL);
    int64_t total = end;
    int64_t stride;
    if (end < 0 || __builtin_mul_overflow(alignment, units, &stride) || !round_up(&total, stride))
        return too_large(error);
    pack(params, count, alignment, param_offsets);
    divide(sharding, total / units, bounds);
    /* Padding between parameters is shorter than any range, so only the end can fill one. */
    for (uint32_t part = 0; part < sharding->parts; part++)
        if (bounds[part] >= end && bounds[part + 1] > bounds[part])
            return error_set(error, EINVAL,
                             "a rank holds only padding: rank %u would get elements %" PRId64
                             " to %" PRId64 ", and the parameters end at %" PRId64
                             "; add parameters to the bucket, or give that rank 0 units",
                             part, bounds[part], bounds[part + 1], end);
    return 0;
}

int ragged_share(const struct tarena_param *param, int32_t prefix_dims, int64_t param_offset,
                 int64_t start, int64_t end, struct tarena_share *share, struct error *error) {
    struct rows rows;
    int status = measure_rows(param, prefix_dims, &rows, error);
    if (status < 0)
        return status;
    if (param_offset < 0 || start < 0 || end < start)
        return error_set(error, ERANGE, "the offset or the range is negative");
    int64_t elements = rows.count * rows.elements;
    int64_t first = MIN(MAX(start - param_offset, 0), elements);
    int64_t count = MIN(MAX(end - param_offset, 0), elements) - first;
    if (count > 0 && (first % rows.elements != 0 || count % rows.elements != 0))
        return error_set(error, EINVAL, "the range cuts through a row of %" PRId64 " elements",
                         rows.elements);
    *share = (struct tarena_share){
        .first = first,
        .count = count,
        .local_first = count > 0 ? param_offset + first - start : 0,
        .ndim = param->ndim - prefix_dims + 1,
        .shape = {count > 0 ? count / rows.elements : 0},
    };
    for (int dim = 1; dim < share->ndim; dim++)
        share->shape[dim] = param->shape[prefix_dims + dim - 1];
    return 0;
}

int range_boxes(int32_t ndim, const int64_t *shape, int64_t first, int64_t count,
                struct tarena_range_box *boxes, struct error *error) {
    uint64_t elements;
    int status = shape_check(TARENA_UINT8, ndim, shape, &elements, error);
    if (status < 0)
        return status;
    if (first < 0 || count < 0 || count > (int64_t)elements - first)
        return error_set(error, ERANGE,
                         "%" PRId64 " elements from %" PRId64 " on do not fit the shape %s", count,
                         first, shape_format(ndim, shape).text);
    struct span whole[TARENA_MAX_DIMS];
    box_of_shape(ndim, shape, whole);
    int found = 0;
    for (int64_t done = 0; done < count; found++) {
        struct span part[TARENA_MAX_DIMS];
        boxes[found] = (struct tarena_range_box){.local_first = done};
        done += box_next_part(ndim, whole, first + done, count - done, part);
        for (int dim = 0; dim < ndim; dim++) {
            boxes[found].offset[dim] = part[dim].offset;
            boxes[found].length[dim] = part[dim].length;
        }
    }
    return found;
}
