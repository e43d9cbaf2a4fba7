#include "shm/layout/piece.h"
#include "tests/support/geometry.h"
#include "tests/support/testing.h"

#define ELEMENT_BYTES 4

static int64_t bytes_into_box(int ndim, const struct span *box, const int64_t *index) {
    int64_t number = 0;
    for (int dim = 0; dim < ndim; dim++)
        number = number * box[dim].length + index[dim] - box[dim].offset;
    return number * ELEMENT_BYTES;
}

/* Gives whether there was a piece. */
static bool check_cut(int ndim, const int64_t *shape, const struct slicing *slicing,
                      const struct span *cell, const struct span *box) {
    struct selection selection;
    struct error error;
    struct piece piece;
    require(
        !selection_resolve(&selection, ndim, shape, slicing->slices, slicing->slice_count, &error));
    bool cut = piece_cut(&piece, &selection, cell, box, TARENA_INT32);
    int64_t found = 0;
    bool contiguous = true;
    for (int64_t i = 0; i < slicing->elements; i++) {
        int64_t index[TARENA_MAX_DIMS];
        int64_t place[TARENA_MAX_DIMS];
        unravel(slicing->origin +
                    strided_offset(i, slicing->ndim, slicing->shape, slicing->strides),
                ndim, shape, index);
        if (!box_has(ndim, cell, index))
            continue;
        require(cut && piece.ndim == slicing->ndim);
        unravel(i, slicing->ndim, slicing->shape, place);
        int64_t offset = (int64_t)piece.offset_bytes;
        for (int dim = 0; dim < piece.ndim; dim++) {
            int64_t steps = place[dim] - piece.dims[dim].first;
            require(steps >= 0 && steps < piece.dims[dim].count);
            offset += steps * piece.dims[dim].stride_bytes;
        }
        require(offset == bytes_into_box(ndim, box, index));
        contiguous &= offset == (int64_t)piece.offset_bytes + found++ * ELEMENT_BYTES;
    }
    assert_int_equal(cut ? piece.elements : 0, found);
    require(!cut || piece.whole == (contiguous && found == slicing->elements));
    return cut;
}

TEST(a_piece_is_just_the_part_of_a_slice_that_is_in_a_cell) {
    int pieces = 0;
    for (uint64_t round = 0; round < 10000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        struct span box[TARENA_MAX_DIMS];
        struct sharding sharding;
        struct slicing slicing;
        int ndim = random_shape(&seed, 2000, shape);
        random_sharding(&seed, ndim, shape, &sharding);
        random_slicing(&seed, ndim, shape, &slicing);
        const struct span *cell = sharding.boxes[random_in(&seed, 0, sharding.count - 1)];
        for (int dim = 0; dim < ndim; dim++) {
            box[dim].offset = random_in(&seed, 0, cell[dim].offset);
            box[dim].length = random_in(&seed, span_end(cell[dim]), shape[dim]) - box[dim].offset;
        }
        pieces += check_cut(ndim, shape, &slicing, cell, box);
    }
    assert_in_range(pieces, 1000, 9000);
}

TEST(reach_and_overlap_agree_with_the_elements) {
    for (uint64_t round = 0; round < 10000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        int64_t strides[TARENA_MAX_DIMS];
        int ndim = random_shape(&seed, 30, shape);
        for (int dim = 0; dim < ndim; dim++)
            strides[dim] = random_in(&seed, -12, 12);
        struct tarena_array array = {NULL, TARENA_INT32, ndim, shape, strides};
        bool taken[1024] = {0};
        bool overlaps = false;
        int64_t lowest = 0;
        int64_t highest = 0;
        for (int64_t i = 0; i < shape_elements(ndim, shape); i++) {
            int64_t at = strided_offset(i, ndim, shape, strides);
            overlaps |= taken[512 + at];
            taken[512 + at] = true;
            lowest = MIN(lowest, at);
            highest = MAX(highest, at);
        }
        int64_t low;
        int64_t high;
        require(array_reach(&array, &low, &high));
        require(low == lowest * ELEMENT_BYTES && high == (highest + 1) * ELEMENT_BYTES);
        require(!overlaps || array_may_overlap(&array));
    }
}

TEST(a_reach_that_overflows_is_refused) {
    static const int64_t strides[][2] = {
        {INT64_MAX, 1}, {INT64_MIN, 1}, {INT64_MAX / 2 + 1, -(INT64_MAX / 2)}};
    for (size_t i = 0; i < ARRAY_COUNT(strides); i++) {
        struct tarena_array array = {NULL, TARENA_INT8, 2, (int64_t[]){2, 2}, strides[i]};
        assert_false(array_reach(&array, &(int64_t){0}, &(int64_t){0}));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_piece_is_just_the_part_of_a_slice_that_is_in_a_cell),
        cmocka_unit_test(reach_and_overlap_agree_with_the_elements),
        cmocka_unit_test(a_reach_that_overflows_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
