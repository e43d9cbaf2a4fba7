/* A hash table of pointers, with linear probing. The values carry their own keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shm/base/bytes.h"

struct table_slot {
    uint64_t hash;
    void *value;
};

/* All zeros is an empty table. */
struct table {
    struct table_slot *slots;
    uint32_t mask;
    uint32_t count;
};

static inline void *table_find(const struct table *table, uint64_t hash, struct text key,
                               struct text (*key_of)(const void *value)) {
    if (table->count == 0)
        return NULL;
    for (uint64_t at = hash;; at++) {
        const struct table_slot *slot = &table->slots[at & table->mask];
        if (!slot->value || (slot->hash == hash && text_equal(key_of(slot->value), key)))
            return slot->value;
    }
}

/* The key is not in the table yet. False when out of memory. */
bool table_insert(struct table *table, uint64_t hash, void *value);

/* The value is in the table. */
void table_remove(struct table *table, uint64_t hash, const void *value);

void table_free(struct table *table);
