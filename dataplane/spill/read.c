/* Merges the reads of queued jobs where they are neighbours in a file, and checks what arrives. */
#include "dataplane/spill/batch.h"

#define LONG_JOB_BYTES BATCH_BYTES
#define PARTS_PLANNED_PER_TURN 64

static bool is_picked(const struct spill_job *job, uint64_t at_bytes) {
    uint64_t block = (at_bytes - job->start_bytes) / CHECKED_BLOCK_BYTES;
    return job->picked[block / 64] >> block % 64 & 1;
}

static void skip_unpicked(struct spill_job *job) {
    while (job->sparse && job->next_bytes < job->end_bytes && !is_picked(job, job->next_bytes))
        job->next_bytes += CHECKED_BLOCK_BYTES;
}

void spill_read(struct spill *spill, struct spill_job *job) {
    job->next_bytes = job->ready_bytes = job->start_bytes;
    skip_unpicked(job);
    job->queued = true;
    TAILQ_INSERT_TAIL(&spill->reads.jobs, job, link);
    spill->reads.fed = true;
    spill->gathered_bytes += MAX(job->end_bytes - job->start_bytes, BATCH_BYTES / BATCH_PARTS);
}

/* The job's next bytes, as far as they are wanted and in one run. */
struct stretch {
    uint32_t file;
    uint64_t offset_bytes;
    uint64_t size_bytes;
};

static struct stretch next_stretch(const struct spill_job *job) {
    const struct disk_copy *copy = job->extent->copy;
    const struct disk_run *run = disk_copy_find(copy, job->next_bytes);
    uint64_t end_bytes = MIN(disk_run_end(copy, run), job->end_bytes);
    for (uint64_t at = job->next_bytes; job->sparse && at < end_bytes; at += CHECKED_BLOCK_BYTES)
        if (!is_picked(job, at))
            end_bytes = at;
    return (struct stretch){run->file, run->offset_bytes + (job->next_bytes - run->start_bytes),
                            end_bytes - job->next_bytes};
}

/* False if the job's next bytes cannot join this batch. */
static bool extend(struct spill_flow *flow, struct batch *batch, struct spill_job *job) {
    struct stretch stretch = next_stretch(job);
    uint64_t at_bytes = stretch.offset_bytes - batch->request.offset_bytes;
    if (stretch.file != batch->file || at_bytes < batch->end_bytes || at_bytes >= BATCH_BYTES ||
        at_bytes - batch->end_bytes >= DISK_PAGE_BYTES || batch->part_count == BATCH_PARTS ||
        batch->direct_parts == BATCH_DIRECT_PARTS)
        return false;
    uint64_t room_bytes = BATCH_BYTES - at_bytes;
    if (stretch.size_bytes > room_bytes)
        stretch.size_bytes =
            job_is_large(job) ? room_bytes / CHECKED_BLOCK_BYTES * CHECKED_BLOCK_BYTES : 0;
    if (stretch.size_bytes == 0)
        return false;
    batch_add(batch, job, at_bytes, stretch.size_bytes);
    skip_unpicked(job);
    if (job->next_bytes >= job->end_bytes)
        job_dequeue(flow, job);
    return true;
}

static struct spill_job *first_live_job(struct spill_flow *flow) {
    struct spill_job *job;
    while ((job = TAILQ_FIRST(&flow->jobs)) && job->status < 0)
        job_dequeue(flow, job);
    return job;
}

/* Gives how many parts it planned. */
static uint32_t plan(struct spill_flow *flow, struct spill_job *job) {
    struct stretch first = next_stretch(job);
    struct batch *batch =
        batch_begin(flow, first.file, first.offset_bytes & ~(DISK_PAGE_BYTES - 1));
    while (job && extend(flow, batch, job))
        job = first_live_job(flow);
    /* A long job lets the others pass. */
    if (job && job->end_bytes - job->next_bytes > LONG_JOB_BYTES) {
        TAILQ_REMOVE(&flow->jobs, job, link);
        TAILQ_INSERT_TAIL(&flow->jobs, job, link);
    }
    batch_submit(batch, flow, DISK_READ);
    return batch->part_count;
}

/* True when all is done. */
static bool check_some(struct batch *batch, struct spill_flow *flow, int64_t budget) {
    while (batch->checked_parts < batch->part_count) {
        if (budget <= 0)
            return false;
        const struct batch_part *part = &batch->parts[batch->checked_parts];
        struct spill_job *job = part->job;
        char *memory = part_memory(part);
        uint32_t direct_bytes = part_direct_bytes(part);
        if (batch->checked_bytes == 0)
            memcpy(memory + direct_bytes, batch->bounce + part->at_bytes + direct_bytes,
                   part->size_bytes - direct_bytes);
        uint32_t size_bytes = MIN(part->size_bytes - batch->checked_bytes, CHECKED_BLOCK_BYTES);
        uint64_t block = (part->start_bytes + batch->checked_bytes) / CHECKED_BLOCK_BYTES;
        if (job->status == 0 && job->extent->copy->checksums[block] !=
                                    checksum_of(memory + batch->checked_bytes, size_bytes)) {
            job->status = -EBADMSG;
            flow->failures++;
        }
        budget -= MAX(size_bytes, KIB);
        batch->checked_bytes += size_bytes;
        if (batch->checked_bytes == part->size_bytes) {
            batch->checked_parts++;
            batch->checked_bytes = 0;
        }
    }
    return true;
}

bool reads_advance(struct spill *spill, int64_t checksum_bytes) {
    struct spill_flow *flow = &spill->reads;
    bool more_may_come = flow->fed && spill->gathered_bytes < BATCH_BYTES;
    bool worked = flow->fed;
    flow->fed = false;
    if (!more_may_come)
        spill->gathered_bytes = 0;
    for (uint32_t parts = 0; !more_may_come && parts < PARTS_PLANNED_PER_TURN &&
                             !TAILQ_EMPTY(&flow->jobs) && !TAILQ_EMPTY(&flow->spare);) {
        struct spill_job *job = first_live_job(flow);
        parts += job ? plan(flow, job) + PARTS_PLANNED_PER_TURN / 8 : 0;
        worked = true;
    }
    /* In order, so that each job's `ready_bytes` only has to move forward. */
    struct batch *batch = TAILQ_FIRST(&flow->batches);
    if (!batch || !batch->finished || checksum_bytes == 0)
        return worked;
    if (batch->request.status < 0 || check_some(batch, flow, checksum_bytes))
        batch_end(batch, flow);
    return true;
}
