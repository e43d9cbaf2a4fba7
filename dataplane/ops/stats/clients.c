#include "dataplane/ops/stats/clients.h"

#include <stdlib.h>

#include "dataplane/ops/origin.h"
#include "dataplane/ops/stats/emit.h"
#include "dataplane/ops/writer.h"

/* In handles that could be counted in the same time. */
#define STEP_COST 48
#define CLIENT_COST 8
#define HOLDING_COST 6

enum holding_kind {
    HOLDING_VIEW,
    HOLDING_HOLD,
    HOLDING_WRITE,
    HOLDING_RESERVATION,
    HOLDING_BUFFER,
    HOLDING_TRANSFER,
    HOLDING_INHERITED,
    HOLDING_KINDS,
};

static const char *const kind_names[] = {
    [HOLDING_VIEW] = "view",           [HOLDING_HOLD] = "hold",
    [HOLDING_WRITE] = "write",         [HOLDING_RESERVATION] = "reservation",
    [HOLDING_BUFFER] = "buffer",       [HOLDING_TRANSFER] = "transfer",
    [HOLDING_INHERITED] = "inherited",
};

/* All that a client has of one kind and one version. */
struct holding {
    STAILQ_ENTRY(holding) link;
    enum holding_kind kind;
    uint64_t version; /* or 0 */
    uint64_t count;
    uint64_t size_bytes;
    struct text set; /* empty if there is none */
};

/* No two numbers have the same hash, so that is all the key there is. */
static uint64_t hash_of(uint64_t number) {
    return __builtin_bswap64(number * UINT64_C(0x9e3779b97f4a7c15));
}

static struct text no_key(const void *value) {
    return (struct text){value, 0};
}

/* Counts one more. `key` tells it from others of its kind. NULL when out of memory. */
static struct holding *add_holding(struct client_walk *walk, enum holding_kind kind, uint64_t key,
                                   struct text set, uint64_t version) {
    uint64_t hash = hash_of(key * HOLDING_KINDS + kind);
    struct holding *holding = table_find(&walk->by_key, hash, no_key(walk), no_key);
    if (!holding) {
        holding = malloc(sizeof *holding + set.size);
        if (!holding || !table_insert(&walk->by_key, hash, holding)) {
            free(holding);
            return NULL;
        }
        *holding = (struct holding){
            .kind = kind, .version = version, .set = text_copy((char *)(holding + 1), set)};
        STAILQ_INSERT_TAIL(&walk->holdings, holding, link);
    }
    holding->count++;
    return holding;
}

static struct holding *add_nameless(struct client_walk *walk, enum holding_kind kind) {
    return add_holding(walk, kind, 0, text_of(""), 0);
}

/* An extent's bytes go to the first holding that pins it. False when out of memory. */
static bool add_extent(struct client_walk *walk, struct holding *holding, struct extent *extent) {
    if (!holding || !extent)
        return holding;
    uint64_t hash = hash_of((uintptr_t)extent);
    if (table_find(&walk->seen, hash, no_key(walk), no_key))
        return true;
    holding->size_bytes += extent->size_bytes;
    walk->pinned_bytes += extent->size_bytes;
    return extent->pins == 1 || table_insert(&walk->seen, hash, extent);
}

static bool add_version(struct holding *holding, const struct version *version) {
    if (holding && version)
        holding->size_bytes = version->size_bytes;
    return holding;
}

static bool add_handle(struct client_walk *walk, const struct session *session,
                       const struct handle *handle) {
    if (handle->kind == HANDLE_UNUSED)
        return true;
    if (handle->kind == HANDLE_HOLD) {
        const struct version *held = handle->object;
        return add_version(
            add_holding(walk, HOLDING_HOLD, held->number, held->set_name, held->number), held);
    }
    if (handle->kind == HANDLE_WRITER) {
        const struct draft *draft = ((const struct writer *)handle->object)->draft;
        return add_version(
            add_holding(walk, HOLDING_WRITE, (uintptr_t)draft, draft->set_name, draft->number),
            draft->version);
    }
    const struct origin *origin = handle->origin;
    enum holding_kind kind = handle->kind == HANDLE_BUFFER ? HOLDING_BUFFER
                             : session->inherited          ? HOLDING_INHERITED
                                                           : HOLDING_RESERVATION;
    struct holding *holding =
        origin ? add_holding(walk, HOLDING_VIEW, origin->version, origin->set, origin->version)
               : add_nameless(walk, kind);
    return add_extent(walk, holding, handle->object);
}

/* There are no more of these than the client's rings have in flight. */
static bool add_transfers(struct client_walk *walk, const struct session *session) {
    if (session->filling_bytes > 0) {
        struct holding *holding = add_nameless(walk, HOLDING_TRANSFER);
        if (!holding)
            return false;
        holding->size_bytes += session->filling_bytes;
        walk->pinned_bytes += session->filling_bytes;
    }
    const struct channel *channel;
    LIST_FOREACH (channel, &session->channels, link)
        for (size_t i = 0; i < loans_count(&channel->loans); i++)
            if (!add_extent(walk, add_nameless(walk, HOLDING_TRANSFER),
                            loans_at(&channel->loans, i)->extent))
                return false;
    return true;
}

static void emit_client(struct client_walk *walk, const struct session *session,
                        struct bytes *json) {
    const struct peer *peer = &session->peer;
    emit(json, walk->listed_any ? "," : "");
    emit_number(json, FIRST_KEY("id"), session->id);
    emit_number(json, KEY("pid"), (uint32_t)peer->pid);
    emit_number(json, KEY("uid"), peer->uid);
    emit_string(json, KEY("command"), text_of(peer->command));
    bool is_known = !session->inherited || session->owner_is_known;
    emit_string(json, KEY("role"),
                text_of(!is_known         ? "?"
                        : peer->may_write ? "writer"
                                          : "reader"));
    emit(json, session->inherited ? KEY("inherited") "true" : KEY("inherited") "false");
    emit(json, session->state < SESSION_ENDING ? KEY("attached") "true" : KEY("attached") "false");
    emit_number(json, KEY("age_ns"),
                (uint64_t)MAX(session->server->poller.now_ns - session->since_ns, 0));
    emit_number(json, KEY("requests"), session->requests);
    emit_number(json, KEY("rings"), session->channel_count);
    emit_number(json, KEY("handles"), session->handles.count);
    emit_number(json, KEY("pinned_bytes"), walk->pinned_bytes);
    emit(json, KEY("holdings") "[");
    walk->listed_any = walk->counted = true;
    walk->listed_holding = false;
}

static void emit_holding(struct client_walk *walk, struct bytes *json) {
    struct holding *holding = STAILQ_FIRST(&walk->holdings);
    emit(json, walk->listed_holding ? "," : "");
    emit_string(json, FIRST_KEY("kind"), text_of(kind_names[holding->kind]));
    if (holding->set.size > 0)
        emit_string(json, KEY("set"), holding->set);
    else
        emit(json, KEY("set") "null");
    if (holding->version > 0)
        emit_number(json, KEY("version"), holding->version);
    else
        emit(json, KEY("version") "null");
    emit_number(json, KEY("count"), holding->count);
    emit_number(json, KEY("size_bytes"), holding->size_bytes);
    emit(json, "}");
    walk->listed_holding = true;
    STAILQ_REMOVE_HEAD(&walk->holdings, link);
    free(holding);
}

static void forget_client(struct client_walk *walk) {
    for (struct holding *holding = STAILQ_FIRST(&walk->holdings), *next; holding; holding = next) {
        next = STAILQ_NEXT(holding, link);
        free(holding);
    }
    STAILQ_INIT(&walk->holdings);
    table_free(&walk->seen);
    table_free(&walk->by_key);
    walk->seen = walk->by_key = (struct table){0};
    walk->client_id = 0;
    walk->place = 0;
    walk->pinned_bytes = 0;
    walk->counted = false;
}

/* One piece of work, and its cost; 0 at the end, or -ENOMEM. */
static int advance(struct client_walk *walk, struct bytes *json) {
    if (walk->counted && !STAILQ_EMPTY(&walk->holdings)) {
        emit_holding(walk, json);
        return HOLDING_COST;
    }
    const struct session *session = walk->cursor.session;
    if (walk->counted)
        emit(json, "]}");
    if (walk->counted || !session || session->id != walk->client_id)
        forget_client(walk);
    if (!session)
        return 0;
    walk->client_id = session->id;
    if (walk->place < handles_places(&session->handles))
        return add_handle(walk, session, handles_at(&session->handles, walk->place++)) ? 1
                                                                                       : -ENOMEM;
    if (!add_transfers(walk, session))
        return -ENOMEM;
    emit_client(walk, session, json);
    walk->cursor.session = TAILQ_NEXT(session, link);
    return CLIENT_COST;
}

int client_walk_step(struct client_walk *walk, struct server *server, struct bytes *json) {
    if (!walk->begun) {
        walk->begun = true;
        walk->cursor.session = TAILQ_FIRST(&server->sessions);
        LIST_INSERT_HEAD(&server->session_cursors, &walk->cursor, link);
        STAILQ_INIT(&walk->holdings);
    }
    for (int spent = 0, cost; spent < STEP_COST; spent += cost)
        if ((cost = advance(walk, json)) <= 0)
            return cost;
    return OP_AGAIN;
}

void client_walk_end(struct client_walk *walk) {
    if (walk->begun)
        LIST_REMOVE(&walk->cursor, link);
    forget_client(walk);
}
