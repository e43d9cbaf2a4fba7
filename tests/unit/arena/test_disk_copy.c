#include "dataplane/arena/disk_copy.h"
#include "tests/support/testing.h"

#define BLOCK CHECKED_BLOCK_BYTES
#define MOST_BLOCKS 300

static uint32_t checksum_bit_by_bit(const unsigned char *data, size_t size_bytes) {
    uint32_t state = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * size_bytes; bit++)
        state = state >> 1 ^ ((state ^ data[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    return ~state;
}

TEST(the_checksum_is_crc32c_at_any_length_and_alignment) {
    static unsigned char data[BLOCK + 8];
    random_fill(1, data, sizeof data);
    assert_int_equal(checksum_of("123456789", 9), 0xe3069283);
    for (size_t size = 0; size <= BLOCK; size += size < 300 ? 1 : 509) {
        uint32_t expected = checksum_bit_by_bit(data + size % 8, size);
        assert_int_equal(checksum_of(data + size % 8, size), expected);
        assert_int_equal(checksum_while_fetching(data + size % 8, size, NULL), expected);
    }
}

TEST(a_part_of_a_block_has_a_checksum_too) {
    require(checked_blocks(64) == 1 && checked_blocks(BLOCK) == 1);
    require(checked_blocks(BLOCK + 64) == 2 && checked_blocks(GIB << 20) == UINT64_C(1) << 36);
}

struct place {
    uint32_t file;
    uint64_t offset_bytes;
};

static void check_block(const struct disk_copy *copy, uint64_t block, struct place place) {
    for (uint64_t within = 0; within < BLOCK; within += BLOCK - 1) {
        uint64_t at_bytes = block * BLOCK + within;
        const struct disk_run *run = disk_copy_find(copy, at_bytes);
        require(run->start_bytes <= at_bytes && at_bytes < disk_run_end(copy, run));
        assert_int_equal(run->file, place.file);
        assert_int_equal((uint64_t)run->offset_bytes + at_bytes - run->start_bytes,
                         place.offset_bytes + within);
    }
}

TEST(each_byte_is_found_where_it_was_placed_and_neighbours_are_one_run) {
    for (uint64_t seed = 1, blocks = 1; blocks <= MOST_BLOCKS; blocks += 1 + blocks / 10) {
        struct place places[MOST_BLOCKS];
        struct place next = {0, GIB << 20};
        struct disk_copy *copy = disk_copy_create(blocks * BLOCK);
        uint32_t runs = 0;
        require(copy && !copy->complete);
        memset(copy->checksums, 0xff, blocks * sizeof(uint32_t));
        for (uint64_t block = 0; block < blocks; block++) {
            bool other_file = one_in(&seed, 3);
            bool gap = one_in(&seed, 3);
            next.file = (next.file + other_file * 21) % MAX_SPILL_FILES;
            next.offset_bytes += gap * 4 * KIB;
            runs += block == 0 || other_file || gap;
            require(disk_copy_extend(copy, next.file, next.offset_bytes, BLOCK));
            places[block] = next;
            next.offset_bytes += BLOCK;
        }
        require(copy->run_count == runs && copy->placed_bytes == blocks * BLOCK);
        for (uint64_t block = 0; block < blocks; block++) {
            check_block(copy, block, places[block]);
            assert_int_equal(copy->checksums[block], UINT32_MAX);
        }
        disk_copy_free(copy);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_crc32c_at_any_length_and_alignment),
        cmocka_unit_test(a_part_of_a_block_has_a_checksum_too),
        cmocka_unit_test(each_byte_is_found_where_it_was_placed_and_neighbours_are_one_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
