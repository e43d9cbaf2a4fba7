/* Byte strings, the hash table and the pool. */
#include "shm/base/pool.h"
#include "shm/base/table.h"
#include "tests/support/testing.h"

TEST(what_was_appended_is_read_back) {
    struct bytes bytes = {0};
    for (uint32_t i = 0; i < 50000; i++) {
        bytes_append(&bytes, &i, sizeof i);
        bytes_append_text(&bytes, (struct text){"text", i % 5});
    }
    struct cursor cursor = cursor_over(&bytes);
    for (uint32_t i = 0; i < 50000; i++) {
        uint32_t number;
        cursor_read(&cursor, &number, sizeof number);
        require(number == i && text_equal(cursor_text(&cursor), (struct text){"text", i % 5}));
    }
    require(!bytes.failed && !cursor.failed && cursor_left(&cursor) == 0);
    bytes_clear(&bytes);
    assert_null(bytes.data);
}

TEST(a_failed_append_is_remembered_and_loses_nothing) {
    struct bytes bytes = {0};
    bytes_append(&bytes, "a", 1);
    assert_null(bytes_extend(&bytes, SIZE_MAX));
    bytes_append(&bytes, "b", 2);
    assert_true(bytes.failed);
    assert_string_equal(bytes.data, "ab");
    bytes_clear(&bytes);
    assert_false(bytes.failed);
    bytes_free(&bytes);
}

TEST(a_cursor_gives_nothing_past_its_end) {
    static const char text_cut_short[] = {5, 0, 0, 0, 'a', 'b'};
    struct cursor cursor = {text_cut_short, text_cut_short + sizeof text_cut_short, false};
    assert_int_equal(cursor_text(&cursor).size, 0);
    assert_true(cursor.failed);
    uint64_t number = 7;
    cursor_read(&cursor, &number, sizeof number);
    assert_int_equal(number, 0);
}

static struct text key_of(const void *value) {
    return (struct text){value, sizeof(uint64_t)};
}

/* Few hashes, all near the table's end, make long runs that wrap round. */
static void check_table(uint64_t seed, bool colliding) {
    enum {
        KEYS = 300
    };
    uint64_t keys[KEYS];
    bool present[KEYS] = {0};
    uint32_t count = 0;
    struct table table = {0};
    random_fill(seed, keys, sizeof keys);
    for (int step = 0; step < 30000; step++) {
        int64_t i = random_in(&seed, 0, KEYS - 1);
        uint64_t hash = colliding ? keys[i] % 16 - 8 : keys[i];
        assert_ptr_equal(table_find(&table, hash, key_of(&keys[i]), key_of),
                         present[i] ? &keys[i] : NULL);
        if (present[i])
            table_remove(&table, hash, &keys[i]);
        else
            require(table_insert(&table, hash, &keys[i]));
        present[i] = !present[i];
        count += present[i] ? 1 : -1;
        assert_int_equal(table.count, count);
    }
    table_free(&table);
}

TEST(a_table_agrees_with_a_list) {
    check_table(1, false);
    check_table(2, true);
}

TEST(a_pool_gives_zeroed_and_separate_objects_of_any_size) {
    enum {
        COUNT = 3000
    };
    static char *objects[COUNT];
    static size_t sizes[COUNT];
    struct pool pool = {0};
    for (uint64_t seed = 1, i = 0; i < COUNT; i++) {
        sizes[i] = i % 1000 == 500 ? 2 * MIB + i : (size_t)random_in(&seed, 1, 4000);
        objects[i] = pool_alloc(&pool, sizes[i]);
        require(objects[i] && (uintptr_t)objects[i] % 8 == 0);
        require(objects[i][0] == 0 && memcmp(objects[i], objects[i] + 1, sizes[i] - 1) == 0);
        random_fill(i, objects[i], sizes[i]);
    }
    for (uint64_t i = 0; i < COUNT; i++)
        require(random_matches(i, objects[i], sizes[i]));
    pool_free(&pool);
    assert_null(pool.newest);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_appended_is_read_back),
        cmocka_unit_test(a_failed_append_is_remembered_and_loses_nothing),
        cmocka_unit_test(a_cursor_gives_nothing_past_its_end),
        cmocka_unit_test(a_table_agrees_with_a_list),
        cmocka_unit_test(a_pool_gives_zeroed_and_separate_objects_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
