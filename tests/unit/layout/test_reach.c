#include "shm/layout/dtype.h"
#include "shm/layout/reach.h"
#include "tests/support/geometry.h"
#include "tests/support/testing.h"

#define MOST_ELEMENTS 1000
#define MOST_BYTES (MOST_ELEMENTS * 16)
#define ORIGIN_BYTES (UINT64_C(1) << 33)
#define ROUNDS 4000

/* A random slice of a shard that lies somewhere after ORIGIN_BYTES. False if it is empty. */
static bool random_piece(uint64_t *seed, struct piece *piece) {
    static const int32_t dtypes[] = {TARENA_UINT8, TARENA_FLOAT32, TARENA_COMPLEX128};
    int64_t shape[TARENA_MAX_DIMS];
    struct slicing slicing;
    int ndim = random_shape(seed, MOST_ELEMENTS - 8, shape);
    random_slicing(seed, ndim, shape, &slicing);
    *piece = (struct piece){
        .elements = slicing.elements, .dtype = dtypes[random_in(seed, 0, 2)], .ndim = slicing.ndim};
    int64_t element_bytes = dtype_size(piece->dtype);
    piece->offset_bytes =
        ORIGIN_BYTES + (uint64_t)((slicing.origin + random_in(seed, 0, 8)) * element_bytes);
    for (int dim = 0; dim < slicing.ndim; dim++)
        piece->dims[dim] =
            (struct piece_dim){random_in(seed, 0, 5), slicing.shape[dim],
                               (slicing.shape[dim] > 1 ? slicing.strides[dim] : 1) * element_bytes};
    return piece->elements > 0;
}

/* Where that element is, from ORIGIN_BYTES, and its index in the caller's array. */
static uint64_t locate(const struct piece *piece, int64_t number, int64_t *index) {
    uint64_t at_bytes = piece->offset_bytes - ORIGIN_BYTES;
    for (int dim = piece->ndim - 1; dim >= 0; number /= piece->dims[dim--].count) {
        at_bytes += (uint64_t)(number % piece->dims[dim].count * piece->dims[dim].stride_bytes);
        index[dim] = piece->dims[dim].first + number % piece->dims[dim].count;
    }
    return at_bytes;
}

static struct reach touch(const struct piece *piece, bool *touched) {
    struct reach reach = {MOST_BYTES, 0};
    uint64_t element_bytes = (uint64_t)dtype_size(piece->dtype);
    for (int64_t number = 0; number < piece->elements; number++) {
        int64_t index[TARENA_MAX_DIMS];
        uint64_t at_bytes = locate(piece, number, index);
        require(at_bytes + element_bytes <= MOST_BYTES);
        memset(touched + at_bytes, true, element_bytes);
        reach.low_bytes = MIN(reach.low_bytes, at_bytes);
        reach.high_bytes = MAX(reach.high_bytes, at_bytes + element_bytes);
    }
    return reach;
}

TEST(the_reach_and_the_blocks_are_those_of_the_elements) {
    int skipping = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct piece piece;
        if (!random_piece(&seed, &piece))
            continue;
        bool touched[MOST_BYTES] = {0};
        struct reach reach = touch(&piece, touched);
        assert_int_equal(piece_reach(&piece).low_bytes, ORIGIN_BYTES + reach.low_bytes);
        assert_int_equal(piece_reach(&piece).high_bytes, ORIGIN_BYTES + reach.high_bytes);

        uint64_t block_bytes = UINT64_C(1) << random_in(&seed, 2, 7);
        uint64_t start_bytes = (uint64_t)random_in(&seed, 0, (int64_t)reach.low_bytes);
        uint64_t expected[MOST_BYTES / 4 / 64 + 1] = {0};
        uint64_t marked[ARRAY_COUNT(expected)] = {0};
        uint64_t longest_gap = 0;
        for (uint64_t at = reach.low_bytes, gap = 0; at < reach.high_bytes; at++) {
            uint64_t block = (at - start_bytes) / block_bytes;
            expected[block / 64] |= (uint64_t)touched[at] << block % 64;
            gap = touched[at] ? 0 : gap + 1;
            longest_gap = MAX(longest_gap, gap);
        }
        piece_mark_blocks(&piece, block_bytes, ORIGIN_BYTES + start_bytes, marked);
        assert_memory_equal(marked, expected, sizeof expected);
        assert_int_equal(piece_skips_no_block(&piece, block_bytes), longest_gap < block_bytes);
        skipping += longest_gap >= block_bytes;
    }
    assert_in_range(skipping, ROUNDS / 20, ROUNDS / 2);
}

static uint64_t width_of(const struct piece *piece) {
    return piece_reach(piece).high_bytes - piece_reach(piece).low_bytes;
}

/* The first part starts every dimension, so only its width can have stopped it. */
static void check_is_largest(const struct piece *piece, struct piece part, uint64_t most_bytes) {
    int dim = piece->ndim - 1;
    while (dim >= 0 && part.dims[dim].count == piece->dims[dim].count)
        dim--;
    if (dim < 0)
        return;
    part.dims[dim].count++;
    assert_true(width_of(&part) > most_bytes);
}

TEST(parts_are_narrow_and_give_each_element_once_in_order) {
    int split = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct piece piece;
        struct piece part = {0};
        if (!random_piece(&seed, &piece))
            continue;
        piece.whole = one_in(&seed, 2);
        uint64_t most_bytes = (uint64_t)random_in(&seed, dtype_size(piece.dtype),
                                                  (int64_t)(width_of(&piece) * 5 / 4));
        for (int64_t done = 0; done < piece.elements; done += part.elements) {
            piece_next_part(&piece, done, most_bytes, &part);
            require(part.elements > 0 && part.elements <= piece.elements - done);
            require(width_of(&part) <= most_bytes);
            assert_int_equal(part.whole, piece.whole && part.elements == piece.elements);
            if (done == 0)
                check_is_largest(&piece, part, most_bytes);
            for (int64_t number = 0; number < part.elements; number++) {
                int64_t found[TARENA_MAX_DIMS] = {0};
                int64_t expected[TARENA_MAX_DIMS] = {0};
                require(locate(&part, number, found) == locate(&piece, done + number, expected));
                require(memcmp(found, expected, sizeof found) == 0);
            }
        }
        split += part.elements < piece.elements;
    }
    assert_true(split > ROUNDS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reach_and_the_blocks_are_those_of_the_elements),
        cmocka_unit_test(parts_are_narrow_and_give_each_element_once_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
