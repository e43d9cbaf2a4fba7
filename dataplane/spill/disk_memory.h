/* Memory registered with a ring, which spares the kernel pinning pages for each transfer. */
#pragma once

#include <liburing.h>

#include "dataplane/spill/disk_threads.h"

enum registration {
    REGISTRATION_RUNNING, /* and holds the ring's lock, so a submission would block */
    REGISTRATION_DONE,
    REGISTRATION_FAILED, /* nothing is registered */
};

struct disk_memory {
    struct io_uring *ring;
    int event_fd;
    struct iovec *pieces;
    int piece_count;
    uint64_t size_bytes;
    pthread_t thread;
    bool has_thread;
    atomic_bool stopping;
    _Atomic(enum registration) state;
    struct error failure; /* once it has failed */
};

/* Registers much memory in the background, and signals `event_fd` when that is over. A refusal is
 * logged, and is no error. */
int disk_memory_register(struct disk_memory *memory, struct io_uring *ring, int event_fd,
                         const struct disk_options *options, struct error *error);

/* Harmless on one that is all zeros. */
void disk_memory_unregister(struct disk_memory *memory);

/* The index of the registered buffer that holds all of the vector, or -1. */
int disk_memory_find(const struct disk_memory *memory, struct iovec vector);
