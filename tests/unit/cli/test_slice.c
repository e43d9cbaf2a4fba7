#include "cli/arguments/slice.h"
#include "tests/unit/cli/testing.h"

#define OPEN TARENA_OPEN

static void reads_numpy_syntax(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint32_t count;
        struct tarena_slice slices[3];
    } cases[] = {
        {"2:6, ::2", 2, {{2, 6, 1}, {OPEN, OPEN, 2}}},
        {" [ 2 : 6 ,\t: : 2 , ] ", 2, {{2, 6, 1}, {OPEN, OPEN, 2}}},
        {":", 1, {{OPEN, OPEN, 1}}},
        {"::", 1, {{OPEN, OPEN, 1}}},
        {"-1:+3:-2", 1, {{-1, 3, -2}}},
        {"010:", 1, {{10, OPEN, 1}}},
        {"0,", 1, {{0, OPEN, TARENA_SLICE_INDEX}}},
        {":5000000000", 1, {{OPEN, 5000000000, 1}}},
        {"-1,...,:3",
         3,
         {{-1, OPEN, TARENA_SLICE_INDEX}, {OPEN, OPEN, TARENA_SLICE_ELLIPSIS}, {OPEN, 3, 1}}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct slice_list list;
        struct error error;
        assert_int_equal(slice_list_parse(cases[i].text, &list, &error), 0);
        assert_int_equal(list.count, cases[i].count);
        assert_memory_equal(list.slices, cases[i].slices, list.count * sizeof *list.slices);
    }
}

static void takes_eight_dimensions_and_an_ellipsis_anywhere(void **state) {
    (void)state;
    static const char *const texts[] = {"...,0,0,0,0,0,0,0,0", "0,0,0,0,0,0,0,0,..."};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        struct slice_list list;
        struct error error;
        assert_int_equal(slice_list_parse(texts[i], &list, &error), 0);
        assert_int_equal(list.count, 9);
    }
}

static void refuses_the_rest(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "ends too early"},
        {"[]", "cannot read \"]\""},
        {"[1", "ends too early"},
        {"1]", "cannot read \"]\""},
        {"1,,2", "cannot read \",2\""},
        {"1 2", "cannot read \"2\""},
        {"1.5", "cannot read \".5\""},
        {"1:2:3:4", "cannot read \":4\""},
        {"None", "cannot read \"None\""},
        {"-", "cannot read \"-\""},
        {"..", "cannot read \"..\""},
        {"::0", "step cannot be 0"},
        {"..., 1, ...", "only once"},
        {"0,0,0,0,0,0,0,0,0", "at most 8 dimensions"},
        {"0,0,0,0,0,0,0,0,...,0", "at most 8 dimensions"},
        {"9223372036854775808", "too large"},
        {"-9223372036854775808:", "too large"},
        {"::-9223372036854775807", "too large"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct slice_list list;
        struct error error;
        assert_refused(slice_list_parse(cases[i][0], &list, &error), &error, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_numpy_syntax),
        cmocka_unit_test(takes_eight_dimensions_and_an_ellipsis_anywhere),
        cmocka_unit_test(refuses_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
