#include "shm/layout/selection.h"
#include "tests/support/geometry.h"
#include "tests/support/testing.h"

static struct error error;

static void check_elements(const struct selection *selection, const int64_t *shape,
                           const struct slicing *slicing) {
    int64_t counts[TARENA_MAX_DIMS];
    struct span bounds[TARENA_MAX_DIMS];
    bool touched[TARENA_MAX_DIMS][2] = {0};
    for (int dim = 0; dim < selection->ndim; dim++)
        counts[dim] = selection->axes[dim].count;
    selection_bounds(selection, bounds);
    for (int64_t i = 0; i < slicing->elements; i++) {
        int64_t steps[TARENA_MAX_DIMS];
        int64_t index[TARENA_MAX_DIMS];
        unravel(i, selection->ndim, counts, steps);
        unravel(slicing->origin +
                    strided_offset(i, slicing->ndim, slicing->shape, slicing->strides),
                selection->ndim, shape, index);
        require(box_has(selection->ndim, bounds, index));
        for (int dim = 0; dim < selection->ndim; dim++) {
            const struct axis *axis = &selection->axes[dim];
            require(axis->start + steps[dim] * axis->step == index[dim]);
            touched[dim][0] |= index[dim] == bounds[dim].offset;
            touched[dim][1] |= index[dim] == span_end(bounds[dim]) - 1;
        }
    }
    for (int dim = 0; dim < selection->ndim; dim++)
        require(touched[dim][0] && touched[dim][1]);
}

TEST(slices_pick_the_elements_that_they_were_made_from) {
    for (uint64_t round = 0; round < 10000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        int64_t result[TARENA_MAX_DIMS];
        struct slicing slicing;
        struct selection selection;
        int ndim = random_shape(&seed, 2000, shape);
        random_slicing(&seed, ndim, shape, &slicing);
        int status =
            selection_resolve(&selection, ndim, shape, slicing.slices, slicing.slice_count, &error);
        require_that(status == 0, "round %d: %s", (int)round, error.message);
        require(selection.result_ndim == slicing.ndim && selection.elements == slicing.elements);
        selection_shape(&selection, result);
        assert_memory_equal(result, slicing.shape, (size_t)slicing.ndim * sizeof *result);
        if (slicing.elements > 0)
            check_elements(&selection, shape, &slicing);
    }
}

TEST(nothing_is_clipped) {
    static const struct tarena_slice outside[] = {
        {0, 9, 1},
        {-9, 8, 1},
        {9, TARENA_OPEN, 1},
        {5, 4, 1},
        {4, 5, -1},
        {8, 0, -1},
        {7, -10, -1},
        {0, INT64_MAX, 1},
        {INT64_MIN + 1, 8, 1},
        {8, 0, TARENA_SLICE_INDEX},
        {-9, 0, TARENA_SLICE_INDEX},
        {TARENA_OPEN, 0, TARENA_SLICE_INDEX},
    };
    struct selection selection;
    for (size_t i = 0; i < ARRAY_COUNT(outside); i++) {
        require_that(selection_resolve(&selection, 1, (int64_t[]){8}, &outside[i], 1, &error) ==
                         -ERANGE,
                     "slice %zu", i);
        assert_contains(error.message, "dimension 0 of the shape (8,)");
    }
}

TEST(the_largest_steps_take_one_element_or_none) {
    static const int64_t steps[] = {INT64_MAX, INT64_MIN + 2};
    struct selection selection;
    for (int i = 0; i < 4; i++) {
        struct tarena_slice slice = {TARENA_OPEN, TARENA_OPEN, steps[i % 2]};
        int64_t length = i < 2 ? 8 : 0;
        assert_int_equal(selection_resolve(&selection, 1, &length, &slice, 1, &error), 0);
        assert_int_equal(selection.elements, length > 0);
    }
}

TEST(too_many_slices_are_refused) {
    const struct tarena_slice two[] = {{0, 1, 1}, {0, 1, 1}};
    const struct tarena_slice dots[] = {{0, 0, TARENA_SLICE_ELLIPSIS},
                                        {0, 0, TARENA_SLICE_ELLIPSIS}};
    struct selection selection;
    assert_int_equal(selection_resolve(&selection, 1, (int64_t[]){8}, two, 2, &error), -ERANGE);
    assert_int_equal(selection_resolve(&selection, 1, (int64_t[]){8}, dots, 2, &error), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_pick_the_elements_that_they_were_made_from),
        cmocka_unit_test(nothing_is_clipped),
        cmocka_unit_test(the_largest_steps_take_one_element_or_none),
        cmocka_unit_test(too_many_slices_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
