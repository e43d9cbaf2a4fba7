#include "dataplane/spill/batch.h"

struct batch *batch_begin(struct spill_flow *flow, uint32_t file, uint64_t offset_bytes) {
    struct batch *batch = TAILQ_FIRST(&flow->spare);
    TAILQ_REMOVE(&flow->spare, batch, link);
    TAILQ_INSERT_TAIL(&flow->batches, batch, link);
    batch->request = (struct disk_request){.fd = batch->spill->files->files[file].fd,
                                           .offset_bytes = offset_bytes,
                                           .vectors = batch->vectors};
    batch->flow = flow;
    batch->file = file;
    batch->finished = false;
    batch->part_count = batch->direct_parts = batch->end_bytes = 0;
    batch->checked_parts = batch->checked_bytes = 0;
    return batch;
}

void batch_add(struct batch *batch, struct spill_job *job, uint64_t at_bytes, uint64_t size_bytes) {
    batch->parts[batch->part_count++] =
        (struct batch_part){job, job->next_bytes, (uint32_t)at_bytes, (uint32_t)size_bytes};
    batch->end_bytes = (uint32_t)(at_bytes + size_bytes);
    job->next_bytes += size_bytes;
    batch->direct_parts += job_is_large(job);
    job->parts++;
}

static void add_vector(struct batch *batch, char *memory, uint64_t size_bytes) {
    if (size_bytes == 0)
        return;
    struct disk_request *request = &batch->request;
    struct iovec *next = &batch->vectors[request->vector_count];
    if (request->vector_count > 0 && (char *)next[-1].iov_base + next[-1].iov_len == memory) {
        next[-1].iov_len += size_bytes;
    } else {
        next->iov_base = memory;
        next->iov_len = size_bytes;
        request->vector_count++;
    }
    request->size_bytes += size_bytes;
}

static void bounce_until(struct batch *batch, uint64_t at_bytes) {
    uint64_t covered_bytes = batch->request.size_bytes;
    add_vector(batch, batch->bounce + covered_bytes, at_bytes - covered_bytes);
}

static void mark_finished(struct disk_request *request) {
    struct batch *batch = CONTAINER_OF(request, struct batch, request);
    batch->finished = true;
    batch->flow->finished_batches++;
}

void batch_submit(struct batch *batch, struct spill_flow *flow, enum disk_action action) {
    for (const struct batch_part *part = batch->parts; part < batch->parts + batch->part_count;
         part++) {
        if (part_direct_bytes(part) == 0)
            continue;
        bounce_until(batch, part->at_bytes);
        add_vector(batch, part_memory(part), part_direct_bytes(part));
    }
    bounce_until(batch, align_up(batch->end_bytes, DISK_PAGE_BYTES));
    batch->request.action = action;
    batch->request.done = mark_finished;
    flow->requests++;
    spill_submit(batch->spill, &batch->request);
}

static void report(struct spill_job *job) {
    job->ended = !job->queued && job->parts == 0;
    job->advanced(job);
}

void job_dequeue(struct spill_flow *flow, struct spill_job *job) {
    TAILQ_REMOVE(&flow->jobs, job, link);
    job->queued = false;
    if (job->parts == 0)
        report(job);
}

void batch_end(struct batch *batch, struct spill_flow *flow) {
    int status = batch->request.status;
    flow->finished_batches -= batch->finished;
    flow->bytes += status == 0 ? batch->request.size_bytes : 0;
    flow->failures += status < 0;
    for (const struct batch_part *part = batch->parts; part < batch->parts + batch->part_count;
         part++) {
        struct spill_job *job = part->job;
        job->status = job->status ?: status;
        if (job->status == 0)
            job->ready_bytes = part->start_bytes + part->size_bytes;
        job->parts--;
        report(job);
    }
    TAILQ_REMOVE(&flow->batches, batch, link);
    /* At the head, so that few bounce buffers are ever touched. */
    TAILQ_INSERT_HEAD(&flow->spare, batch, link);
}
