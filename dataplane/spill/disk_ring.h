/* The io_uring engine, for reads, writes, syncs and punches. One thread opens and uses it. */
#pragma once

#include "dataplane/spill/disk_memory.h"

struct disk_ring {
    struct io_uring uring;
    struct disk_memory memory; /* which the caller registers, before the first request */
    int event_fd;
    struct disk_request_list waiting;
    bool flush_owed; /* one could not be done or was not finished, or a request goes on */
};

/* Completions signal `event_fd`. An error says why io_uring is refused, and what to do. */
int disk_ring_open(struct disk_ring *ring, int event_fd, const cpu_set_t *worker_cores,
                   struct error *error);
void disk_ring_close(struct disk_ring *ring);

void disk_ring_submit(struct disk_ring *ring, struct disk_request *request);
void disk_ring_flush(struct disk_ring *ring);
struct disk_request *disk_ring_reap(struct disk_ring *ring);
