#include "shm/base/table.h"

#include <stdlib.h>

#include "shm/base/pool.h"

static void place(struct table *table, struct table_slot entry) {
    uint64_t at = entry.hash;
    while (table->slots[at & table->mask].value)
        at++;
    table->slots[at & table->mask] = entry;
    table->count++;
}

static size_t slot_count(const struct table *table) {
    return table->slots ? (size_t)table->mask + 1 : 0;
}

static bool grow(struct table *table) {
    size_t slots = MAX(slot_count(table) * 2, 4);
    struct table larger = {.slots = region_alloc(slots * sizeof *larger.slots),
                           .mask = (uint32_t)(slots - 1)};
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < slot_count(table); i++)
        if (table->slots[i].value)
            place(&larger, table->slots[i]);
    table_free(table);
    *table = larger;
    return true;
}

bool table_insert(struct table *table, uint64_t hash, void *value) {
    if (((size_t)table->count + 1) * 4 > slot_count(table) * 3 && !grow(table))
        return false;
    place(table, (struct table_slot){hash, value});
    return true;
}

void table_remove(struct table *table, uint64_t hash, const void *value) {
    uint64_t hole = hash & table->mask;
    while (table->slots[hole].value != value)
        hole = (hole + 1) & table->mask;
    /* Pull later entries of the run back, so that no search stops early at the hole. */
    for (uint64_t at = (hole + 1) & table->mask; table->slots[at].value;
         at = (at + 1) & table->mask) {
        if (((at - table->slots[at].hash) & table->mask) >= ((at - hole) & table->mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole] = (struct table_slot){0};
    table->count--;
}

void table_free(struct table *table) {
    region_free(table->slots, slot_count(table) * sizeof *table->slots);
    *table = (struct table){0};
}
