/* Which NUMA nodes the arena's pages come from. */
#pragma once

#include "shm/base/error.h"

enum numa_choice {
    NUMA_AUTO = -1, /* the node of the calling core while it has room, and then any */
    NUMA_NONE = -2,
    NUMA_INTERLEAVE = -3,
};

struct numa_placement {
    char description[32];
};

/* Sets this thread's policy, since hugetlbfs's fallocate ignores a mapping's. `choice` is a node,
 * or one of enum numa_choice. */
int numa_placement_begin(struct numa_placement *placement, int choice, struct error *error);
void numa_placement_end(void);

/* Whether this machine has what was chosen. It changes nothing. */
int numa_check(int choice, struct error *error);
