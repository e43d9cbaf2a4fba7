#include "dataplane/arena/numa.h"

#include <errno.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <stdio.h>

static int set_policy(int mode, const struct bitmask *nodes) {
    return (int)set_mempolicy(mode, nodes->maskp, nodes->size + 1);
}

static int use_node(int mode, int node) {
    struct bitmask *nodes = numa_allocate_nodemask();
    int status = set_policy(mode, numa_bitmask_setbit(nodes, (unsigned)node));
    int code = errno;
    numa_bitmask_free(nodes);
    errno = code;
    return status;
}

int numa_check(int choice, struct error *error) {
    if (choice == NUMA_NONE || choice == NUMA_AUTO)
        return 0;
    if (numa_available() < 0)
        return error_set(error, ENOSYS,
                         "NUMA policies are missing or blocked here; leave --numa out");
    if (choice != NUMA_INTERLEAVE && !numa_bitmask_isbitset(numa_all_nodes_ptr, (unsigned)choice))
        return error_set(error, EINVAL, "NUMA node %d has no memory for us; the last node is %d",
                         choice, numa_max_node());
    return 0;
}

int numa_placement_begin(struct numa_placement *placement, int choice, struct error *error) {
    char *description = placement->description;
    size_t room = sizeof placement->description;
    snprintf(description, room, "none");
    if (choice == NUMA_NONE)
        return 0;
    int status = numa_check(choice, error);
    if (status < 0 || numa_available() < 0)
        return status;
    if (choice == NUMA_INTERLEAVE) {
        snprintf(description, room, "interleaved");
        return set_policy(MPOL_INTERLEAVE, numa_all_nodes_ptr) == 0
                   ? 0
                   : error_from_errno(error, "cannot interleave the arena over NUMA nodes");
    }
    if (choice == NUMA_AUTO) {
        unsigned node = 0;
        if (getcpu(NULL, &node) == 0 && use_node(MPOL_PREFERRED, (int)node) == 0)
            snprintf(description, room, "node %u preferred", node);
        return 0;
    }
    snprintf(description, room, "node %d", choice);
    return use_node(MPOL_BIND, choice) == 0
               ? 0
               : error_from_errno(error, "cannot bind the arena to NUMA node %d", choice);
}

void numa_placement_end(void) {
    set_mempolicy(MPOL_DEFAULT, NULL, 0);
}
