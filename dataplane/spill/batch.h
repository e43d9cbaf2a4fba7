/* One request to the disk: parts of several jobs that lie side by side in a file. Whole pages of
 * large extents go straight to and from the arena, and all else through a bounce buffer. */
#pragma once

#include "dataplane/spill/spill.h"

#define BATCH_BYTES (4 * MIB)
#define BATCH_PARTS 1024
#define BATCH_DIRECT_PARTS 128

struct batch_part {
    struct spill_job *job;
    uint64_t start_bytes; /* in the extent; between blocks */
    uint32_t at_bytes;    /* in the batch, and so in its bounce buffer */
    uint32_t size_bytes;
};

struct batch {
    struct disk_request request;
    struct spill *spill;
    char *bounce;
    struct spill_flow *flow;
    uint32_t file;
    bool finished;
    uint32_t part_count;
    uint32_t direct_parts; /* of large extents */
    uint32_t end_bytes;    /* of the last part */
    /* How far checksums have got. */
    uint32_t checked_parts;
    uint32_t checked_bytes;
    TAILQ_ENTRY(batch) link;
    struct iovec vectors[2 * BATCH_DIRECT_PARTS + 1];
    struct batch_part parts[BATCH_PARTS];
};

static inline bool job_is_large(const struct spill_job *job) {
    return job->extent->size_bytes >= LARGE_BLOCK_BYTES;
}

static inline char *part_memory(const struct batch_part *part) {
    return part->job->memory + (part->start_bytes - part->job->start_bytes);
}

/* How much of the part, from its start, needs no bounce. */
static inline uint32_t part_direct_bytes(const struct batch_part *part) {
    return job_is_large(part->job) ? part->size_bytes & ~(uint32_t)(DISK_PAGE_BYTES - 1) : 0;
}

/* The flow has a spare one. */
struct batch *batch_begin(struct spill_flow *flow, uint32_t file, uint64_t offset_bytes);

/* Adds the job's next bytes. */
void batch_add(struct batch *batch, struct spill_job *job, uint64_t at_bytes, uint64_t size_bytes);
void batch_submit(struct batch *batch, struct spill_flow *flow, enum disk_action action);

/* Tells each of its jobs, and makes it spare. */
void batch_end(struct batch *batch, struct spill_flow *flow);

/* The job gets no more parts. */
void job_dequeue(struct spill_flow *flow, struct spill_job *job);

/* Each is a bounded amount of work, and true if there was any. */
bool writes_advance(struct spill *spill, int64_t checksum_bytes);
bool reads_advance(struct spill *spill, int64_t checksum_bytes);
