/* Sizes, names and messages. */
#include <tarena/tarena.h>

#include "shm/base/name.h"
#include "shm/base/size.h"
#include "tests/support/testing.h"

static struct error error;

struct size_case {
    const char *text;
    uint64_t size_bytes;
};

TEST(sizes_are_read_as_people_write_them) {
    static const struct size_case cases[] = {
        {"0", 0},
        {"1_000", 1000},
        {"1e6", 1000000},
        {"1E+3", 1000},
        {"4G", 4 * GIB},
        {" 1.5 gib ", 3 * GIB / 2},
        {"2 MB", 2000000},
        {"96 B", 96},
        {".5k", 512},
        {"7Mi", 7 * MIB},
        {"1E", UINT64_C(1) << 60},
        {"9223372036854775807", INT64_MAX},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        uint64_t size_bytes = 1;
        require_that(size_parse(cases[i].text, &size_bytes, &error) == 0, "%s", error.message);
        assert_int_equal(size_bytes, cases[i].size_bytes);
    }
}

TEST(what_is_no_size_is_refused) {
    static const char *const texts[] = {"", ".", "-1", "G", "1x", "1 2", "1GiBs", "0x10", "1,5G"};
    uint64_t size_bytes = 7;
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        assert_int_equal(size_parse(texts[i], &size_bytes, &error), -EINVAL);
    assert_int_equal(size_parse("8EiB", &size_bytes, &error), -EOVERFLOW);
    assert_int_equal(size_parse("1e99999", &size_bytes, &error), -EOVERFLOW);
    assert_int_equal(size_bytes, 7);
}

TEST(sizes_are_written_to_a_tenth_of_their_unit) {
    static const struct size_case cases[] = {
        {"0 B", 0},
        {"1023 B", 1023},
        {"1 KiB", 1024},
        {"1.5 KiB", 1536},
        {"512 MiB", 512 * MIB},
        {"3.4 GiB", 3481 * MIB},
        {"16 EiB", UINT64_MAX},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_string_equal(size_format(cases[i].size_bytes).text, cases[i].text);
}

TEST(a_name_is_utf8_and_nothing_else) {
    static const char *const good[] = {"a/b c",        "\xc2\x80",         "\xe0\xa0\x80",
                                       "\xed\x9f\xbf", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {"",
                                      "\x80",
                                      "\xc1\xbf",
                                      "\xe0\x9f\xbf",
                                      "\xed\xa0\x80",
                                      "\xf0\x8f\xbf\xbf",
                                      "\xf4\x90\x80\x80",
                                      "\xe2\x82",
                                      "\xc2z",
                                      "\xff"};
    for (size_t i = 0; i < ARRAY_COUNT(good); i++)
        assert_int_equal(name_check(text_of(good[i]), "name", &error), 0);
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_int_equal(name_check(text_of(bad[i]), "name", &error), -EINVAL);
    assert_int_equal(name_check((struct text){"a\0b", 3}, "name", &error), -EINVAL);
    assert_contains(error.message, "byte 1 is 0x00");
}

TEST(each_byte_of_a_long_name_is_checked) {
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        for (size_t at = 0; at < 19; at++) {
            char name[19];
            memset(name, 1, sizeof name);
            name[at] = (char)byte;
            assert_int_equal(name_check((struct text){name, sizeof name}, "name", &error),
                             byte > 0 && byte < 0x80 ? 0 : -EINVAL);
        }
    }
}

TEST(a_name_has_a_longest_length) {
    char name[TARENA_MAX_NAME_BYTES + 1];
    memset(name, 'n', sizeof name);
    assert_int_equal(name_check((struct text){name, sizeof name - 1}, "name", &error), 0);
    assert_int_equal(name_check((struct text){name, sizeof name}, "name", &error), -E2BIG);
}

TEST(repair_replaces_only_the_bad_bytes) {
    char text[] = "\xc3\xa9\xff-\xe2\x82";
    utf8_repair(text);
    assert_string_equal(text, "\xc3\xa9?-??");
}

TEST(a_message_is_built_from_both_ends_and_cut_when_too_long) {
    errno = ENOENT;
    assert_int_equal(error_from_errno(&error, "file %d", 1), -ENOENT);
    error_prefix(&error, "%s: ", "reading");
    assert_string_equal(error.message, "reading: file 1: No such file or directory");
    for (int i = 0; i < 3; i++)
        error_append(&error, "%2000d", i);
    error_prefix(&error, "more");
    assert_int_equal(strlen(error.message), ERROR_MESSAGE_BYTES - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(what_is_no_size_is_refused),
        cmocka_unit_test(sizes_are_written_to_a_tenth_of_their_unit),
        cmocka_unit_test(a_name_is_utf8_and_nothing_else),
        cmocka_unit_test(each_byte_of_a_long_name_is_checked),
        cmocka_unit_test(a_name_has_a_longest_length),
        cmocka_unit_test(repair_replaces_only_the_bad_bytes),
        cmocka_unit_test(a_message_is_built_from_both_ends_and_cut_when_too_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
