#include "dataplane/ops/room.h"

#include <inttypes.h>

#include "shm/base/size.h"

#define CULPRITS_NAMED 3

struct culprit {
    const struct session *session;
    uint64_t pinned_bytes;
    uint64_t held_bytes;
};

static bool past_keep(const struct version *version) {
    if (!version->set)
        return true;
    uint32_t newer = 0;
    while ((version = TAILQ_NEXT(version, link)))
        if (++newer >= version->set->keep)
            return true;
    return false;
}

/* Of versions that would be gone without a hold. The largest stands for all. */
static uint64_t held_bytes(const struct session *session) {
    uint64_t largest = 0;
    for (size_t place = 0; place < handles_places(&session->handles); place++) {
        const struct handle *handle = handles_at(&session->handles, place);
        const struct version *version = handle->object;
        if (handle->kind == HANDLE_HOLD && version->size_bytes > largest && past_keep(version))
            largest = version->size_bytes;
    }
    return largest;
}

static void find_culprits(struct server *server, struct culprit *worst) {
    const struct session *session;
    TAILQ_FOREACH (session, &server->sessions, link) {
        struct culprit next = {session, session_pinned_bytes(session), held_bytes(session)};
        for (int place = 0; place < CULPRITS_NAMED; place++) {
            struct culprit here = worst[place];
            if (next.pinned_bytes + next.held_bytes > here.pinned_bytes + here.held_bytes) {
                worst[place] = next;
                next = here;
            }
        }
    }
}

static void blame(struct error *error, uint64_t bytes, const char *how,
                  const struct session *session) {
    if (bytes > 0)
        error_append(error, ", %s %s by pid %d (%s%s)", size_format(bytes).text, how,
                     session->peer.pid, session->peer.command,
                     session->state == SESSION_LOST ? "; gone, but a child of it lives" : "");
}

int room_refuse(struct op *op, uint64_t size_bytes) {
    struct server *server = op->server;
    struct error *error = op_error(op);
    const struct allocator *allocator = &server->arena.allocator;
    error_format(error, "arena full: %s needed, %s free of %s", size_format(size_bytes).text,
                 size_format(allocator->free_bytes).text,
                 size_format(server->arena.size_bytes).text);
    if (size_bytes > server->arena.size_bytes) {
        error_append(error, "; raise --arena");
        return -ENOSPC;
    }
    if (size_bytes <= allocator->free_bytes)
        error_append(error, " but at most %s in one piece",
                     size_format(allocator_largest(allocator)).text);
    struct culprit worst[CULPRITS_NAMED] = {0};
    find_culprits(server, worst);
    for (int place = 0; place < CULPRITS_NAMED && worst[place].session; place++) {
        blame(error, worst[place].pinned_bytes, "pinned", worst[place].session);
        blame(error, worst[place].held_bytes, "of an old version held", worst[place].session);
    }
    error_append(error,
                 ", with %" PRIu64 " versions kept and %" PRIu64
                 " pending; %sdelete sets, lower `keep` or raise --arena",
                 server->catalog.versions, server->catalog.pending,
                 worst[0].session ? "release views, buffers and readers, " : "");
    return -ENOSPC;
}

int room_check(struct op *op, uint64_t size_bytes) {
    if (size_bytes <= op->server->arena.allocator.free_bytes)
        return 0;
    return op_settle(op) == OP_WAIT ? OP_WAIT : room_refuse(op, size_bytes);
}

int room_measure(struct op *op, uint64_t size_bytes, uint64_t *room_bytes) {
    *room_bytes = MIN(allocator_largest(&op->server->arena.allocator), size_bytes);
    if (*room_bytes == size_bytes)
        return 0;
    return op_settle(op) == OP_WAIT ? OP_WAIT : room_check(op, size_bytes);
}

int room_take(struct op *op, uint64_t size_bytes, struct extent **extent) {
    int status = extent_create(&op->server->arena, size_bytes, extent);
    if (status == -ENOSPC)
        return op_settle(op) == OP_WAIT ? OP_WAIT : room_refuse(op, size_bytes);
    return status < 0 ? error_out_of_memory(op_error(op)) : 0;
}
