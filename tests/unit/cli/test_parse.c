#include <stdio.h>

#include "cli/arguments/parse.h"
#include "tests/unit/cli/testing.h"

static struct invocation invocation;
static struct error error;

/* Splits at spaces. The invocation is good until the next call. */
static int parse(const char *line) {
    static char words[256];
    char *argv[32];
    int argc = 0;
    snprintf(words, sizeof words, "tarena %s", line);
    for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
        argv[argc++] = word;
    argv[argc] = NULL;
    invocation_free(&invocation);
    return invocation_parse(argc, argv, &invocation, &error);
}

static void global_flags_go_anywhere(void **state) {
    (void)state;
    static const char *const lines[] = {
        "--socket s --json show a b",
        "show --json a --socket=s b",
        "--socket other show a b --socket s --json",
    };
    for (size_t i = 0; i < ARRAY_COUNT(lines); i++) {
        assert_int_equal(parse(lines[i]), 0);
        assert_ptr_equal(invocation.command, &show_command);
        assert_string_equal(invocation.options.socket, "s");
        assert_true(option_given(&invocation.options, OPTION_JSON));
        assert_int_equal(invocation.operand_count, 2);
        assert_string_equal(invocation.operands[0], "a");
        assert_string_equal(invocation.operands[1], "b");
    }
}

static void version_is_a_number_only_where_a_command_takes_one(void **state) {
    (void)state;
    assert_int_equal(parse("rm a --version 3"), 0);
    assert_int_equal(invocation.options.version, 3);
    assert_false(option_given(&invocation.options, OPTION_RELEASE));
    assert_int_equal(parse("--version"), 0);
    assert_true(option_given(&invocation.options, OPTION_RELEASE));
    assert_int_equal(parse("stats --version"), 0);
    assert_true(option_given(&invocation.options, OPTION_RELEASE));
}

static void values_are_read(void **state) {
    (void)state;
    assert_int_equal(parse("export a f --step -7 --dtype BF16 --max-shard-size 2GB --tensor t "
                           "--slice -2:"),
                     0);
    struct tarena_read_options read = options_for_read(&invocation.options);
    assert_int_equal(read.flags, TARENA_HAS_STEP);
    assert_int_equal(read.step, -7);
    assert_int_equal(invocation.options.dtype, TARENA_BFLOAT16);
    assert_int_equal(invocation.options.max_shard_bytes, 2000000000);
    assert_int_equal(invocation.options.slice.slices[0].start, -2);
}

static void names_after_two_dashes_are_not_flags(void **state) {
    (void)state;
    assert_int_equal(parse("rm a -- --json help"), 0);
    assert_int_equal(invocation.operand_count, 3);
    assert_string_equal(invocation.operands[1], "--json");
    assert_int_equal(invocation.options.given, 0);
}

static void misuse_names_its_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "no command"},
        {"improt", "did you mean \"import\"?"},
        {"exprt", "did you mean \"export\"?"},
        {"stat", "did you mean \"stats\"?"},
        {"list", "did you mean \"ls\"?"},
        {"del", "did you mean \"rm\"?"},
        {"SHOW", "did you mean \"show\"?"},
        {"ls --jsno", "did you mean --json?"},
        {"ls -json", "did you mean --json?"},
        {"ls --keep 1", "ls does not take --keep"},
        {"--step 1 show a", "--step goes after its command"},
        {"rm -x", "put -- before it"},
        {"ls --json=1", "--json takes no value"},
        {"show a --step", "--step needs a value"},
        {"ls --version 3", "takes no arguments"},
        {"import f", "import needs NAME"},
        {"ls a b", "\"b\" is one argument too many"},
        {"stats a", "\"a\" is one argument too many"},
        {"rm a --version 0", "0 is not between 1 and"},
        {"rm a --version 3x", "not a whole number"},
        {"rm a --version=", "not a whole number"},
        {"show a --step 9223372036854775808", "is not between"},
        {"import f a --keep 4097", "not between 1 and 4096"},
        {"show a --version 1 --step 1", "--version or --step, not both"},
        {"export a f --slice 1", "--slice needs --tensor"},
        {"export a f --tensor t --tensor u", "only once"},
        {"export a f --dtype int8", "use float32, bfloat16 or float16"},
        {"export a f --max-shard-size 0", "above 0"},
        {"export a f --max-shard-size big", "is not a size"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_refused(parse(cases[i][0]), &error, cases[i][1]);
}

static void a_far_word_gets_no_suggestion(void **state) {
    (void)state;
    assert_true(parse("frobnicate") < 0);
    assert_string_equal(error.message, "unknown command \"frobnicate\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(global_flags_go_anywhere),
        cmocka_unit_test(version_is_a_number_only_where_a_command_takes_one),
        cmocka_unit_test(values_are_read),
        cmocka_unit_test(names_after_two_dashes_are_not_flags),
        cmocka_unit_test(misuse_names_its_cause),
        cmocka_unit_test(a_far_word_gets_no_suggestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
