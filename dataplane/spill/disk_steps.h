/* What both engines know of a request: which system call comes next, and what its result means. */
#pragma once

#include "dataplane/spill/disk.h"

/* The part of a read or a write that one system call can take. */
struct disk_step {
    uint64_t offset_bytes;
    int vector_count;
    const struct iovec *vectors; /* if there are several */
    struct iovec only;           /* if there is one */
};

struct disk_step disk_next_step(const struct disk_request *request);

/* Takes a call's result, a count or a negative errno. Returns whether the request is over, and has
 * its status. */
bool disk_step_ended(struct disk_request *request, int64_t result);

/* Does all of any request, and blocks for as long as that takes. */
void disk_perform(struct disk_request *request);
