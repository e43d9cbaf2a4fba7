#include "dataplane/spill/space.h"
#include "tests/support/testing.h"

#define UNIT SPILL_UNIT_BYTES
#define UNITS 200 /* over three words, and part of a fourth */
#define HOLDERS 160

static struct space space;

struct model {
    uint64_t limit_units;
    int users[UNITS];
    bool backed[UNITS];
    struct units punching;
};

struct holder {
    uint64_t offset_bytes;
    uint64_t size_bytes;
};

static bool is_free(const struct model *model, uint64_t unit) {
    return unit > 0 && unit < model->limit_units && model->users[unit] == 0 &&
           unit - model->punching.first >= model->punching.count;
}

static void count_user(struct model *model, struct holder holder, int change) {
    for (uint64_t unit = 0; unit < UNITS; unit++) {
        if (unit * UNIT < holder.offset_bytes + holder.size_bytes &&
            holder.offset_bytes < (unit + 1) * UNIT) {
            model->users[unit] += change;
            model->backed[unit] = true;
        }
    }
}

static void check_counts(const struct model *model) {
    uint64_t free_units = 0;
    uint64_t used_units = 0;
    uint64_t idle_units = 0;
    for (uint64_t unit = 0; unit < UNITS; unit++) {
        free_units += is_free(model, unit);
        used_units += model->users[unit] > 0;
        idle_units += model->users[unit] == 0 && model->backed[unit];
    }
    assert_int_equal(space.free_units, free_units);
    assert_int_equal(space.used_units, used_units);
    assert_int_equal(space.idle_units, idle_units);
}

static struct units find(const struct model *model, uint64_t most) {
    struct units expected = {0};
    while (expected.first < UNITS && !is_free(model, expected.first))
        expected.first++;
    while (expected.count < most && is_free(model, expected.first + expected.count))
        expected.count++;
    struct units found = space_find(&space, most);
    assert_int_equal(found.count, expected.count);
    require(found.count == 0 || found.first == expected.first);
    return found;
}

/* Two neighbours in one batch, which mostly share a unit. */
static bool place_pair(struct model *model, uint64_t *seed, struct holder *pair) {
    struct units units = find(model, (uint64_t)random_in(seed, 1, 24));
    if (units.count == 0)
        return false;
    int64_t cut = random_in(seed, 1, (int64_t)(units.count * UNIT / (16 * KIB)) - 1);
    pair[0] = (struct holder){units.first * UNIT, (uint64_t)cut * 16 * KIB};
    pair[1] = (struct holder){pair[0].offset_bytes + pair[0].size_bytes,
                              units.count * UNIT - pair[0].size_bytes};
    for (int i = 0; i < 2; i++) {
        space_use(&space, pair[i].offset_bytes, pair[i].size_bytes);
        count_user(model, pair[i], 1);
    }
    return true;
}

static void turn_punch(struct model *model) {
    if (model->punching.count > 0) {
        space_end_punch(&space, model->punching);
        model->punching.count = 0;
        return;
    }
    bool any = space.idle_units > 0;
    model->punching = space_begin_punch(&space);
    assert_int_equal(model->punching.count > 0, any);
    for (uint64_t i = 0; i < model->punching.count; i++) {
        uint64_t unit = model->punching.first + i;
        require(unit < UNITS && model->backed[unit] && model->users[unit] == 0);
        model->backed[unit] = false;
    }
}

TEST(it_agrees_with_a_count_for_each_unit) {
    struct model model = {.limit_units = UNITS - 3};
    struct holder holders[HOLDERS] = {0};
    int refusals = 0;
    require(space_init(&space, UNITS * UNIT, model.limit_units * UNIT, true));
    for (uint64_t seed = 1, step = 0; step < 20000; step++) {
        int64_t index = random_in(&seed, 0, HOLDERS - 1);
        struct holder *pair = &holders[index & ~1];
        if (one_in(&seed, 10)) {
            turn_punch(&model);
        } else if (holders[index].size_bytes > 0) {
            space_release(&space, holders[index].offset_bytes, holders[index].size_bytes);
            count_user(&model, holders[index], -1);
            holders[index].size_bytes = 0;
        } else if (pair[0].size_bytes + pair[1].size_bytes == 0) {
            refusals += !place_pair(&model, &seed, pair);
        }
        check_counts(&model);
    }
    assert_true(refusals > 0);
    space_destroy(&space);
}

TEST(units_past_a_lowered_limit_are_kept_and_never_handed_out) {
    require(space_init(&space, 128 * UNIT, 4 * UNIT, false));
    space_use(&space, 2 * UNIT, 126 * UNIT);
    require(space.used_units == 126 && space.free_units == 1);
    space_release(&space, 2 * UNIT, 126 * UNIT);
    struct units units = space_find(&space, 100);
    require(units.first == 1 && units.count == 3 && space.free_units == 3);
    space_use(&space, UNIT, 3 * UNIT);
    assert_int_equal(space_find(&space, 1).count, 0);
    space_destroy(&space);
}

TEST(of_an_adopted_file_all_is_punched_but_the_header_and_what_is_used) {
    enum {
        MANY = 10000,
        USED = 5000
    };
    static int punches[MANY];
    require(space_init(&space, MANY * UNIT, MANY * UNIT, false));
    space_use(&space, USED * UNIT + 64, 64);
    for (int round = 0; space.idle_units > 0; round++) {
        struct units units = space_begin_punch(&space);
        require(round < 10 && units.count < USED - 1);
        for (uint64_t unit = units.first; unit < MIN(units.first + units.count, MANY); unit++)
            punches[unit]++;
        space_end_punch(&space, units);
    }
    for (int unit = 0; unit < MANY; unit++)
        assert_int_equal(punches[unit], unit != 0 && unit != USED);
    assert_int_equal(space.free_units, MANY - 2);
    space_destroy(&space);
}

TEST(a_unit_with_more_users_than_can_be_counted_stays_taken) {
    require(space_init(&space, 2 * UNIT, 2 * UNIT, true));
    for (int i = 0; i < UINT16_MAX + 2; i++)
        space_use(&space, UNIT, 64);
    for (int i = 0; i < UINT16_MAX + 1; i++) {
        space_release(&space, UNIT, 64);
        assert_int_equal(space.free_units, 0);
    }
    space_destroy(&space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_count_for_each_unit),
        cmocka_unit_test(units_past_a_lowered_limit_are_kept_and_never_handed_out),
        cmocka_unit_test(of_an_adopted_file_all_is_punched_but_the_header_and_what_is_used),
        cmocka_unit_test(a_unit_with_more_users_than_can_be_counted_stays_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
