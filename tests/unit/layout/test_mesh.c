/* Meshes and flat ranges as boxes, against elements that are counted one by one. */
#include "tests/unit/layout/sharding_support.h"

#define MOST_ELEMENTS 512
#define MOST_MESH_DIMS 3

/* The row-major number, in a tensor of `shape`, of element `number` of a box. */
static int64_t element_of(int ndim, const int64_t *shape, const int64_t *offset,
                          const int64_t *length, int64_t number) {
    int64_t index[TARENA_MAX_DIMS];
    int64_t element = 0;
    unravel(number, ndim, length, index);
    for (int dim = 0; dim < ndim; dim++) {
        require(offset[dim] >= 0 && offset[dim] + length[dim] <= shape[dim]);
        element = element * shape[dim] + offset[dim] + index[dim];
    }
    return element;
}

/* Counts the rank as a holder of its elements. They have to fill its local tensor, in order. */
static int hold(int ndim, const int64_t *shape, const struct tarena_placement *placements,
                size_t mesh_ndim, int *holders) {
    static struct tarena_mesh_box boxes[MOST_ELEMENTS];
    int64_t local_shape[TARENA_MAX_DIMS];
    int64_t local[MOST_ELEMENTS] = {0};
    int count =
        tarena_layout_mesh(ndim, shape, placements, mesh_ndim, local_shape, boxes, MOST_ELEMENTS);
    require(count >= 0);
    for (const struct tarena_mesh_box *box = boxes; box < boxes + count; box++) {
        require(product(ndim, box->length) > 0);
        for (int64_t i = 0; i < product(ndim, box->length); i++) {
            int64_t element = element_of(ndim, shape, box->offset, box->length, i);
            int64_t place = element_of(ndim, local_shape, box->local_offset, box->length, i);
            require(local[place] == 0);
            local[place] = element + 1;
            holders[element]++;
        }
    }
    for (int64_t i = 0; i < product(ndim, local_shape); i++)
        require(local[i] > (i > 0 ? local[i - 1] : 0));
    return count;
}

TEST(the_ranks_of_a_mesh_partition_or_replicate_the_tensor) {
    int most_boxes = 0;
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        int ndim = random_shape(&seed, MOST_ELEMENTS, shape);
        int mesh_ndim = (int)random_in(&seed, 0, MOST_MESH_DIMS);
        struct tarena_placement placements[MOST_MESH_DIMS];
        int64_t mesh[MOST_MESH_DIMS];
        int replicas = 1;
        bool strided = false;
        for (int i = 0; i < mesh_ndim; i++) {
            mesh[i] = random_in(&seed, 1, 4);
            placements[i] = (struct tarena_placement){.ranks = (int32_t)mesh[i]};
            placements[i].dim = (int32_t)random_in(&seed, TARENA_REPLICATE, ndim - 1);
            placements[i].split_factor = (int32_t)random_in(&seed, 0, 3);
            replicas *= placements[i].dim == TARENA_REPLICATE ? placements[i].ranks : 1;
            strided |= placements[i].split_factor > 1;
        }
        int holders[MOST_ELEMENTS] = {0};
        for (int64_t rank = 0; rank < product(mesh_ndim, mesh); rank++) {
            int64_t coordinate[MOST_MESH_DIMS];
            unravel(rank, mesh_ndim, mesh, coordinate);
            for (int i = 0; i < mesh_ndim; i++)
                placements[i].coordinate = (int32_t)coordinate[i];
            int boxes = hold(ndim, shape, placements, (size_t)mesh_ndim, holders);
            require(strided || boxes <= 1);
            most_boxes = MAX(most_boxes, boxes);
        }
        for (int64_t element = 0; element < product(ndim, shape); element++)
            require_that(holders[element] == replicas, "seed %d", (int)round);
    }
    assert_true(most_boxes >= 6);
}

TEST(a_short_array_gets_the_first_boxes_and_the_full_count) {
    struct tarena_placement placement = {.ranks = 2, .coordinate = 1, .split_factor = 3};
    struct tarena_mesh_box boxes[3] = {[2].offset = {-7}};
    int64_t local = 0;
    assert_int_equal(tarena_layout_mesh(1, DIMS(12), &placement, 1, &local, NULL, 0), 3);
    assert_int_equal(tarena_layout_mesh(1, DIMS(12), &placement, 1, &local, boxes, 2), 3);
    require(local == 6 && boxes[0].offset[0] == 2 && boxes[1].offset[0] == 6);
    require(boxes[1].local_offset[0] == 2 && boxes[2].offset[0] == -7);
}

TEST(the_longest_dimension_is_cut_without_overflow) {
    struct tarena_placement last = {.ranks = INT32_MAX, .coordinate = INT32_MAX - 1};
    struct tarena_mesh_box box;
    int64_t local = 0;
    assert_int_equal(tarena_layout_mesh(1, DIMS(INT64_MAX), &last, 1, &local, &box, 1), 1);
    require(local == box.length[0] && box.offset[0] == INT64_MAX - local);
}

TEST(bad_meshes_are_refused_and_nothing_is_stored) {
    const struct {
        struct tarena_placement placements[2];
        int code;
        const char *words;
    } cases[] = {
        {{{2, 0, 0, 0}, {2, 2, 0, 0}}, EINVAL, "coordinate 2 is outside mesh dimension 1"},
        {{{2, -1, 0, 0}}, EINVAL, "coordinate -1"},
        {{{0, 0, 0, 0}}, EINVAL, "of 0 ranks"},
        {{{2, 0, 2, 0}}, EINVAL, "dimension 2 of a 2-D tensor"},
        {{{2, 0, -2, 0}}, EINVAL, "dimension -2"},
        {{{2, 0, 0, -1}}, EINVAL, "split factor -1"},
        {{{2, 0, 0, TARENA_MAX_SHARDS + 1}}, EINVAL, "split factor 65537"},
        {{{2, 0, 0, 256}, {2, 0, 1, 257}}, E2BIG, "more than 65536 boxes"},
    };
    int64_t local[2] = {-7, -7};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(
            tarena_layout_mesh(2, DIMS(1 << 20, 1 << 20), cases[i].placements, 2, local, NULL, 0),
            cases[i].code, cases[i].words);
    assert_refused(tarena_layout_mesh(2, DIMS(INT64_MAX, 2), NULL, 0, local, NULL, 0), EOVERFLOW,
                   "overflows");
    assert_refused(tarena_layout_mesh(1, DIMS(-1), NULL, 0, local, NULL, 0), EINVAL, "negative");
    assert_refused(tarena_layout_mesh(9, DIMS(1), NULL, 0, local, NULL, 0), E2BIG, "9 dimensions");
    assert_refused(tarena_layout_mesh(1, NULL, NULL, 0, local, NULL, 0), EINVAL, "NULL");
    assert_refused(tarena_layout_mesh(1, DIMS(4), NULL, 1, local, NULL, 0), EINVAL, "NULL");
    assert_refused(tarena_layout_mesh(1, DIMS(4), NULL, 0, NULL, NULL, 0), EINVAL, "NULL");
    assert_refused(tarena_layout_mesh(1, DIMS(4), NULL, 0, local, NULL, 1), EINVAL, "NULL");
    require(local[0] == -7 && local[1] == -7);
}

static int check_range(int ndim, const int64_t *shape, int64_t first, int64_t count) {
    struct tarena_range_box boxes[TARENA_MAX_RANGE_BOXES];
    int found = tarena_layout_range(ndim, shape, first, count, boxes);
    require(found >= 0 && found <= MAX(2 * ndim - 1, 1));
    int64_t done = 0;
    for (const struct tarena_range_box *box = boxes; box < boxes + found; box++) {
        require(box->local_first == done && product(ndim, box->length) > 0);
        for (int64_t i = 0; i < product(ndim, box->length); i++)
            require(element_of(ndim, shape, box->offset, box->length, i) == first + done++);
    }
    require(done == count);
    return found;
}

TEST(a_range_becomes_at_most_15_boxes) {
    for (uint64_t round = 0; round < 5000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        int ndim = random_shape(&seed, MOST_ELEMENTS, shape);
        int64_t first = random_in(&seed, 0, product(ndim, shape));
        check_range(ndim, shape, first, random_in(&seed, 0, product(ndim, shape) - first));
    }
    const int64_t threes[] = {3, 3, 3, 3, 3, 3, 3, 3};
    assert_int_equal(check_range(8, threes, 1, product(8, threes) - 2), 15);
    assert_int_equal(check_range(8, threes, 0, product(8, threes)), 1);
    assert_int_equal(check_range(2, DIMS(3, 0), 0, 0), 0);
}

TEST(a_range_outside_the_tensor_is_refused) {
    struct tarena_range_box boxes[TARENA_MAX_RANGE_BOXES];
    const int64_t ranges[][2] = {{-1, 1},        {0, -1},        {12, 1},       {13, 0},
                                 {1, INT64_MAX}, {INT64_MAX, 1}, {INT64_MIN, 0}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        assert_refused(tarena_layout_range(2, DIMS(3, 4), ranges[i][0], ranges[i][1], boxes),
                       ERANGE, "do not fit the shape (3, 4)");
    assert_refused(tarena_layout_range(2, DIMS(3, 4), 0, 1, NULL), EINVAL, "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ranks_of_a_mesh_partition_or_replicate_the_tensor),
        cmocka_unit_test(a_short_array_gets_the_first_boxes_and_the_full_count),
        cmocka_unit_test(the_longest_dimension_is_cut_without_overflow),
        cmocka_unit_test(bad_meshes_are_refused_and_nothing_is_stored),
        cmocka_unit_test(a_range_becomes_at_most_15_boxes),
        cmocka_unit_test(a_range_outside_the_tensor_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
