#include <stdlib.h>

#include "cli/safetensors/format.h"
#include "cli/safetensors/header.h"
#include "cli/safetensors/index.h"
#include "cli/safetensors/preamble.h"
#include "cli/support/memory.h"
#include "tests/unit/cli/testing.h"

#define BYTES(name, count, begin, end) \
    "'" name "':{'dtype':'U8','shape':[" #count "],'data_offsets':[" #begin "," #end "]}"

static const char good_header[] =
    " {'b' : {'shape':[2,3],'dtype':'BF16','data_offsets':[4,16],'extra':null},\n"
    "'__metadata__':{'k':'v\\u0000'}," BYTES(
        "\\u00e9", 0, 4, 4) ","
                            "'a':{'dtype':'F32','shape':[],'data_offsets':[0,4]}}   ";

/* With ' for ", and no NUL after it, so that a sanitizer sees a read past the end. */
static char *json_of(const char *text, size_t size_bytes) {
    char *copy = memory_allocate(size_bytes);
    for (size_t i = 0; i < size_bytes; i++)
        copy[i] = text[i] == '\'' ? '"' : text[i];
    return copy;
}

static int parse(const char *text, size_t size_bytes, uint64_t data_bytes, struct header *header,
                 struct error *error) {
    char *json = json_of(text, size_bytes);
    int result = header_parse(json, size_bytes, data_bytes, header, error);
    free(json);
    return result;
}

static void entries_come_in_the_order_of_their_bytes(void **state) {
    (void)state;
    struct header header;
    struct error error;
    assert_int_equal(parse(good_header, strlen(good_header), 16, &header, &error), 0);
    assert_int_equal(header.count, 3);
    assert_string_equal(header.entries[0].name, "a");
    assert_int_equal(header.entries[0].ndim, 0);
    assert_string_equal(header.entries[1].name, "\xc3\xa9");
    assert_int_equal(header.entries[2].dtype, TARENA_BFLOAT16);
    assert_int_equal(header.entries[2].shape[1], 3);
    assert_int_equal(header.entries[2].offset, 4);
    assert_int_equal(header.entries[2].size_bytes, 12);
    assert_int_equal(json_string_length(json_object_get(header.metadata, "k")), 2);
    header_free(&header);
}

static void a_header_cut_anywhere_is_refused(void **state) {
    (void)state;
    size_t last_brace = (size_t)(strrchr(good_header, '}') - good_header);
    for (size_t size_bytes = 0; size_bytes <= last_brace; size_bytes++) {
        struct header header;
        struct error error;
        assert_refused(parse(good_header, size_bytes, 16, &header, &error), &error, "valid JSON");
        header_free(&header);
    }
}

static void bad_headers_name_their_fault(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t data_bytes;
        const char *words;
    } cases[] = {
        {"[]", 0, "'{' expected"},
        {"{} x", 0, "only blanks"},
        {"{1:2}", 0, "a name in quotes"},
        {"{" BYTES("a", 1, 0, 1) ",}", 1, "not valid JSON"},
        {"{" BYTES("\xff", 1, 0, 1) "}", 1, "not valid JSON"},
        {"{" BYTES("", 1, 0, 1) "}", 1, "name is empty"},
        {"{" BYTES("a\\u0000b", 1, 0, 1) "}", 1, "byte 1 is 0x00"},
        {"{" BYTES("a", 1, 0, 1) "," BYTES("\\u0061", 1, 1, 2) "}", 2, "\"a\" twice"},
        {"{'__metadata__':null,'__metadata__':{}}", 0, "twice"},
        {"{'__metadata__':{'k':1}}", 0, "\"k\" is not a string"},
        {"{'__metadata__':[]}", 0, "not a JSON object"},
        {"{'a':1}", 0, "not an object"},
        {"{'a':{}}", 0, "\"dtype\" is missing"},
        {"{'a':{'dtype':'U8','dtype':'I8'}}", 0, "duplicate"},
        {"{'a':{'dtype':'U8\\u0000'}}", 0, "not a name"},
        {"{'a':{'dtype':'f32'}}", 0, "unknown dtype \"f32\""},
        {"{'a':{'dtype':'F4'}}", 0, "smaller than a byte"},
        {"{'a':{'dtype':'U8'}}", 0, "\"shape\" must"},
        {"{'a':{'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1]}}", 0, "9 dimensions"},
        {"{'a':{'dtype':'F32','shape':[4294967296,536870912]}}", 0, "overflows"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[0,1,2]}}", 1, "[begin, end]"},
        {"{" BYTES("a", -1, 0, 1) "}", 1, "none negative"},
        {"{" BYTES("a", 1.0, 0, 1) "}", 1, "whole numbers"},
        {"{" BYTES("a", 1, 1, 0) "}", 1, "[begin, end]"},
        {"{" BYTES("a", 1, 0, 18446744073709551615) "}", 1, "overflows"},
        {"{" BYTES("a", 3, 0, 2) "}", 2, "takes 3 bytes, but its data_offsets span 2"},
        {"{" BYTES("a", 1, 1, 2) "}", 2, "gap before tensor \"a\""},
        {"{" BYTES("a", 2, 0, 2) "," BYTES("b", 2, 1, 3) "}", 3, "overlap"},
        {"{" BYTES("a", 2, 0, 2) "," BYTES("b", 2, 0, 2) "}", 2, "overlap"},
        {"{" BYTES("a", 2, 0, 2) "}", 1, "truncated"},
        {"{" BYTES("a", 2, 0, 2) "}", 3, "trailing bytes"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct header header;
        struct error error;
        int result =
            parse(cases[i].text, strlen(cases[i].text), cases[i].data_bytes, &header, &error);
        assert_refused(result, &error, cases[i].words);
        header_free(&header);
    }
}

static void a_length_may_look_like_a_magic_number(void **state) {
    (void)state;
    static const struct {
        unsigned char start[4];
        uint64_t length;
    } cases[] = {{{0x80, 0x02}, 0x280},
                 {{0x1f, 0x8b}, 0x8b1f},
                 {{'{'}, '{'},
                 {{'P', 'K', 3, 4}, 0x04034b50}};
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct preamble preamble = {.size_bytes = 9, .file_bytes = GIB, .bytes[8] = '{'};
        memcpy(preamble.bytes, cases[i].start, 4);
        uint64_t length = 0;
        struct error error;
        assert_false(preamble_is_json(&preamble));
        assert_int_equal(preamble_header_bytes(&preamble, &length, &error), 0);
        assert_int_equal(length, cases[i].length);
    }
}

static int parse_index(const char *text, json_t **map, struct error *error) {
    char *json = json_of(text, strlen(text));
    int result = index_parse(json, strlen(text), map, error);
    free(json);
    return result;
}

static void an_index_may_have_a_bom_and_crlf(void **state) {
    (void)state;
    json_t *map = NULL;
    struct error error;
    const char *text = "\xef\xbb\xbf{\r\n'weight_map':{'a':'./p/..1'}\r\n}\r\n";
    assert_int_equal(parse_index(text, &map, &error), 0);
    assert_string_equal(json_string_value(json_object_get(map, "a")), "p/..1");
    json_decref(map);
}

static void bad_indexes_name_their_fault(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\n'weight_map':", "line 2"},
        {"[]", "no \"weight_map\""},
        {"{'weight_map':[]}", "no \"weight_map\""},
        {"{'weight_map':{}}", "is empty"},
        {"{'weight_map':{'a':'x','a':'y'}}", "duplicate"},
        {"{'weight_map':{'a':1}}", "not a string"},
        {"{'weight_map':{'a':''}}", "inside the index's folder"},
        {"{'weight_map':{'a':'/x'}}", "inside the index's folder"},
        {"{'weight_map':{'a':'./../x'}}", "inside the index's folder"},
        {"{'weight_map':{'a':'p/../../x'}}", "inside the index's folder"},
        {"\xff\xfe{", "UTF-16"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        json_t *map = NULL;
        struct error error;
        assert_refused(parse_index(cases[i][0], &map, &error), &error, cases[i][1]);
        assert_null(map);
    }
}

static void part_names_are_recognised(void **state) {
    (void)state;
    int stem_bytes = 0;
    unsigned number = 0;
    assert_int_equal(
        safetensors_part_count("m-7-00002-of-000163.safetensors", &stem_bytes, &number), 163);
    assert_int_equal(stem_bytes, 3);
    assert_int_equal(number, 2);
    static const char *const others[] = {"model.safetensors", "1-of-2.safetensors", ".safetensors",
                                         "m-1-of-2.bin", "m-1-of-99999999999.safetensors"};
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        assert_int_equal(safetensors_part_count(others[i], &stem_bytes, &number), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_come_in_the_order_of_their_bytes),
        cmocka_unit_test(a_header_cut_anywhere_is_refused),
        cmocka_unit_test(bad_headers_name_their_fault),
        cmocka_unit_test(a_length_may_look_like_a_magic_number),
        cmocka_unit_test(an_index_may_have_a_bom_and_crlf),
        cmocka_unit_test(bad_indexes_name_their_fault),
        cmocka_unit_test(part_names_are_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
