#include "dataplane/main/config.h"
#include "tests/support/testing.h"

static struct config config;
static struct error error;

static int parse(const char *const *arguments) {
    int count = 0;
    while (arguments[count])
        count++;
    return config_parse(&config, count, (char **)arguments, &error);
}

#define PARSE(...) parse((const char *[]){"tarenad", __VA_ARGS__, NULL})

TEST(the_defaults_are_as_documented) {
    require(unsetenv("TARENA_SOCKET") == 0 && PARSE(NULL) == 0);
    assert_string_equal(config.socket, "/run/tarena/tarena.sock");
    require(config.action == ACTION_SERVE && config.store.arena.size_bytes == GIB);
    require(config.store.arena.huge_pages == HUGE_PAGES_AUTO &&
            config.store.arena.numa == NUMA_AUTO);
    require(config.core_count == 1 && config.max_clients == 4096 && config.ready_fd == -1);
    require(config.admission.writers == NO_GROUP && config.admission.readers == NO_GROUP);
    require(!config.busy_poll && !config.ephemeral && !config.exit_with_parent);
    require(setenv("TARENA_SOCKET", "from the environment", 1) == 0 && PARSE(NULL) == 0);
    assert_string_equal(config.socket, "from the environment");
}

TEST(every_option_is_read) {
    assert_int_equal(PARSE("--socket=a=b", "--arena", "1.5 GiB", "--arena-dir", "folder",
                           "--huge-pages", "OFF", "--numa=1", "--cores", "3, 8-10", "--busy-poll",
                           "--writers", "root", "--readers", "54321", "--max-clients", "7",
                           "--ephemeral", "--exit-with-parent", "--ready-fd", "1"),
                     0);
    assert_string_equal(config.socket, "a=b");
    assert_string_equal(config.store.arena.folder, "folder");
    require(config.store.arena.size_bytes == 3 * GIB / 2 && config.store.arena.numa == 1);
    require(config.store.arena.huge_pages == HUGE_PAGES_OFF && config.core_count == 4);
    assert_memory_equal(config.cores, ((int[]){3, 8, 9, 10}), 4 * sizeof(int));
    require(config.admission.writers == 0 && config.admission.readers == 54321);
    require(config.max_clients == 7 && config.ready_fd == 1);
    require(config.busy_poll && config.ephemeral && config.exit_with_parent);
    require(PARSE("--cores=0-1023", "--cores=none") == 0 && config.core_count == 0);
    require(PARSE("-h") == 0 && config.action == ACTION_HELP);
    require(PARSE("--version") == 0 && config.action == ACTION_VERSION);
}

TEST(a_bad_option_is_named) {
    static const char *const bad[] = {
        "--aren=1G",
        "word",
        "--arena",
        "--arena=",
        "--arena=0",
        "--arena=lots",
        "--arena=9E",
        "--busy-poll=yes",
        "--huge-pages=1",
        "--numa=-1",
        "--numa=99999999999999999999",
        "--cores=",
        "--cores=1,",
        "--cores=2-1",
        "--cores=1,0-2",
        "--cores=1024",
        "--cores=1-",
        "--max-clients=0",
        "--max-clients=1x",
        "--ready-fd=9999",
        "--writers=no such group",
        "--readers=4294967295",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++) {
        require_that(PARSE(bad[i]) < 0, "%s was accepted", bad[i]);
        require_that(memmem(error.message, strlen(error.message), bad[i], strcspn(bad[i], "=")),
                     "%s", error.message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_are_as_documented),
        cmocka_unit_test(every_option_is_read),
        cmocka_unit_test(a_bad_option_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
