/* A simulated drive behind the disk seam. A request takes effect only when it is reaped, so memory
 * or space that is used again too early shows. The daemon's own code still makes the calls. */
#include <sys/eventfd.h>

#include "dataplane/spill/disk_steps.h"
#include "dataplane/spill/spill.h"
#include "shm/base/clock.h"
#include "tests/faults/daemon/plan.h"
#include "tests/faults/daemon/wrap.h"

static struct disk_request *waiting[DISK_MAX_REQUESTS]; /* the oldest first */
static uint64_t waiting_count;

WRAP(void, disk_submit, struct disk *disk, struct disk_request *request) {
    if (!plan->simulated) {
        __real_disk_submit(disk, request);
        return;
    }
    if (waiting_count == DISK_MAX_REQUESTS)
        __builtin_trap();
    request->done_bytes = 0;
    waiting[waiting_count++] = request;
    eventfd_write(disk_event_fd(disk), 1);
}

static bool keeps_order(const struct disk_request *request) {
    return request->action == DISK_SAVE || request->action == DISK_REMOVE;
}

static struct disk_request *take_any(void) {
    uint64_t chosen = plan_random(waiting_count);
    for (uint64_t older = 0; older < chosen; older++)
        if (keeps_order(waiting[older]) && keeps_order(waiting[chosen]))
            chosen = older;
    struct disk_request *request = waiting[chosen];
    for (waiting_count--; chosen < waiting_count; chosen++)
        waiting[chosen] = waiting[chosen + 1];
    return request;
}

static struct disk_request *simulate(struct disk *disk) {
    if (waiting_count == 0)
        return NULL;
    if (plan_random(4) > 0) {
        eventfd_write(disk_event_fd(disk), 1);
        return NULL;
    }
    struct disk_request *request = take_any();
    disk_perform(request);
    return request;
}

WRAP(struct disk_request *, disk_reap, struct disk *disk) {
    struct disk_request *request = plan->simulated ? simulate(disk) : __real_disk_reap(disk);
    if (request)
        plan_step("disk_reap");
    return request;
}

/* Free space is punched out at once, and not after a lull that no test waits for. */
WRAP(bool, spill_turn, struct spill *spill, int64_t now_ns, int64_t checksum_bytes) {
    if (plan->simulated && spill->punch_from_ns != NEVER)
        spill->punch_from_ns = now_ns;
    return __real_spill_turn(spill, now_ns, checksum_bytes);
}
