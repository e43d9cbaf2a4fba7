#include <tarena/tarena.h>

#include "dataplane/ops/handles.h"
#include "tests/support/testing.h"

static struct error error;

static uint32_t add(struct handles *handles, void *object) {
    require(handles_prepare(handles, &error) == 0);
    return handles_add(handles, HANDLE_PIN, object);
}

TEST(a_number_finds_its_object_until_it_is_removed) {
    enum {
        SLOTS = 50
    };
    uint32_t open[SLOTS] = {0};
    struct handles handles = {0};
    assert_null(handles_find(&handles, 1));
    for (uint64_t seed = 1, step = 0; step < 500000; step++) {
        uint32_t *id = &open[random_in(&seed, 0, SLOTS - 1)];
        if (*id == 0) {
            *id = add(&handles, id);
            require(*id != 0);
            continue;
        }
        struct handle *handle = handles_find(&handles, *id);
        require(handle && handle->object == id && handle->kind == HANDLE_PIN);
        handles_remove(&handles, handle);
        require(!handles_find(&handles, *id) && !handles_find(&handles, 0));
        *id = 0;
    }
    assert_in_range(handles_places(&handles), 1, SLOTS);
    bytes_free(&handles.table);
}

TEST(an_old_number_does_not_find_the_next_object_in_its_place) {
    struct handles handles = {0};
    uint32_t old = add(&handles, NULL);
    handles_remove(&handles, handles_find(&handles, old));
    assert_int_not_equal(add(&handles, NULL), old);
    require(handles_places(&handles) == 1 && !handles_find(&handles, old));
    bytes_free(&handles.table);
}

TEST(the_limit_can_be_reached_and_not_passed) {
    struct handles handles = {0};
    uint32_t last = 0;
    for (int i = 0; i < TARENA_MAX_HANDLES; i++)
        last = add(&handles, NULL);
    assert_int_equal(handles_prepare(&handles, &error), -E2BIG);
    assert_contains(error.message, "1048575");
    require(handles_find(&handles, last));
    handles_remove(&handles, handles_find(&handles, last));
    require(handles_find(&handles, add(&handles, NULL)));
    bytes_free(&handles.table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_finds_its_object_until_it_is_removed),
        cmocka_unit_test(an_old_number_does_not_find_the_next_object_in_its_place),
        cmocka_unit_test(the_limit_can_be_reached_and_not_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
