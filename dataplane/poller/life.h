/* The word in the status page that tells clients, without a system call, that we have gone.
 *
 * A successor does not know what we lent for a get's copy, and may reuse it. So a client looks at
 * the word after each copy, and the word has to change before a successor can start. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct life {
    _Atomic uint32_t *word; /* NULL once it has ended */
    struct life_list *list; /* NULL if the kernel would not take it */
};

/* Has the kernel change the word when this thread dies. That replaces libc's list of the thread's
 * robust mutexes, so it must use none. */
void life_begin(struct life *life, _Atomic uint32_t *word);

/* On the same thread. It may be called again. */
void life_end(struct life *life);
