#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/arena/pin_table.h"
#include "tests/support/testing.h"

#define CLIENTS 7
#define MOST_PINS 5000 /* more than the file first has room for */

static struct pin_table table;
static struct error error;
static int file;

static int set_up(void **state) {
    (void)state;
    file = memfd_create("pins", MFD_ALLOW_SEALING);
    require(pin_table_open(&table, dup(file), "pins", &error) == 0);
    require(pin_table_reset(&table, &error) == 0);
    pin_table_note_client(&table, CLIENTS);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    pin_table_close(&table);
    return close(file);
}

/* As the next daemon does. */
static int reload(void) {
    pin_table_close(&table);
    require(pin_table_open(&table, dup(file), "pins", &error) == 0);
    return pin_table_load(&table, "pins", &error);
}

static uint32_t add(struct pin_slot pin) {
    require(pin_table_prepare(&table, &error) == 0);
    return pin_table_add(&table, &pin);
}

static void check_against(const struct pin_slot *model) {
    uint32_t used = 0;
    for (uint32_t slot = 1; slot <= table.slot_count; slot++) {
        const struct pin_slot *pin = pin_table_at(&table, slot);
        require((pin->checksum != 0) == (model[slot].client_id != 0));
        require(!pin->checksum || !memcmp(pin, &model[slot], offsetof(struct pin_slot, checksum)));
        used += pin->checksum != 0;
    }
    assert_int_equal(table.used, used);
    assert_int_equal(pin_table_last_client(&table), CLIENTS);
}

TEST(pins_outlive_the_table_and_their_slots_are_used_again) {
    static struct pin_slot model[2 * MOST_PINS];
    for (uint64_t seed = 1, round = 0; round < 20; round++) {
        while (table.used < MOST_PINS) {
            struct pin_slot pin = {random_next(&seed),
                                   random_next(&seed),
                                   1,
                                   2,
                                   (uint32_t)random_in(&seed, 1, CLIENTS),
                                   0};
            uint32_t slot = add(pin);
            require(slot > 0 && slot <= table.slot_count && model[slot].client_id == 0);
            model[slot] = pin;
        }
        require(table.slot_count < ARRAY_COUNT(model));
        uint32_t leaving = (uint32_t)random_in(&seed, 1, CLIENTS);
        pin_table_remove_client(&table, leaving);
        for (uint32_t slot = 1; slot <= table.slot_count; slot++) {
            bool other = model[slot].client_id != 0 && model[slot].client_id != leaving;
            if (other && !one_in(&seed, 3))
                continue;
            if (other)
                pin_table_remove(&table, slot);
            model[slot].client_id = 0;
        }
        check_against(model);
        if (round % 2 == 0)
            assert_int_equal(reload(), 0);
        check_against(model);
    }
}

TEST(any_flipped_bit_of_a_pin_is_noticed) {
    uint32_t slot = add((struct pin_slot){4096, 64, 1, 2, 3, 0});
    for (size_t bit = 0; bit < 8 * sizeof(struct pin_slot); bit++) {
        ((unsigned char *)pin_table_at(&table, slot))[bit / 8] ^= 1U << bit % 8;
        assert_int_equal(reload(), -EBADMSG);
        assert_contains(error.message, "pins is damaged in slot 1");
        ((unsigned char *)pin_table_at(&table, slot))[bit / 8] ^= 1U << bit % 8;
    }
    require(reload() == 0 && table.used == 1);
}

TEST(a_pin_is_of_a_client_that_has_been_noted) {
    static const uint32_t strangers[] = {0, CLIENTS + 1};
    for (size_t i = 0; i < ARRAY_COUNT(strangers); i++) {
        uint32_t slot = add((struct pin_slot){0, 64, 1, 2, strangers[i], 0});
        assert_int_equal(reload(), -EBADMSG);
        pin_table_remove(&table, slot);
        assert_int_equal(reload(), 0);
    }
}

TEST(other_files_are_refused_and_a_reset_empties_any) {
    add((struct pin_slot){0, 64, 1, 2, 3, 0});
    ((struct file_mark *)table.file.base)->format++;
    assert_int_equal(reload(), -EPROTONOSUPPORT);
    require(pin_table_reset(&table, &error) == 0 && reload() == 0);
    require(table.used == 0 && pin_table_last_client(&table) == 0);
    for (off_t size = sizeof(struct pin_table_header) - 1; size >= 0; size--)
        require(ftruncate(file, size) == 0 && reload() == -EBADMSG);
}

TEST(a_full_folder_refuses_the_next_pin_and_keeps_the_others) {
    require(fcntl(file, F_ADD_SEALS, F_SEAL_GROW) == 0);
    while (table.used < table.slot_count)
        add((struct pin_slot){0, 64, 1, 2, 3, 0});
    require(pin_table_prepare(&table, &error) < 0);
    assert_contains(error.message, "state folder");
    pin_table_remove(&table, 9);
    assert_int_equal(add((struct pin_slot){0, 64, 1, 2, 3, 0}), 9);
    require(reload() == 0 && table.used == table.slot_count);
}

TEST(once_forgotten_it_changes_nothing) {
    uint32_t slot = add((struct pin_slot){0, 64, 1, 2, 3, 0});
    pin_table_forget(&table);
    pin_table_remove(&table, slot);
    pin_table_remove_client(&table, 3);
    pin_table_note_client(&table, 99);
    assert_int_equal(add((struct pin_slot){64, 64, 1, 2, 3, 0}), 0);
    require(reload() == 0 && table.used == 1 && pin_table_last_client(&table) == CLIENTS);
}

#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_TABLE(pins_outlive_the_table_and_their_slots_are_used_again),
        WITH_TABLE(any_flipped_bit_of_a_pin_is_noticed),
        WITH_TABLE(a_pin_is_of_a_client_that_has_been_noted),
        WITH_TABLE(other_files_are_refused_and_a_reset_empties_any),
        WITH_TABLE(a_full_folder_refuses_the_next_pin_and_keeps_the_others),
        WITH_TABLE(once_forgotten_it_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
