#include "dataplane/ops/loans.h"

#define LOANS_BETWEEN_COLLECTIONS 64

void loans_collect(struct loans *loans, struct arena *arena, uint64_t head) {
    size_t count = loans_count(loans);
    size_t due = 0;
    for (; due < count && loans_at(loans, due)->until_cell <= head; due++)
        extent_unpin(arena, loans_at(loans, due)->extent);
    loans->list.size -= due * sizeof(struct loan);
    if (due > 0)
        memmove(loans_at(loans, 0), loans_at(loans, due), loans->list.size);
    loans->collect_at_bytes = loans->list.size + LOANS_BETWEEN_COLLECTIONS * sizeof(struct loan);
}
