#include <stdio.h>

#include "dataplane/catalog/catalog.h"
#include "dataplane/catalog/hash.h"
#include "tests/support/testing.h"

#define ARENA_BYTES (64 * MIB)

static struct arena arena;
static struct catalog catalog;
static struct error error;

static int open_catalog(void **state) {
    (void)state;
    require(arena_init(&arena, NULL, ARENA_BYTES));
    catalog_init(&catalog, &arena, 0);
    return 0;
}

static int close_catalog(void **state) {
    (void)state;
    catalog_destroy(&catalog);
    require(arena.extents == 0 && arena.allocator.free_bytes == ARENA_BYTES);
    require(catalog.versions + catalog.pending + catalog.tensors + catalog.shards == 0);
    arena_destroy(&arena);
    return 0;
}

static struct version *begin(const char *set) {
    struct record record = {.type = RECORD_BEGIN, .begin = {text_of(set), text_of(""), .world = 1}};
    return catalog_apply(&catalog, &record, &error) == 0 ? record.version : NULL;
}

static int add(struct version *version, int64_t length, struct span span) {
    struct shard_spec spec = {ENTRY_TENSOR, text_of("t"), TARENA_UINT8, 1, {length}, {span}};
    struct record record = {.type = RECORD_SHARD, .version = version, .shard = {.spec = &spec}};
    require(extent_create(&arena, (uint64_t)span.length, &record.shard.extent) == 0);
    int status = catalog_apply(&catalog, &record, &error);
    extent_release(&arena, record.shard.extent);
    return status;
}

static int seal(struct version *version) {
    struct record record = {.type = RECORD_SEAL,
                            .version = version,
                            .seal = {version_find(version, ENTRY_TENSOR, text_of("t"))}};
    return catalog_apply(&catalog, &record, &error);
}

static struct version *publish(const char *set, uint32_t keep, int64_t shards) {
    struct version *version = begin(set);
    require(version);
    for (int64_t i = 0; i < shards; i++)
        require(add(version, shards, (struct span){i, 1}) == 0);
    uint64_t number = catalog.last_number + 1;
    struct record record = {
        .type = RECORD_PUBLISH, .version = version, .publish = {number, keep, (int64_t)number, 0}};
    require(seal(version) == 0 && catalog_apply(&catalog, &record, &error) == 0);
    catalog_trim(&catalog, version->set);
    return version;
}

/* Such as "a: 1 2; b: 3; ". */
static struct error describe(void) {
    struct error text = {""};
    for (struct set *set = catalog_seek(&catalog, text_of("")); set; set = catalog_next(set)) {
        error_append(&text, "%.*s:", TEXT_ARGS(set->name));
        const struct version *version;
        TAILQ_FOREACH (version, &set->published, link)
            error_append(&text, " %d", (int)version->number);
        error_append(&text, "; ");
    }
    return text;
}

TEST(a_set_keeps_its_newest_versions) {
    for (int i = 0; i < 4; i++)
        publish("a", 0, 1);
    assert_string_equal(describe().message, "a: 3 4; ");
    publish("a", 3, 1);
    publish("a", 0, 1);
    assert_string_equal(describe().message, "a: 4 5 6; ");
    publish("a", 1, 1);
    assert_string_equal(describe().message, "a: 7; ");
}

TEST(an_old_version_goes_with_its_last_hold) {
    struct version *held = publish("a", 1, 1);
    version_hold(held);
    version_hold(held);
    publish("a", 0, 1);
    publish("a", 0, 1);
    version_release(&catalog, held);
    assert_string_equal(describe().message, "a: 1 3; ");
    version_release(&catalog, held);
    assert_string_equal(describe().message, "a: 3; ");
}

TEST(a_dropped_version_keeps_its_bytes_while_held_and_is_swept_in_steps) {
    struct version *held = publish("a", 0, 100);
    version_hold(held);
    catalog_drop(&catalog, held);
    catalog_sweep(&catalog, INT64_MAX);
    require(!catalog_find(&catalog, text_of("a")) && arena.extents == 100);
    version_release(&catalog, held);
    catalog_sweep(&catalog, 10);
    assert_in_range(arena.extents, 90, 99);
    while (catalog_needs_sweep(&catalog))
        catalog_sweep(&catalog, 10);
    assert_int_equal(arena.extents, 0);
}

TEST(sets_are_in_byte_order) {
    static const char *const names[] = {"b", "\xc3\xa9", "ab", "a"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        publish(names[i], 0, 1);
    assert_string_equal(describe().message, "a: 4; ab: 3; b: 1; \xc3\xa9: 2; ");
    require(text_equal(catalog_seek(&catalog, text_of("aa"))->name, text_of("ab")));
}

TEST(sealing_names_a_hole_and_lets_go_of_replicas) {
    struct version *holed = begin("a");
    require(add(holed, 8, (struct span){0, 3}) == 0 && add(holed, 8, (struct span){5, 3}) == 0);
    assert_int_equal(seal(holed), -EINVAL);
    assert_contains(error.message, "nobody put [3:5]");
    assert_int_equal(add(holed, 9, (struct span){3, 2}), -EINVAL);
    assert_contains(error.message, "already uint8 (8,)");
    struct version *replicated = begin("a");
    for (int64_t i = 0; i < 6; i++)
        require(add(replicated, 8, (struct span){i % 2 * 4, 4}) == 0);
    require(seal(replicated) == 0 && replicated->shards == 2 && replicated->size_bytes == 8);
    assert_int_equal(arena.extents, 4);
}

static struct error play_history(uint64_t seed, uint64_t seed_of_hashes) {
    hash_seed = seed_of_hashes;
    open_catalog(NULL);
    for (int step = 0; step < 2000; step++) {
        char name[] = {(char)random_in(&seed, 'a', 'z'), '\0'};
        struct set *set = catalog_find(&catalog, text_of(name));
        if (set && one_in(&seed, 3)) {
            catalog_drop(&catalog, set->newest);
        } else {
            uint32_t keep = (uint32_t)random_in(&seed, 0, 4);
            publish(name, keep, random_in(&seed, 1, 5));
        }
        catalog_sweep(&catalog, (int64_t)seed_of_hashes);
    }
    struct error text = describe();
    error_append(&text, "%d shards in %d tensors", (int)catalog.shards, (int)catalog.tensors);
    close_catalog(NULL);
    return text;
}

TEST(the_same_records_give_the_same_catalog) {
    assert_string_equal(play_history(1, 2).message, play_history(1, 100).message);
    assert_string_not_equal(play_history(1, 2).message, play_history(2, 2).message);
}

TEST(the_limit_on_sets_can_be_reached_and_not_passed) {
    for (int i = 0; i < TARENA_MAX_SETS; i++) {
        char name[12];
        snprintf(name, sizeof name, "%06x", (unsigned)i);
        require(begin(name));
    }
    assert_null(begin("one more"));
    assert_contains(error.message, "at most 1048576 sets");
    assert_non_null(begin("000000"));
}

#define CATALOG_TEST(name) cmocka_unit_test_setup_teardown(name, open_catalog, close_catalog)

int main(void) {
    const struct CMUnitTest tests[] = {
        CATALOG_TEST(a_set_keeps_its_newest_versions),
        CATALOG_TEST(an_old_version_goes_with_its_last_hold),
        CATALOG_TEST(a_dropped_version_keeps_its_bytes_while_held_and_is_swept_in_steps),
        CATALOG_TEST(sets_are_in_byte_order),
        CATALOG_TEST(sealing_names_a_hole_and_lets_go_of_replicas),
        cmocka_unit_test(the_same_records_give_the_same_catalog),
        CATALOG_TEST(the_limit_on_sets_can_be_reached_and_not_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
