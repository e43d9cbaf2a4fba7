#include "tests/unit/kernels/random_copy.h"

#include <stdbool.h>

#include "shm/base/macros.h"
#include "shm/layout/dtype.h"

int64_t random_below(uint64_t *state, int64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(((*state >> 32) * (uint64_t)bound) >> 32);
}

static bool one_in(uint64_t *state, int64_t odds) {
    return random_below(state, odds) == 0;
}

static void shuffled_order(uint64_t *state, int ndim, bool shuffle, int order[TARENA_MAX_DIMS]) {
    for (int i = 0; i < ndim; i++) {
        int other = shuffle ? (int)random_below(state, i + 1) : i;
        order[i] = order[other];
        order[other] = ndim - 1 - i;
    }
}

static void choose_dtypes(uint64_t *state, struct strided_copy *copy) {
    static const int32_t of_each_size[] = {TARENA_UINT8, TARENA_FLOAT16, TARENA_FLOAT32,
                                           TARENA_INT64, TARENA_COMPLEX128};
    static const int32_t castable[] = {TARENA_FLOAT32, TARENA_BFLOAT16, TARENA_FLOAT16};
    if (one_in(state, 2)) {
        copy->source_dtype = copy->destination_dtype = of_each_size[random_below(state, 5)];
        return;
    }
    int64_t source = random_below(state, 3);
    copy->source_dtype = castable[source];
    copy->destination_dtype = castable[(source + 1 + random_below(state, 2)) % 3];
}

/* Counts are spread over all magnitudes, with a liking for powers of two. */
static uint64_t choose_counts(uint64_t *state, struct strided_copy *copy) {
    int order[TARENA_MAX_DIMS] = {0};
    shuffled_order(state, copy->ndim, one_in(state, 2), order);
    int64_t bits_left = 2 + random_below(state, 15);
    uint64_t elements = 1;
    for (int i = 0; i < copy->ndim; i++) {
        int64_t bits = random_below(state, bits_left + 1);
        if (copy->ndim > 3 && !one_in(state, 4))
            bits = MIN(bits_left, 2);
        int64_t count = INT64_C(1) << bits;
        if (!one_in(state, 3))
            count = 1 + random_below(state, count);
        copy->dims[order[i]].count = count;
        elements *= (uint64_t)count;
        bits_left -= 63 - __builtin_clzll((uint64_t)count);
    }
    return elements;
}

/* A view of some array: permuted, stepped, padded, flipped or, for a source, broadcast. */
static struct span choose_strides(uint64_t *state, struct strided_copy *copy, bool source) {
    int64_t size = dtype_size(source ? copy->source_dtype : copy->destination_dtype);
    int order[TARENA_MAX_DIMS] = {0};
    shuffled_order(state, copy->ndim, one_in(state, 3), order);
    bool wild = one_in(state, 3);
    struct span span = {.bytes = size};
    int64_t next = size;
    for (int i = 0; i < copy->ndim; i++) {
        int64_t stride = next;
        if (wild && one_in(state, 3))
            stride *= 2 + random_below(state, 2);
        else if (wild && one_in(state, 8))
            stride += random_below(state, 100);
        else if (i > 0 && one_in(state, 4))
            stride += size * random_below(state, 20);
        else if (i > 0 && one_in(state, 4))
            stride = (int64_t)align_up((uint64_t)stride + 1, CACHE_LINE_BYTES);
        int64_t count = copy->dims[order[i]].count;
        if (wild && source && one_in(state, 6))
            stride = 0;
        else
            next = stride * count;
        span.bytes += stride * (count - 1);
        if (wild && one_in(state, 3)) {
            span.origin += stride * (count - 1);
            stride = -stride;
        }
        if (source)
            copy->dims[order[i]].source_stride = stride;
        else
            copy->dims[order[i]].destination_stride = stride;
    }
    return span;
}

struct random_copy random_copy(uint64_t *state) {
    for (;;) {
        struct random_copy made = {0};
        made.copy.ndim = (int32_t)(one_in(state, 2) ? 1 + random_below(state, 3)
                                                    : random_below(state, TARENA_MAX_DIMS + 1));
        choose_dtypes(state, &made.copy);
        made.elements = choose_counts(state, &made.copy);
        made.destination = choose_strides(state, &made.copy, false);
        made.source = choose_strides(state, &made.copy, true);
        if (MAX(made.destination.bytes, made.source.bytes) <= RANDOM_COPY_MAX_SPAN_BYTES)
            return made;
    }
}
