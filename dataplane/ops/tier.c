#include "dataplane/ops/tier.h"

#include <fcntl.h>
#include <stdlib.h>

#include "dataplane/ops/op.h"
#include "dataplane/poller/log.h"
#include "shm/base/clock.h"
#include "shm/base/size.h"

#define LONGEST_WINDOW_BYTES (32 * MIB)
#define LONGEST_FETCH_BYTES (2 * MIB)
#define MOST_LEAVING_BYTES (64 * MIB)
#define RETRY_AFTER_NS NS_PER_S
#define COLLECT_INTERVAL_NS (100 * NS_PER_US)
#define STARVE_INTERVAL_NS NS_PER_MS
#define STINT_BYTES (384 * KIB) /* shorter than a client spins before it sleeps */
#define STINT_INTERVAL_NS (100 * NS_PER_US)

static_assert(LONGEST_FETCH_BYTES / CHECKED_BLOCK_BYTES + 2 <= MAX_PICKED_BLOCKS, "a fetch's map");

struct write {
    struct spill_job job;
    struct server *server;
};

void tier_init(struct tier *tier) {
    TAILQ_INIT(&tier->awaiting_room);
    tier->event.fd = -1;
}

static void release_copy(struct arena *arena, const struct disk_copy *copy) {
    spill_release_copy(&CONTAINER_OF(arena, struct server, arena)->tier.spill, copy);
}

static void disk_woke_us(struct watch *watch) {
    disk_clear_event(CONTAINER_OF(watch, struct tier, event)->spill.disk);
}

static uint64_t reserve_bytes(const struct tier *tier) {
    return tier->fetch_bytes + 2 * CHECKED_BLOCK_BYTES;
}

/* An arena that was adopted full has room for it once something has been evicted. */
static void take_reserve(struct server *server) {
    extent_create(&server->arena, reserve_bytes(&server->tier), &server->tier.reserve);
}

/* After a restart it lies wherever there was room, and may split what is free by now. */
static void move_reserve_aside(struct server *server) {
    struct tier *tier = &server->tier;
    if (!tier->reserve || tier->reserve->pins > 0)
        return;
    extent_release(&server->arena, tier->reserve);
    tier->reserve = NULL;
    take_reserve(server);
}

int tier_open(struct server *server, struct error *error) {
    struct tier *tier = &server->tier;
    const struct server_options *options = &server->options;
    uint64_t arena_bytes = server->arena.size_bytes;
    tier->on = true;
    tier->window_bytes = MIN(arena_bytes / 8, LONGEST_WINDOW_BYTES);
    tier->fetch_bytes = MAX(MIN(arena_bytes / 32, LONGEST_FETCH_BYTES), LARGE_BLOCK_BYTES) /
                        CHECKED_BLOCK_BYTES * CHECKED_BLOCK_BYTES;
    uint64_t usable_bytes = arena_bytes - reserve_bytes(tier);
    tier->drain_below_bytes = usable_bytes / 100 * (100 - options->watermarks.high_percent);
    tier->drain_until_bytes = usable_bytes / 100 * (100 - options->watermarks.low_percent);
    int status = spill_open(&tier->spill, &server->store->spill, &server->arena,
                            options->spill_threads_only, options->core, error);
    if (status < 0)
        return status;
    tier->event =
        (struct watch){fcntl(disk_event_fd(tier->spill.disk), F_DUPFD_CLOEXEC, 0), disk_woke_us};
    status = poller_watch(&server->poller, &tier->event, error);
    if (status == 0) {
        server->arena.release_copy = release_copy;
        take_reserve(server);
    }
    return status;
}

void tier_stop(struct server *server) {
    if (server->tier.on)
        spill_drain(&server->tier.spill);
}

void tier_close(struct server *server) {
    struct tier *tier = &server->tier;
    if (tier->reserve)
        extent_release(&server->arena, tier->reserve);
    poller_unwatch(&server->poller, &tier->event);
    if (tier->on)
        spill_close(&tier->spill);
}

void tier_adopt(struct server *server, struct extent *extent) {
    if (extent->copy)
        spill_adopt_copy(&server->tier.spill, extent->copy);
    extent_allow_eviction(&server->arena, extent);
}

void tier_explain(const struct tier *tier, int status, struct error *error) {
    if (status == -EDQUOT)
        error_append(error,
                     "the spill files have no room for it, with %s of %s used; raise --spill-size",
                     size_format(spill_used_bytes(&tier->spill)).text,
                     size_format(spill_size_bytes(&tier->spill)).text);
    else if (status == -ENOSPC)
        error_append(error, "the disk of a spill folder is full; make room on it");
    else if (status == -ENOMEM)
        error_append(error, "tarenad is out of memory");
    else if (status == JOURNAL_REFUSED)
        error_append(error, "the journal cannot grow; make room in the state folder");
    else
        error_append(error, "writing to a spill folder failed: %s", strerror(-status));
}

static void note_failure(struct server *server, int status) {
    struct tier *tier = &server->tier;
    if (status != tier->write_status) {
        struct error reason = {""};
        tier_explain(tier, status, &reason);
        log_line(LOG_WARNING, "cannot spill: %s", reason.message);
    }
    tier->write_status = status;
    tier->retry_ns = server->poller.now_ns + RETRY_AFTER_NS;
}

/* The journal hears of it first, since the block may be filled again at once. */
static void evict_clean(struct server *server, struct extent *extent) {
    if (!journal_move(&server->store->journal, extent, NOT_RESIDENT, false)) {
        note_failure(server, JOURNAL_REFUSED);
        extent_enqueue(&server->arena, extent, QUEUE_PASSED_OVER);
        return;
    }
    server->tier.evicted_bytes += extent->size_bytes;
    extent_vacate(&server->arena, extent);
}

static void write_advanced(struct spill_job *job) {
    if (!job->ended)
        return;
    struct write *write = CONTAINER_OF(job, struct write, job);
    struct server *server = write->server;
    struct tier *tier = &server->tier;
    struct extent *extent = job->extent;
    int status = job->status;
    if (status == 0 && !journal_move(&server->store->journal, extent, extent->offset_bytes, true))
        status = JOURNAL_REFUSED;
    tier->writing_bytes -= extent->size_bytes;
    tier->leaving_bytes -= extent->leaving ? extent->size_bytes : 0;
    /* One that was used meanwhile stays. */
    bool unused = extent->leaving && extent->pins == 0 && extent->queue == QUEUE_NONE;
    extent->leaving = false;
    if (status == 0) {
        extent->copy->complete = true;
        tier->write_status = 0;
        if (unused)
            evict_clean(server, extent);
    } else {
        extent_discard_copy(&server->arena, extent);
        if (unused)
            extent_enqueue(&server->arena, extent, QUEUE_PASSED_OVER);
        if (status != -ECANCELED) {
            note_failure(server, status);
            server->keeper.write_status = status;
        }
    }
    extent_release(&server->arena, extent);
    free(write);
}

int tier_write(struct server *server, struct extent *extent) {
    struct tier *tier = &server->tier;
    if (extent->size_bytes > spill_free_bytes(&tier->spill))
        return -EDQUOT;
    struct write *write = malloc(sizeof *write);
    extent->copy = write ? disk_copy_create(extent->size_bytes) : NULL;
    if (!extent->copy) {
        free(write);
        return -ENOMEM;
    }
    *write = (struct write){{.extent = extent,
                             .memory = server->arena.base + extent->offset_bytes,
                             .end_bytes = extent->size_bytes,
                             .advanced = write_advanced},
                            server};
    extent_retain(extent);
    tier->writing_bytes += extent->size_bytes;
    spill_write(&tier->spill, &write->job);
    return 0;
}

static bool can_leave(const struct server *server, const struct extent *extent) {
    const struct tier *tier = &server->tier;
    if (extent_is_on_disk(extent) && tier->write_status != JOURNAL_REFUSED)
        return true;
    return server->poller.now_ns >= tier->retry_ns &&
           (extent->copy || extent->size_bytes <= spill_free_bytes(&tier->spill));
}

static void evict(struct server *server, struct extent *extent) {
    struct arena *arena = &server->arena;
    /* A pinned one queues again when it is let go. */
    extent_enqueue(arena, extent, QUEUE_NONE);
    if (extent->pins > 0 || extent->leaving || !extent_is_resident(extent))
        return;
    if (!can_leave(server, extent)) {
        extent_enqueue(arena, extent, QUEUE_PASSED_OVER);
    } else if (extent_is_on_disk(extent)) {
        evict_clean(server, extent);
    } else if (extent->copy || tier_write(server, extent) == 0) {
        extent->leaving = true;
        server->tier.leaving_bytes += extent->size_bytes;
    } else {
        note_failure(server, -ENOMEM);
        extent_enqueue(arena, extent, QUEUE_PASSED_OVER);
    }
}

static struct extent *next_victim(struct server *server) {
    struct extent *passed_over = TAILQ_FIRST(&server->arena.queues[QUEUE_PASSED_OVER]);
    if (passed_over && can_leave(server, passed_over))
        return passed_over;
    struct extent *extent = catalog_next_superseded(&server->catalog)
                                ?: TAILQ_FIRST(&server->arena.queues[QUEUE_BY_USE]);
    if (extent || !passed_over || server->tier.second_looks == 0)
        return extent;
    /* It goes to the back, as the disk may have room for smaller ones behind it. */
    server->tier.second_looks--;
    return passed_over;
}

static bool needs_eviction(struct server *server) {
    struct tier *tier = &server->tier;
    const struct allocator *allocator = &server->arena.allocator;
    uint64_t soon_free_bytes = allocator->free_bytes + tier->leaving_bytes;
    tier->draining =
        soon_free_bytes < (tier->draining ? tier->drain_until_bytes : tier->drain_below_bytes);
    if (tier->leaving_bytes >= MOST_LEAVING_BYTES)
        return false;
    return tier->draining || (tier->leaving_bytes < tier->wanted_bytes &&
                              allocator_largest(allocator) < tier->wanted_bytes);
}

/* A request for more than the watermarks keep free would leave the disk idle while it is filled,
 * and another like it tends to follow. So the next victims are written meanwhile, but stay. */
static void write_ahead(struct server *server) {
    struct tier *tier = &server->tier;
    if (tier->wanted_bytes <= tier->drain_below_bytes || !TAILQ_EMPTY(&server->catalog.superseded))
        return;
    uint64_t ahead_bytes = 0;
    struct extent *extent = TAILQ_FIRST(&server->arena.queues[QUEUE_BY_USE]);
    for (int seen = 0; extent && seen < STEP_ITEMS && ahead_bytes < tier->wanted_bytes; seen++) {
        if (!extent->copy && extent->pins == 0 && can_leave(server, extent))
            tier_write(server, extent);
        ahead_bytes += extent->size_bytes;
        extent = TAILQ_NEXT(extent, queue_link);
    }
}

/* True if it found anything to look at. */
static bool evict_some(struct server *server) {
    int seen = 0;
    for (struct extent *extent;
         seen < STEP_ITEMS && needs_eviction(server) && (extent = next_victim(server)); seen++)
        evict(server, extent);
    if (seen > 0 && seen < STEP_ITEMS)
        write_ahead(server);
    return seen > 0;
}

int tier_await_room(struct op *op, uint64_t size_bytes) {
    struct tier *tier = &op->server->tier;
    /* Each request finds out for itself whether the disk has recovered. */
    if (op->starved_since_ns == 0 && !spill_is_writing(&tier->spill)) {
        tier->retry_ns = 0;
        uint64_t free_bytes = spill_free_bytes(&tier->spill);
        if (free_bytes != tier->disk_free_bytes)
            tier->second_looks = op->server->arena.extents;
        tier->disk_free_bytes = free_bytes;
    }
    op->wanted_bytes = size_bytes;
    op->starved = false;
    /* By then it would have had its room, had smaller requests not kept taking it. */
    op->overdue_bytes = op->overdue_bytes ?: tier->evicted_bytes + op->server->arena.size_bytes;
    tier->wanted_bytes = MAX(tier->wanted_bytes, size_bytes);
    tier->offered_bytes = UINT64_MAX;
    return op_wait_in(op, &tier->awaiting_room);
}

void tier_favour(struct server *server, struct op *op) {
    server->tier.favoured = op;
    server->tier.offered_bytes = UINT64_MAX;
    server->arena.closed = op;
}

/* Wakes those that fit, in their order. True if there were any. */
static bool offer_room(struct server *server) {
    struct tier *tier = &server->tier;
    uint64_t free_bytes = server->arena.allocator.free_bytes;
    if (free_bytes == tier->offered_bytes)
        return false;
    uint64_t offered_bytes = tier->offered_bytes = free_bytes;
    tier->wanted_bytes = 0;
    uint64_t largest_bytes = allocator_largest(&server->arena.allocator);
    for (struct op *op = TAILQ_FIRST(&tier->awaiting_room), *next; op; op = next) {
        next = TAILQ_NEXT(op, list_link);
        if (tier->favoured && op != tier->favoured)
            continue;
        if (op->wanted_bytes > MIN(largest_bytes, free_bytes)) {
            if (!tier->favoured && free_bytes == offered_bytes &&
                tier->evicted_bytes > op->overdue_bytes)
                tier_favour(server, op);
            tier->wanted_bytes = MAX(tier->wanted_bytes, op->wanted_bytes);
            continue;
        }
        free_bytes -= op->wanted_bytes;
        op->starved_since_ns = 0;
        op_wake(op);
    }
    return free_bytes != offered_bytes;
}

bool tier_has_more_to_free(const struct server *server) {
    return spill_is_writing(&server->tier.spill) || keeper_is_freeing(&server->keeper) ||
           !TAILQ_EMPTY(&server->arena.queues[QUEUE_BY_USE]);
}

static bool starve_waiters(struct server *server) {
    struct tier *tier = &server->tier;
    int64_t now_ns = server->poller.now_ns;
    if (spill_is_writing(&tier->spill) || keeper_is_freeing(&server->keeper) ||
        now_ns < tier->starve_ns ||
        (tier->favoured && tier->favoured->list != &tier->awaiting_room))
        return false;
    tier_favour(server, NULL);
    tier->starve_ns = now_ns + STARVE_INTERVAL_NS;
    move_reserve_aside(server);
    for (struct op *op; (op = TAILQ_FIRST(&tier->awaiting_room));) {
        op->starved = true;
        op->overdue_bytes = 0;
        op->starved_since_ns = op->starved_since_ns ?: now_ns;
        op_wake(op);
    }
    return true;
}

static bool serve_waiters(struct server *server) {
    struct tier *tier = &server->tier;
    int64_t now_ns = server->poller.now_ns;
    /* Nothing tells us when a client has finished with a loan. */
    if (now_ns >= tier->collect_ns) {
        tier->collect_ns = now_ns + COLLECT_INTERVAL_NS;
        sessions_collect(server);
    }
    poller_wake_by(&server->poller, now_ns + STARVE_INTERVAL_NS / 2);
    return offer_room(server) || evict_some(server) || starve_waiters(server);
}

/* Checksums give way to requests. Between requests they go a block at a time. In a stream of
 * requests that would delay every one, so there they wait, and then catch up in one stint. */
static int64_t checksum_allowance(struct server *server) {
    const struct poller *poller = &server->poller;
    bool only_requests = TAILQ_EMPTY(&server->runnable);
    bool in_stream = only_requests && poller->stream_passes > 0;
    if (in_stream && poller->now_ns - server->tier.checksum_ns < STINT_INTERVAL_NS)
        return 0;
    server->tier.checksum_ns = poller->now_ns;
    return in_stream ? STINT_BYTES : only_requests ? CHECKED_BLOCK_BYTES : 2 * STEP_COPY_BYTES;
}

bool tier_turn(struct server *server) {
    struct tier *tier = &server->tier;
    bool worked = keeper_turn(server);
    if (unlikely(!tier->reserve))
        take_reserve(server);
    /* What is about to be freed may be room enough. */
    if (catalog_needs_sweep(&server->catalog)) {
        worked = true;
    } else if (!TAILQ_EMPTY(&tier->awaiting_room)) {
        worked |= serve_waiters(server);
    } else {
        tier->wanted_bytes = 0;
        worked |= evict_some(server);
    }
    worked |= spill_turn(&tier->spill, server->poller.now_ns, checksum_allowance(server));
    poller_wake_by(&server->poller, spill_alarm_ns(&tier->spill));
    if (unlikely(tier->retry_ns > server->poller.now_ns))
        poller_wake_by(&server->poller, tier->retry_ns);
    return worked;
}
