#include "dataplane/arena/pin_table.h"

#include <stdatomic.h>

#include "dataplane/arena/disk_copy.h"

static const struct file_mark pin_table_mark = {"TRNAPINS", FILE_FORMAT};

static struct pin_table_header *header_of(const struct pin_table *table) {
    return (struct pin_table_header *)table->file.base;
}

static uint32_t slot_checksum(const struct pin_slot *pin) {
    return checksum_of(pin, offsetof(struct pin_slot, checksum)) | 1;
}

int pin_table_open(struct pin_table *table, int fd, const char *path, struct error *error) {
    *table = (struct pin_table){0};
    errno = -mapped_file_open(&table->file, fd);
    return errno == 0 ? 0 : error_from_errno(error, "cannot map %s", path);
}

/* Takes in the slots that the file has gained. */
static int list_new_slots(struct pin_table *table, struct error *error) {
    uint32_t count =
        (uint32_t)MIN(table->file.size_bytes / sizeof(struct pin_slot) - 1, MAX_PIN_SLOTS);
    if (!bytes_reserve(&table->free_slots, count * sizeof count - table->free_slots.size))
        return error_out_of_memory(error);
    for (uint32_t slot = count; slot > table->slot_count; slot--) {
        if (pin_table_at(table, slot)->checksum == 0)
            bytes_append(&table->free_slots, &slot, sizeof slot);
        else
            table->used++;
    }
    table->slot_count = count;
    table->recording = true;
    return 0;
}

int pin_table_load(struct pin_table *table, const char *path, struct error *error) {
    uint64_t size_bytes = table->file.size_bytes;
    int status =
        file_mark_check(table->file.base, size_bytes < sizeof(struct pin_slot) ? 0 : size_bytes,
                        &pin_table_mark, path, error);
    if (status == 0)
        status = list_new_slots(table, error);
    for (uint32_t slot = 1; status == 0 && slot <= table->slot_count; slot++) {
        const struct pin_slot *pin = pin_table_at(table, slot);
        if (pin->checksum != 0 && (pin->checksum != slot_checksum(pin) || pin->client_id == 0 ||
                                   pin->client_id > pin_table_last_client(table)))
            status = error_set(error, EBADMSG, "%s is damaged in slot %u", path, slot);
    }
    return status;
}

static int grow(struct pin_table *table, uint64_t size_bytes, struct error *error) {
    errno = -mapped_file_reserve(&table->file, size_bytes);
    return errno == 0 ? 0 : error_from_errno(error, "cannot record pins in the state folder");
}

int pin_table_reset(struct pin_table *table, struct error *error) {
    int status = grow(table, 2 * sizeof(struct pin_slot), error);
    if (status < 0)
        return status;
    memset(table->file.base, 0, table->file.size_bytes);
    header_of(table)->mark = pin_table_mark;
    return list_new_slots(table, error);
}

void pin_table_forget(struct pin_table *table) {
    table->recording = false;
}

void pin_table_close(struct pin_table *table) {
    pin_table_forget(table);
    mapped_file_close(&table->file);
    bytes_free(&table->free_slots);
    table->slot_count = table->used = 0;
}

int pin_table_prepare(struct pin_table *table, struct error *error) {
    if (table->free_slots.size > 0 || !table->recording)
        return 0;
    if (table->slot_count == MAX_PIN_SLOTS)
        return error_set(error, E2BIG, "all clients together can have at most %u views and buffers",
                         MAX_PIN_SLOTS);
    return grow(table, (table->slot_count + UINT64_C(2)) * sizeof(struct pin_slot), error)
               ?: list_new_slots(table, error);
}

uint32_t pin_table_add(struct pin_table *table, const struct pin_slot *pin) {
    if (!table->recording)
        return 0;
    uint32_t slot;
    assert(table->free_slots.size > 0);
    table->free_slots.size -= sizeof slot;
    memcpy(&slot, table->free_slots.data + table->free_slots.size, sizeof slot);
    struct pin_slot *place = pin_table_at(table, slot);
    memcpy(place, pin, offsetof(struct pin_slot, checksum));
    /* A kill falls between two instructions, so only the compiler's order matters. */
    atomic_signal_fence(memory_order_seq_cst);
    place->checksum = slot_checksum(pin);
    table->used++;
    return slot;
}

void pin_table_remove(struct pin_table *table, uint32_t slot) {
    if (slot == 0 || !table->recording)
        return;
    pin_table_at(table, slot)->checksum = 0;
    bytes_append(&table->free_slots, &slot, sizeof slot);
    table->used--;
}

void pin_table_remove_client(struct pin_table *table, uint32_t client_id) {
    for (uint32_t slot = 1; slot <= table->slot_count; slot++)
        if (pin_table_at(table, slot)->checksum != 0 &&
            pin_table_at(table, slot)->client_id == client_id)
            pin_table_remove(table, slot);
}

uint32_t pin_table_last_client(const struct pin_table *table) {
    return table->recording ? header_of(table)->last_client_id : 0;
}

void pin_table_note_client(struct pin_table *table, uint32_t client_id) {
    if (table->recording)
        header_of(table)->last_client_id = client_id;
}
