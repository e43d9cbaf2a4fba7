/* Reads of spilled extents: back into the arena for good, or into a staging area for one get. */
#pragma once

#include "dataplane/ops/op.h"

struct load {
    struct spill_job job;
    struct server *server;
    struct extent *target; /* pinned: the extent itself, or its staging area */
    uint32_t users;
    struct op_list waiters;
};

/* Joins the load that is bringing the extent back, or starts one. -ENOSPC: no block is free.
 * -EBUSY: the block of a load that failed is still in use. */
int load_whole(struct server *server, struct extent *extent, struct load **out);

/* Reads what the first part of `job` says into `staging`, which it pins. */
int load_staged(struct server *server, const struct spill_job *job, struct extent *staging,
                struct load **out);

void load_release(struct load *load);

/* Where the extent's first byte would be in the arena. It may wrap round. */
static inline uint64_t load_origin(const struct load *load) {
    return load->target->block->offset_bytes - load->job.start_bytes;
}

/* Gives 0 if the extent's bytes before `end_bytes` are there, OP_WAIT if not yet, or -EIO. */
int load_check(const struct load *load, uint64_t end_bytes, struct error *error);

/* Gives 0 once the extent is resident, which it then stays for this step. Otherwise OP_WAIT or an
 * error. */
int op_make_resident(struct op *op, struct extent *extent);
