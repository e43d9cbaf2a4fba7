#include "tests/support/geometry.h"
#include "tests/support/testing.h"

static struct error error;

TEST(a_shape_is_measured_or_refused) {
    uint64_t size = 1;
    assert_int_equal(shape_check(TARENA_COMPLEX128, 0, NULL, &size, &error), 0);
    assert_int_equal(size, 16);
    assert_int_equal(shape_check(TARENA_INT32, 2, (int64_t[]){1 << 20, 1 << 20}, &size, &error), 0);
    assert_int_equal(size, UINT64_C(1) << 42);
    assert_int_equal(shape_check(TARENA_INT32, 2, (int64_t[]){5, 0}, &size, &error), 0);
    assert_int_equal(size, 0);
    assert_int_equal(shape_check(0, 0, NULL, &size, &error), -EINVAL);
    assert_int_equal(shape_check(TARENA_INT8, -1, NULL, &size, &error), -EINVAL);
    assert_int_equal(shape_check(TARENA_INT8, 1, (int64_t[]){-1}, &size, &error), -EINVAL);
    assert_int_equal(shape_check(TARENA_INT16, 2, (int64_t[]){0, INT64_MAX}, &size, &error),
                     -EOVERFLOW);
}

TEST(a_box_has_to_lie_in_its_shape) {
    static const struct span inside[] = {{0, 8}, {8, 0}, {7, 1}};
    static const struct span outside[] = {{1, 8},         {9, 0},         {-1, 1},       {1, -1},
                                          {INT64_MAX, 2}, {2, INT64_MAX}, {INT64_MIN, 0}};
    for (size_t i = 0; i < ARRAY_COUNT(inside); i++)
        assert_int_equal(box_check(1, &inside[i], (int64_t[]){8}, &error), 0);
    for (size_t i = 0; i < ARRAY_COUNT(outside); i++)
        assert_int_equal(box_check(1, &outside[i], (int64_t[]){8}, &error), -ERANGE);
}

TEST(the_longest_texts_fit) {
    int64_t shape[TARENA_MAX_DIMS];
    struct span box[TARENA_MAX_DIMS];
    for (int dim = 0; dim < TARENA_MAX_DIMS; dim++)
        box[dim] = (struct span){shape[dim] = INT64_MIN, 0};
    assert_contains(shape_format(TARENA_MAX_DIMS, shape).text, "808)");
    assert_contains(box_format(TARENA_MAX_DIMS, box).text, "808]");
    assert_string_equal(shape_format(1, (int64_t[]){3}).text, "(3,)");
}

TEST(parts_follow_each_other_in_row_major_order) {
    for (uint64_t round = 0; round < 1000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        struct span box[TARENA_MAX_DIMS];
        int ndim = random_shape(&seed, 500, shape);
        for (int dim = 0; dim < ndim; dim++)
            box[dim] = (struct span){random_in(&seed, 0, 9), shape[dim]};
        int64_t total = shape_elements(ndim, shape);
        for (int64_t skip = 0, count; skip < total; skip += count) {
            struct span part[TARENA_MAX_DIMS];
            struct span again[TARENA_MAX_DIMS];
            int64_t most = random_in(&seed, 1, total);
            count = box_next_part(ndim, box, skip, most, part);
            require(count >= 1 && count <= most && count == box_elements(ndim, part));
            for (int64_t i = 0; i < count; i++) {
                int64_t index[TARENA_MAX_DIMS];
                unravel(skip + i, ndim, shape, index);
                for (int dim = 0; dim < ndim; dim++)
                    index[dim] += box[dim].offset;
                require(skip + i < total && box_has(ndim, part, index));
            }
            /* A put remembers only the count. */
            assert_int_equal(box_next_part(ndim, box, skip, count, again), count);
            assert_memory_equal(part, again, (size_t)ndim * sizeof *part);
        }
        struct span all[TARENA_MAX_DIMS];
        assert_int_equal(box_next_part(ndim, box, 0, INT64_MAX, all), total);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_is_measured_or_refused),
        cmocka_unit_test(a_box_has_to_lie_in_its_shape),
        cmocka_unit_test(the_longest_texts_fit),
        cmocka_unit_test(parts_follow_each_other_in_row_major_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
