/* What the tests of <tarena/layout.h> share. */
#pragma once

#include <tarena/layout.h>

#include "tests/support/geometry.h"
#include "tests/support/testing.h"

#define assert_refused(call, code, words)            \
    do {                                             \
        assert_int_equal(call, -(code));             \
        assert_contains(tarena_last_error(), words); \
    } while (0)

#define DIMS(...) ((const int64_t[]){__VA_ARGS__})

static inline int64_t product(int ndim, const int64_t *shape) {
    int64_t elements = 1;
    for (int dim = 0; dim < ndim; dim++)
        elements *= shape[dim];
    return elements;
}
