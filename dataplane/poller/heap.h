/* The daemon's own heap. */
#pragma once

#include <stddef.h>

/* Ahead of a burst of small allocations, whose page faults would cost as much as all the rest: has
 * the heap's next `size_bytes` come in huge pages. Only a hint, and only for the main thread. */
void heap_expect(size_t size_bytes);

/* The burst is over. */
void heap_settle(void);
