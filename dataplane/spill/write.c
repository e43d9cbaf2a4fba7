/* Packs queued extents into free units, checksums them, and writes them. */
#include "dataplane/spill/batch.h"

void spill_write(struct spill *spill, struct spill_job *job) {
    job->queued = true;
    TAILQ_INSERT_TAIL(&spill->writes.jobs, job, link);
    spill->unplaced_bytes += job->end_bytes;
    spill->writes.fed = true;
}

static void dequeue(struct spill *spill, struct spill_job *job, int status) {
    spill->unplaced_bytes -= job->end_bytes - job->next_bytes;
    job->status = job->status ?: status;
    job_dequeue(&spill->writes, job);
}

/* Skips those that have failed, and those of extents that only their job still refers to. */
static struct spill_job *first_live_job(struct spill *spill) {
    struct spill_job *job;
    while ((job = TAILQ_FIRST(&spill->writes.jobs)) &&
           (job->status < 0 || job->extent->references == 1))
        dequeue(spill, job, -ECANCELED);
    return job;
}

/* False if the batch is full. */
static bool place(struct spill *spill, struct batch *batch, struct spill_job *job,
                  uint64_t capacity_bytes) {
    bool large = job_is_large(job);
    uint64_t at_bytes = large ? align_up(batch->end_bytes, DISK_PAGE_BYTES) : batch->end_bytes;
    uint64_t room_bytes = capacity_bytes - at_bytes;
    uint64_t size_bytes = job->end_bytes - job->next_bytes;
    if (size_bytes > room_bytes)
        size_bytes = large ? room_bytes / CHECKED_BLOCK_BYTES * CHECKED_BLOCK_BYTES : 0;
    if (size_bytes == 0 || batch->part_count == BATCH_PARTS)
        return false;
    uint64_t offset_bytes = batch->request.offset_bytes + at_bytes;
    if (!disk_copy_extend(job->extent->copy, batch->file, offset_bytes, size_bytes)) {
        dequeue(spill, job, -ENOMEM);
        return true;
    }
    space_use(&spill->spaces[batch->file], offset_bytes, size_bytes);
    memset(batch->bounce + batch->end_bytes, 0, at_bytes - batch->end_bytes);
    batch_add(batch, job, at_bytes, size_bytes);
    spill->unplaced_bytes -= size_bytes;
    if (job->next_bytes == job->end_bytes)
        dequeue(spill, job, 0);
    return true;
}

/* Files take turns, which stripes the batches over the drives. */
static struct units find_units(struct spill *spill) {
    struct units units = {0};
    for (uint32_t tried = 0; tried < spill->files->count && units.count == 0; tried++) {
        spill->next_file = (spill->next_file + 1) % spill->files->count;
        units = space_find(&spill->spaces[spill->next_file], BATCH_BYTES / SPILL_UNIT_BYTES);
    }
    return units;
}

static bool plan(struct spill *spill) {
    struct spill_job *job = first_live_job(spill);
    if (!job)
        return true;
    struct units units = find_units(spill);
    if (units.count == 0) {
        if (spill->punched.count > 0)
            return false;
        dequeue(spill, job, -EDQUOT);
        return true;
    }
    struct batch *batch =
        batch_begin(&spill->writes, spill->next_file, units.first * SPILL_UNIT_BYTES);
    while (job && place(spill, batch, job, units.count * SPILL_UNIT_BYTES))
        job = first_live_job(spill);
    memset(batch->bounce + batch->end_bytes, 0, -batch->end_bytes % DISK_PAGE_BYTES);
    if (batch->part_count > 0)
        spill->checksumming = batch;
    else
        batch_end(batch, &spill->writes);
    return true;
}

/* True when all is done. */
static bool checksum_some(struct batch *batch, int64_t budget) {
    while (batch->checked_parts < batch->part_count) {
        if (budget <= 0)
            return false;
        const struct batch_part *part = &batch->parts[batch->checked_parts];
        const char *memory = part_memory(part);
        uint32_t size_bytes = MIN(part->size_bytes - batch->checked_bytes, CHECKED_BLOCK_BYTES);
        uint64_t block = (part->start_bytes + batch->checked_bytes) / CHECKED_BLOCK_BYTES;
        part->job->extent->copy->checksums[block] =
            checksum_of(memory + batch->checked_bytes, size_bytes);
        budget -= MAX(size_bytes, KIB);
        batch->checked_bytes += size_bytes;
        if (batch->checked_bytes < part->size_bytes)
            continue;
        uint32_t direct_bytes = part_direct_bytes(part);
        memcpy(batch->bounce + part->at_bytes + direct_bytes, memory + direct_bytes,
               part->size_bytes - direct_bytes);
        batch->checked_parts++;
        batch->checked_bytes = 0;
    }
    return true;
}

bool writes_advance(struct spill *spill, int64_t checksum_bytes) {
    struct spill_flow *flow = &spill->writes;
    bool more_may_come = flow->fed && spill->unplaced_bytes < BATCH_BYTES;
    bool worked = flow->fed;
    flow->fed = false;
    if (flow->finished_batches > 0) {
        struct batch *batch = TAILQ_FIRST(&flow->batches);
        while (!batch->finished)
            batch = TAILQ_NEXT(batch, link);
        batch_end(batch, flow);
        worked = true;
    }
    if (spill->checksumming) {
        if (checksum_some(spill->checksumming, checksum_bytes)) {
            batch_submit(spill->checksumming, flow, DISK_WRITE);
            spill->checksumming = NULL;
        }
        return worked || checksum_bytes > 0;
    }
    if (!TAILQ_EMPTY(&flow->jobs) && !TAILQ_EMPTY(&flow->spare) && !more_may_come)
        worked |= plan(spill);
    return worked;
}
