/* The arena bytes that clients can reach, kept in a file so that the next daemon leaves them alone.
 * docs/formats.md has the layout. */
#pragma once

#include <assert.h>
#include <stdbool.h>

#include "dataplane/arena/mapped_file.h"
#include "shm/base/bytes.h"

struct pin_table_header {
    struct file_mark mark;
    uint32_t last_client_id;
    uint64_t reserved[2];
};
static_assert(sizeof(struct pin_table_header) == 32, "layout");

struct pin_slot {
    uint64_t offset_bytes;
    uint64_t size_bytes;
    int32_t pid;
    uint32_t uid;
    uint32_t client_id;
    uint32_t checksum; /* of the rest, and made odd; stored last. 0: the slot is free */
};
static_assert(sizeof(struct pin_slot) == 32, "layout");

/* Slots are numbered from 1. A table that is not in use takes every call, and has only slot 0. */
struct pin_table {
    struct mapped_file file;
    struct bytes free_slots; /* has room for all of them */
    uint32_t slot_count;
    uint32_t used;
    bool recording;
};

#define MAX_PIN_SLOTS ((1U << 24) - 1)

/* Takes over `fd`, also when it fails. pin_table_load() or pin_table_reset() comes next. */
int pin_table_open(struct pin_table *table, int fd, const char *path, struct error *error);

/* Checks what an earlier daemon left, and changes nothing. */
int pin_table_load(struct pin_table *table, const char *path, struct error *error);
int pin_table_reset(struct pin_table *table, struct error *error);

/* From now on it records nothing. The file stays as it is, and open. */
void pin_table_forget(struct pin_table *table);
void pin_table_close(struct pin_table *table);

/* Makes sure that the next pin_table_add() has a slot. */
int pin_table_prepare(struct pin_table *table, struct error *error);
uint32_t pin_table_add(struct pin_table *table, const struct pin_slot *pin);
void pin_table_remove(struct pin_table *table, uint32_t slot);
void pin_table_remove_client(struct pin_table *table, uint32_t client_id);

static inline struct pin_slot *pin_table_at(const struct pin_table *table, uint32_t slot) {
    return (struct pin_slot *)table->file.base + slot;
}

/* Ids name locks on the arena's file, so they go on from one daemon to the next. */
uint32_t pin_table_last_client(const struct pin_table *table);
void pin_table_note_client(struct pin_table *table, uint32_t client_id);
