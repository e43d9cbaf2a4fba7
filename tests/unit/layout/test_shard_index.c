#include "shm/layout/shard_index.h"
#include "tests/support/geometry.h"
#include "tests/support/testing.h"

#define MOST_ELEMENTS 600

static struct span boxes[TARENA_MAX_SHARDS][TARENA_MAX_DIMS];
static bool used[TARENA_MAX_SHARDS];
static struct span hole[TARENA_MAX_DIMS];

static int build(struct shard_index **index, int ndim, const int64_t *shape, int count) {
    static const struct span *pointers[TARENA_MAX_SHARDS];
    for (int i = 0; i < count; i++)
        pointers[i] = boxes[i];
    return shard_index_build(index, ndim, shape, pointers, (uint32_t)count, used, hole);
}

static int64_t number_of(const struct shard_cell *cell) {
    return (cell->box - boxes[0]) / TARENA_MAX_DIMS;
}

static void check_hole(int ndim, const int64_t *shape, int count) {
    int64_t inside = 0;
    for (int64_t i = 0; i < shape_elements(ndim, shape); i++) {
        int64_t index[TARENA_MAX_DIMS];
        unravel(i, ndim, shape, index);
        if (!box_has(ndim, hole, index))
            continue;
        inside++;
        for (int box = 0; box < count; box++)
            require(!box_has(ndim, boxes[box], index));
    }
    require(inside > 0 && inside == box_elements(ndim, hole));
}

/* Each element of the region is in one cell, and each cell has some of them. */
static void check_search(const struct shard_index *index, int ndim, const int64_t *shape,
                         const struct span *region, bool *seen) {
    static int64_t indices[MOST_ELEMENTS][TARENA_MAX_DIMS];
    int visits[MOST_ELEMENTS] = {0};
    int count = 0;
    for (int64_t i = 0; i < shape_elements(ndim, shape); i++) {
        unravel(i, ndim, shape, indices[count]);
        count += box_has(ndim, region, indices[count]);
    }
    struct shard_search search;
    memcpy(search.region, region, (size_t)ndim * sizeof *region);
    shard_search_start(&search, index);
    for (const struct shard_cell *cell; (cell = shard_search_next(&search));) {
        int inside = 0;
        for (int i = 0; i < count; i++) {
            if (box_has(ndim, cell->bounds, indices[i])) {
                require(box_has(ndim, cell->box, indices[i]));
                visits[i]++;
                inside++;
            }
        }
        require(inside > 0);
        seen[number_of(cell)] = true;
    }
    for (int i = 0; i < count; i++)
        require(visits[i] == 1);
}

TEST(cells_are_disjoint_and_cover_the_tensor_or_the_hole_is_real) {
    int holes = 0;
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        struct sharding sharding;
        int ndim = random_shape(&seed, MOST_ELEMENTS, shape);
        random_sharding(&seed, ndim, shape, &sharding);
        int count = 0;
        for (int i = 0; i < sharding.count; i++)
            if (round % 2 == 0 || !one_in(&seed, 8))
                memcpy(boxes[count++], sharding.boxes[i], sizeof boxes[0]);
        struct shard_index *index;
        int status = build(&index, ndim, shape, count);
        if (status == -ENODATA) {
            check_hole(ndim, shape, count);
            holes++;
            continue;
        }
        assert_int_equal(status, 0);
        struct span whole[TARENA_MAX_DIMS];
        bool seen[MOST_BOXES] = {0};
        box_of_shape(ndim, shape, whole);
        check_search(index, ndim, shape, whole, seen);
        assert_memory_equal(seen, used, (size_t)count);
        random_sharding(&seed, ndim, shape, &sharding);
        check_search(index, ndim, shape, sharding.boxes[0], seen);
        free(index);
    }
    assert_in_range(holes, 300, 1500);
}

TEST(of_equal_replicas_the_first_is_used) {
    struct shard_index *index;
    for (int i = 0; i < 6; i++)
        boxes[i][0] = (struct span){i % 2 * 4, 4};
    assert_int_equal(build(&index, 1, (int64_t[]){8}, 6), 0);
    assert_memory_equal(used, ((bool[]){true, true, false, false, false, false}), 6);
    free(index);
}

static int64_t largest_box_with(int ndim, int count, const int64_t *element) {
    int64_t best = -1;
    for (int box = 0; box < count; box++)
        if (box_has(ndim, boxes[box], element) &&
            (best < 0 || box_elements(ndim, boxes[box]) > box_elements(ndim, boxes[best])))
            best = box;
    return best;
}

/* A restart builds the index again, from the used boxes alone. */
TEST(an_element_is_from_the_first_of_the_largest_boxes_that_have_it) {
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round;
        int64_t shape[TARENA_MAX_DIMS];
        struct sharding sharding;
        struct shard_index *index;
        int ndim = random_shape(&seed, MOST_ELEMENTS, shape);
        random_sharding(&seed, ndim, shape, &sharding);
        memcpy(boxes, sharding.boxes, sizeof sharding.boxes);
        assert_int_equal(build(&index, ndim, shape, sharding.count), 0);
        for (int64_t i = 0; i < shape_elements(ndim, shape); i++) {
            int64_t element[TARENA_MAX_DIMS];
            struct shard_search search;
            unravel(i, ndim, shape, element);
            for (int dim = 0; dim < ndim; dim++)
                search.region[dim] = (struct span){element[dim], 1};
            shard_search_start(&search, index);
            assert_int_equal(number_of(shard_search_next(&search)),
                             largest_box_with(ndim, sharding.count, element));
        }
        free(index);
    }
}

static void check_grid(int ndim, int64_t side, int64_t overlap) {
    int64_t grid[TARENA_MAX_DIMS];
    int64_t shape[TARENA_MAX_DIMS];
    int64_t place[TARENA_MAX_DIMS];
    for (int dim = 0; dim < ndim; dim++) {
        grid[dim] = side;
        shape[dim] = 4 * side + overlap;
    }
    for (int i = 0; i < TARENA_MAX_SHARDS; i++) {
        /* An odd factor shuffles them. */
        unravel((int64_t)i * 40503 % TARENA_MAX_SHARDS, ndim, grid, place);
        for (int dim = 0; dim < ndim; dim++)
            boxes[i][dim] = (struct span){4 * place[dim], 4 + overlap};
    }
    struct shard_index *index;
    assert_int_equal(build(&index, ndim, shape, TARENA_MAX_SHARDS), 0);
    for (int i = 0; i < TARENA_MAX_SHARDS; i++) {
        struct shard_search search;
        for (int dim = 0; dim < ndim; dim++)
            search.region[dim] = (struct span){boxes[i][dim].offset + overlap, 4 - overlap};
        shard_search_start(&search, index);
        const struct shard_cell *cell = shard_search_next(&search);
        require(used[i] && cell && number_of(cell) == i && !shard_search_next(&search));
    }
    free(index);
}

TEST(the_most_shards_are_each_found_alone) {
    check_grid(1, 65536, 0);
    check_grid(2, 256, 0);
    check_grid(8, 4, 0);
}

TEST(also_when_each_overlaps_its_neighbours) {
    check_grid(1, 65536, 1);
    check_grid(2, 256, 1);
}

/* Every row and every column is a shard. */
TEST(shards_that_cross_everywhere_are_refused) {
    const int64_t side = 8000;
    for (int64_t i = 0; i < 2 * side; i++) {
        boxes[i][i % 2] = (struct span){i / 2, 1};
        boxes[i][1 - i % 2] = (struct span){0, side};
    }
    struct shard_index *index;
    assert_int_equal(build(&index, 2, (int64_t[]){side, side}, (int)(2 * side)), -E2BIG);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_disjoint_and_cover_the_tensor_or_the_hole_is_real),
        cmocka_unit_test(of_equal_replicas_the_first_is_used),
        cmocka_unit_test(an_element_is_from_the_first_of_the_largest_boxes_that_have_it),
        cmocka_unit_test(the_most_shards_are_each_found_alone),
        cmocka_unit_test(also_when_each_overlaps_its_neighbours),
        cmocka_unit_test(shards_that_cross_everywhere_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
