#include "tests/support/geometry.h"

#include "tests/support/testing.h"

int random_shape(uint64_t *seed, int64_t most_elements, int64_t *shape) {
    int ndim = (int)random_in(seed, 0, one_in(seed, 2) ? 3 : TARENA_MAX_DIMS);
    for (int dim = 0; dim < ndim; dim++)
        shape[dim] = 1;
    if (ndim == 0)
        return 0;
    int64_t elements = 1;
    for (int64_t growth = random_in(seed, 0, 12 * ndim); growth > 0; growth--) {
        int64_t *length = &shape[random_in(seed, 0, ndim - 1)];
        int64_t longer = *length + random_in(seed, 1, *length);
        if (elements / *length * longer > most_elements)
            break;
        elements = elements / *length * longer;
        *length = longer;
    }
    return ndim;
}

static struct span *repeat_a_box(uint64_t *seed, struct sharding *sharding, struct span **old) {
    *old = sharding->boxes[random_in(seed, 0, sharding->count - 1)];
    return memcpy(sharding->boxes[sharding->count++], *old, sizeof sharding->boxes[0]);
}

void random_sharding(uint64_t *seed, int ndim, const int64_t *shape, struct sharding *sharding) {
    *sharding = (struct sharding){.count = 1};
    for (int dim = 0; dim < ndim; dim++)
        sharding->boxes[0][dim] = (struct span){0, shape[dim]};
    bool overlaps = one_in(seed, 2);
    for (int64_t cuts = one_in(seed, 6) ? 0 : random_in(seed, 1, MOST_BOXES - 1); cuts > 0;
         cuts--) {
        struct span *lower;
        struct span *upper = repeat_a_box(seed, sharding, &lower);
        if (ndim == 0 || one_in(seed, 10))
            continue;
        int64_t dim = random_in(seed, 0, ndim - 1);
        int64_t length = lower[dim].length;
        if (length == 1) {
            sharding->count--;
            continue;
        }
        int64_t cut = random_in(seed, 1, length - 1);
        upper[dim] = (struct span){lower[dim].offset + cut, length - cut};
        lower[dim].length = overlaps && one_in(seed, 3) ? random_in(seed, cut, length) : cut;
    }
}

/* One of the ways to write position `at`, which may be just outside the dimension. */
static int64_t spell_bound(uint64_t *seed, int64_t at, int64_t length, int64_t open_at) {
    if (at == open_at && (at < 0 || one_in(seed, 2)))
        return TARENA_OPEN;
    return at < length && one_in(seed, 3) ? at - length : at;
}

static void keep_dimension(struct slicing *slicing, int64_t count, int64_t stride) {
    slicing->shape[slicing->ndim] = count;
    slicing->strides[slicing->ndim++] = stride;
    slicing->elements *= count;
}

static void slice_dimension(uint64_t *seed, int64_t length, int64_t stride,
                            struct slicing *slicing) {
    struct tarena_slice *slice = &slicing->slices[slicing->slice_count++];
    int64_t start = random_in(seed, 0, length - 1);
    if (one_in(seed, 6)) {
        *slice =
            (struct tarena_slice){start - (one_in(seed, 2) ? length : 0), 0, TARENA_SLICE_INDEX};
        slicing->origin += start * stride;
        return;
    }
    int64_t step = one_in(seed, 2) ? 1 : random_in(seed, 1, one_in(seed, 8) ? length + 1 : 3);
    bool forward = !one_in(seed, 4);
    int64_t first = forward ? 0 : length - 1;
    int64_t last = forward ? length : -1;
    start = one_in(seed, 2) ? first : start;
    int64_t reach = llabs(last - start);
    reach = one_in(seed, 60) ? 0 : one_in(seed, 2) ? reach : random_in(seed, 1, reach);
    int64_t stop = forward ? start + reach : start - reach;
    step = forward ? step : -step;
    int64_t count = 0;
    for (int64_t at = start; forward ? at < stop : at > stop; at += step)
        count++;
    slice->start = spell_bound(seed, start, length, first);
    slice->stop = spell_bound(seed, stop, length, last);
    slice->step = step == 1 && one_in(seed, 2) ? 0 : step;
    slicing->origin += start * stride;
    keep_dimension(slicing, count, step * stride);
}

void random_slicing(uint64_t *seed, int ndim, const int64_t *shape, struct slicing *slicing) {
    *slicing = (struct slicing){.elements = 1};
    int64_t whole_from = one_in(seed, 2) ? ndim : random_in(seed, 0, ndim);
    int64_t whole_to = random_in(seed, whole_from, ndim);
    bool ellipsis = whole_to < ndim || one_in(seed, 4);
    for (int dim = 0;; dim++) {
        if (dim == whole_from && ellipsis)
            slicing->slices[slicing->slice_count++].step = TARENA_SLICE_ELLIPSIS;
        if (dim >= ndim)
            return;
        int64_t stride = 1;
        for (int inner = dim + 1; inner < ndim; inner++)
            stride *= shape[inner];
        if (dim >= whole_from && dim < whole_to)
            keep_dimension(slicing, shape[dim], stride);
        else
            slice_dimension(seed, shape[dim], stride, slicing);
    }
}

void unravel(int64_t number, int ndim, const int64_t *shape, int64_t *index) {
    for (int dim = ndim - 1; dim >= 0; dim--) {
        index[dim] = number % shape[dim];
        number /= shape[dim];
    }
}

int64_t strided_offset(int64_t number, int ndim, const int64_t *shape, const int64_t *strides) {
    int64_t offset = 0;
    for (int dim = ndim - 1; dim >= 0; dim--) {
        offset += number % shape[dim] * strides[dim];
        number /= shape[dim];
    }
    return offset;
}

bool box_has(int ndim, const struct span *box, const int64_t *index) {
    for (int dim = 0; dim < ndim; dim++)
        if (index[dim] < box[dim].offset || index[dim] >= box[dim].offset + box[dim].length)
            return false;
    return true;
}
