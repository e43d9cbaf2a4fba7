/* Finding arena space for a request, and explaining why there is none. Each call gives 0, OP_WAIT
 * to be called again in the next step, or an error. */
#pragma once

#include "dataplane/ops/op.h"

/* Whether that many bytes are free, in however many pieces. */
int room_check(struct op *op, uint64_t size_bytes);

/* How much of `size_bytes` one extent can take: all of it, or at least BLOCK_ALIGN_BYTES. */
int room_measure(struct op *op, uint64_t size_bytes, uint64_t *room_bytes);

int room_take(struct op *op, uint64_t size_bytes, struct extent **extent);

/* Gives -ENOSPC, and says who has the space. */
int room_refuse(struct op *op, uint64_t size_bytes);
