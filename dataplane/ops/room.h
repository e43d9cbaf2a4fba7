/* Finding arena space for a request, and explaining why there is none. Each call gives 0, OP_WAIT
 * to be called again in the next step, or an error. */
#pragma once

#include "dataplane/ops/op.h"

/* The most that one get or put has pinned at a time. */
static inline uint64_t room_window_bytes(const struct server *server) {
    return server->tier.on ? server->tier.window_bytes : 256 * MIB;
}

/* Whether that many bytes could be stored, in however many pieces. */
int room_check(struct op *op, uint64_t size_bytes);

/* How much of `size_bytes` one extent can take: all of it, or at least BLOCK_ALIGN_BYTES.
 * `is_rest`: they are what is left of a box that has been split already. */
int room_measure(struct op *op, uint64_t size_bytes, bool is_rest, uint64_t *room_bytes);

int room_take(struct op *op, uint64_t size_bytes, struct extent **extent);

/* For an op that found no free block of that size. Never 0. */
int room_await(struct op *op, uint64_t size_bytes);

/* The same for a get, which can also use the reserve when it is free again. */
int room_await_staging(struct op *op, uint64_t size_bytes);

/* Ends a wait for room. */
static inline void room_found(struct op *op) {
    op->starved = false;
    op->starved_since_ns = 0;
    op->overdue_bytes = 0;
}

/* Gives -ENOSPC, and says who has the space. */
int room_refuse(struct op *op, uint64_t size_bytes);
