/* Pins lent to a client for the copies that it runs itself. The client gives them back by moving
 * its ring's head past the reply, so a small get is one message each way. */
#pragma once

#include "dataplane/arena/arena.h"
#include "shm/base/bytes.h"

#define LOAN_UNDATED UINT64_MAX

struct loan {
    struct extent *extent;
    uint64_t until_cell;
};

/* All zeros is none. */
struct loans {
    struct bytes list; /* oldest first */
    size_t collect_at_bytes;
    size_t promised; /* places in the list that are kept free for loans which must not fail */
};

static inline size_t loans_count(const struct loans *loans) {
    return loans->list.size / sizeof(struct loan);
}

static inline struct loan *loans_at(const struct loans *loans, size_t index) {
    return (struct loan *)loans->list.data + index;
}

/* Makes room for one more loan than is promised. */
static inline bool loans_make_room(struct loans *loans) {
    return bytes_reserve(&loans->list, (loans->promised + 1) * sizeof(struct loan));
}

/* Pins the extent until that cell, or with LOAN_UNDATED one that loans_date() sets. False when out
 * of memory. */
static inline bool loans_add(struct loans *loans, struct arena *arena, struct extent *extent,
                             uint64_t until_cell) {
    struct loan *loan = loans_make_room(loans) ? bytes_extend(&loans->list, sizeof *loan) : NULL;
    if (loan) {
        *loan = (struct loan){extent, until_cell};
        extent_pin(arena, extent);
    }
    return loan;
}

static inline void loans_date(struct loans *loans, uint64_t until_cell) {
    for (size_t i = loans_count(loans);
         i > 0 && loans_at(loans, i - 1)->until_cell == LOAN_UNDATED;)
        loans_at(loans, --i)->until_cell = until_cell;
}

/* Reading the head costs a cache miss, so that is done once in many gets. */
static inline bool loans_worth_collecting(const struct loans *loans) {
    return loans->list.size > loans->collect_at_bytes;
}

/* Unpins what was lent until `head` or before. */
void loans_collect(struct loans *loans, struct arena *arena, uint64_t head);
