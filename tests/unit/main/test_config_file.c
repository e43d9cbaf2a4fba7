#include <stdio.h>
#include <unistd.h>

#include "dataplane/main/config.h"
#include "tests/support/testing.h"

static struct config config;
static struct error error;
static char path[] = "/tmp/tarena-test-XXXXXX";

static int parse_bytes(const char *text, size_t size, const char *const *flags) {
    FILE *file = fopen(path, "we");
    require(file && fwrite(text, 1, size, file) == size && fclose(file) == 0);
    const char *arguments[16] = {"tarenad"};
    int count = 1;
    for (; *flags; flags++)
        arguments[count++] = *flags;
    /* Last, since flags win wherever they stand. */
    arguments[count++] = "--config";
    arguments[count++] = path;
    return config_parse(&config, count, (char **)arguments, &error);
}

#define PARSE(text, ...) parse_bytes(text, strlen(text), (const char *[]){__VA_ARGS__, NULL})

TEST(a_file_is_read_as_people_save_it) {
    static const char *const files[] = {
        "arena = 4G\nspill-dir = /a b\nbusy-poll = yes\n",
        "arena=4GiB\nspill-dir=/a b\nbusy-poll=1",
        "\ufeffarena = 4 GiB\r\nspill-dir = /a b\r\nbusy-poll = true\r\n",
        "# old Mac\rarena = 4g\rspill-dir = /a b\rbusy-poll = on\r",
        "ARENA = 4 gib\nSpill_Dir = /a b\nBusy Poll = YES\n",
        "  arena\t=\t4G  \n\n\t spill-dir   =   /a b \t\n      busy-poll = yes\n \n",
        "arena: 4096M\nspill-dir: /a b\nbusy-poll: True\n",
        "arena = \"4G\" # big\nspill-dir = '/a b'\nbusy-poll = \"yes\";\n",
        "arena = 4G # big\nspill-dir = /a b ; fast\n; off?\nbusy-poll = yes\t# a = b\n",
        "[tarena]\narena = 4G\n[Disk] # two\nspill-dir = /a b\n--busy-poll=yes\n",
        "arena\u00a0=\u00a04\u00a0GiB\n\ufeffspill-dir = /a b\u200b\nbusy-poll = yes\n# caf\xe9\n",
    };
    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        require_that(PARSE(files[i], NULL) == 0, "file %zu: %s", i, error.message);
        require_that(config.store.arena.size_bytes == 4 * GIB && config.busy_poll, "file %zu", i);
        assert_int_equal(config.store.spill.folder_count, 1);
        assert_string_equal(config.store.spill.folders[0], "/a b");
    }
    require(PARSE("", NULL) == 0 && config.store.arena.size_bytes == GIB);
    require(PARSE("cores = 3 , 8 - 9\nspill-watermarks = 50% , 60 %", NULL) == 0);
    assert_memory_equal(config.cores, ((int[]){3, 8, 9}), 3 * sizeof(int));
    require(config.watermarks.low_percent == 50 && config.watermarks.high_percent == 60);
}

TEST(a_path_keeps_its_letters_and_starts_at_the_files_folder) {
    require(PARSE("spill-dir = /A#1;=:\nspill-dir = \"/b # c\"\nspill-dir = d/e", NULL) == 0);
    assert_string_equal(config.store.spill.folders[0], "/A#1;=:");
    assert_string_equal(config.store.spill.folders[1], "/b # c");
    assert_string_equal(config.store.spill.folders[2], "/tmp/d/e");
}

TEST(flags_override_the_file_and_the_file_the_environment) {
    const char *file = "socket = /file\narena = 2G\nspill-dir = /a\nspill-dir = /b\n"
                       "busy-poll = yes\nmax-clients = 7\n";
    require(setenv("TARENA_SOCKET", "/environment", 1) == 0 && PARSE(file, NULL) == 0);
    assert_string_equal(config.socket, "/file");
    require(config.store.spill.folder_count == 2 && config.busy_poll);
    require(PARSE(file, "--socket=/flag", "--arena=3G", "--spill-dir=/c", "--no-busy-poll") == 0);
    assert_string_equal(config.socket, "/flag");
    assert_string_equal(config.store.spill.folders[0], "/c");
    require(config.store.spill.folder_count == 1 && config.store.arena.size_bytes == 3 * GIB);
    require(!config.busy_poll && config.max_clients == 7);
    require(PARSE("nonsense", "--help") == 0 && config.action == ACTION_HELP);
}

TEST(a_mistake_has_its_line_and_the_nearest_spelling) {
    static const char *const cases[][2] = {
        {"arnea = 1G", "unknown key \"arnea\"; did you mean \"arena\"?"},
        {"Spill_Dirs = /a", "unknown key \"Spill_Dirs\"; did you mean \"spill-dir\"?"},
        {"hugepages = on", "unknown key \"hugepages\"; did you mean \"huge-pages\"?"},
        {"colour = red", "unknown key \"colour\""},
        {"arena-size = 4G", "unknown key \"arena-size\"; did you mean \"arena\"?"},
        {"etcd-password = a",
         "unknown key \"etcd-password\"; did you mean \"etcd-password-file\"?"},
        {"huge-pages = of", "huge-pages: \"of\" is not auto, on or off; did you mean \"off\"?"},
        {"spill_folder = /a", "unknown key \"spill_folder\"; did you mean \"spill-dir\"?"},
        {"cores-list = 1", "unknown key \"cores-list\"; did you mean \"cores\"?"},
        {"huge-pages = atuo",
         "huge-pages: \"atuo\" is not auto, on or off; did you mean \"auto\"?"},
        {"huge-pages = true", "huge-pages: \"true\" is not auto, on or off; did you mean \"on\"?"},
        {"spill-io = thread",
         "spill-io: \"thread\" is not auto or threads; did you mean \"threads\"?"},
        {"numa = interleaved", "numa: \"interleaved\" is not auto, none, interleave or a node; did "
                               "you mean \"interleave\"?"},
        {"busy-poll = ys", "busy-poll: \"ys\" is not yes or no; did you mean \"yes\"?"},
        {"nic = kernal", "nic: \"kernal\" is not kernel or a DPDK port; did you mean \"kernel\"?"},
        {"writers = rooot", "writers: there is no group \"rooot\"; did you mean \"root\"?"},
        {"arena = 4 gigs", "arena: \"4 gigs\" is not a size; did you mean \"4 GiB\"?"},
        {"arena = 1,5G", "arena: \"1,5G\" is not a size; write it like 512MiB or 1.5G"},
        {"arena =", "arena: the value is missing; for the default, remove the line"},
        {"arena = # 4G", "arena: the value is missing; for the default, remove the line"},
        {"arena = \"4\"G", "arena: the quotes have to enclose the whole value"},
        {"arena = \"4G", "arena: the quotes have to enclose the whole value"},
        {"arena 4G", "\"arena 4G\" is not of the form key = value"},
        {"[open", "\"[open\" is not of the form key = value"},
        {"[a] arena = 4G", "\"[a] arena = 4G\" is not of the form key = value"},
        {"Max_Clients = 8", "max-clients: line 2 has set it already"},
        {"destroy = no", "--destroy can be given only on the command line"},
        {"spill-dir = /a,/b", "spill-dir: give each folder a line of its own"},
        {"spill-dir = /a, /b", "spill-dir: give each folder a line of its own"},
        {"spill-size = 1G", "--spill-size needs a --spill-dir"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        char file[256], expected[256];
        snprintf(file, sizeof file, "# title\r\nmax-clients = 7\r\n\r\n%s\r\n# end", cases[i][0]);
        snprintf(expected, sizeof expected, "%s:4: %s", path, cases[i][1]);
        require_that(PARSE(file, NULL) < 0, "%s was accepted", cases[i][0]);
        assert_string_equal(error.message, expected);
    }
    require(PARSE("no value\narnea = 1G", NULL) < 0);
    assert_contains(error.message, ":1: \"no value\"");
    require(PARSE("", "--spil-dir=/a") < 0);
    assert_contains(error.message, "did you mean --spill-dir?");
}

TEST(what_a_shell_would_expand_does_not_become_a_folder) {
    static const char *const files[] = {"spill-dir = ~/a", "state-dir = $HOME/a",
                                        "spill-dir = [\"/a\"]", "socket = \u201c/a\u201d"};
    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        require(PARSE(files[i], NULL) < 0);
        assert_contains(error.message, "as a plain path");
    }
}

TEST(nothing_long_is_cut_short) {
    static char file[2 * MIB];
    char *value = stpcpy(file, "state-dir = /");
    memset(value, 'a', 3000);
    require(PARSE(file, NULL) == 0 && strlen(config.store.state_folder) == 3001);
    memset(value, 'a', 9000);
    require(PARSE(file, NULL) < 0);
    assert_contains(error.message, ":1: the line has over");
    file[0] = '#';
    require(PARSE(file, NULL) == 0);
    memset(value, 'a', MIB);
    require(PARSE(file, NULL) == -EFBIG);
    char *end = file;
    for (int line = 0; line < 20; line++)
        end += sprintf(end, "spill-dir = /%04000d\n", line);
    require(PARSE(file, NULL) == -E2BIG);
}

TEST(what_is_no_text_file_is_refused) {
    const char utf16[] = "\xff\xfe"
                         "a\0r\0e\0n\0a\0";
    require(parse_bytes(utf16, sizeof utf16 - 1, (const char *[]){NULL}) < 0);
    assert_contains(error.message, "save it as UTF-8");
    require(config_parse(&config, 2, (char *[]){"tarenad", "--config=/tmp"}, &error) == -EISDIR);
    require(config_parse(&config, 2, (char *[]){"tarenad", "--config=/no/such"}, &error) < 0);
    assert_contains(error.message, "cannot read /no/such");
    require(PARSE("", "--config=/dev/null") < 0);
    assert_contains(error.message, "only one file");
}

TEST(a_mangled_file_is_read_or_refused_with_its_name) {
    const char sample[] = "[a]\narena = \"4 G\" # b\r\ncores = 1-2,4\nspill-dir = a\nnuma: 0\n"
                          "address = 10.0.0.1/8:9\nspill-watermarks = 1%,2\n";
    const char marks[] = "\"'#;=:[]- \t\r\n%,/\xc2\xa0\xef";
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        char file[sizeof sample];
        memcpy(file, sample, sizeof sample);
        for (int64_t changes = random_in(&seed, 1, 4); changes > 0; changes--)
            file[random_in(&seed, 0, sizeof sample - 2)] =
                marks[random_in(&seed, 0, sizeof marks - 1)];
        if (PARSE(file, NULL) < 0)
            assert_contains(error.message, path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_as_people_save_it),
        cmocka_unit_test(a_path_keeps_its_letters_and_starts_at_the_files_folder),
        cmocka_unit_test(flags_override_the_file_and_the_file_the_environment),
        cmocka_unit_test(a_mistake_has_its_line_and_the_nearest_spelling),
        cmocka_unit_test(what_a_shell_would_expand_does_not_become_a_folder),
        cmocka_unit_test(nothing_long_is_cut_short),
        cmocka_unit_test(what_is_no_text_file_is_refused),
        cmocka_unit_test(a_mangled_file_is_read_or_refused_with_its_name),
    };
    close(mkstemp(path));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
