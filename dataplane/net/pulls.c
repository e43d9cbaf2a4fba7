#include "dataplane/net/connection.h"

#define NO_SLOT UINT32_MAX
#define FIRST_SLOTS 16
#define MOST_GAPS 1024

static_assert(NET_MOST_OPEN_PULLS == WIRE_SLOTS, "each open pull has a slot");

/* What lies in a net_pull's `transport`. */
struct pull {
    TAILQ_ENTRY(pull) link;
    struct pull_list *list; /* that it is in, or NULL while it has a slot */
    uint32_t slot;
    int status; /* of a failing one */
    uint64_t missing_bytes;
    struct gaps gaps;
    struct gap first_gaps[7];
};

static_assert(sizeof(struct pull) <= sizeof((struct net_pull *)0)->transport, "it has to fit");

static struct net_pull *outer(const struct pull *pull) {
    return CONTAINER_OF(pull, struct net_pull, transport);
}

void pulls_init(struct pulls *pulls) {
    *pulls = (struct pulls){.first_free = NO_SLOT, .first_cancelled = NO_SLOT};
    TAILQ_INIT(&pulls->waiting);
    TAILQ_INIT(&pulls->failing);
}

static void set_missing(struct connection *connection, struct pull *pull, uint64_t missing_bytes) {
    share_set_debt(connection,
                   connection->peer.pulling_bytes + missing_bytes - pull->missing_bytes);
    pull->missing_bytes = missing_bytes;
}

static void move_to(struct pull *pull, struct pull_list *list) {
    if (pull->list)
        TAILQ_REMOVE(pull->list, pull, link);
    pull->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, pull, link);
}

static void doom(struct connection *connection, struct pull *pull, int status) {
    pull->status = status;
    move_to(pull, &connection->pulls.failing);
    connection_wake_by(connection, connection->net->now_ns);
}

void net_pull(struct net_pull *pull) {
    struct connection *connection = connection_of(pull->peer);
    struct pull *inner = (struct pull *)pull->transport;
    inner->list = NULL;
    inner->missing_bytes = 0;
    inner->gaps =
        (struct gaps){.list = inner->first_gaps, .capacity = ARRAY_COUNT(inner->first_gaps)};
    if (pull->request.size > NET_REQUEST_BYTES || pull->size_bytes > NET_MOST_PULL_BYTES) {
        doom(connection, inner, -EMSGSIZE);
    } else if (pull->peer->state == PEER_DOWN) {
        doom(connection, inner, -EHOSTUNREACH);
    } else {
        set_missing(connection, inner, pull->size_bytes);
        move_to(inner, &connection->pulls.waiting);
        connection_schedule(connection);
    }
}

static void vacate(struct pulls *pulls, uint32_t slot, uint32_t *chain) {
    pulls->slots[slot].pull = NULL;
    pulls->slots[slot].next = *chain;
    *chain = slot;
}

static void release(struct connection *connection, struct pull *pull, uint32_t *slot_chain) {
    if (!pull->list)
        vacate(&connection->pulls, pull->slot, slot_chain);
    move_to(pull, NULL);
    set_missing(connection, pull, 0);
    if (pull->gaps.list != pull->first_gaps)
        free(pull->gaps.list);
}

static void finish(struct connection *connection, struct pull *pull, int status, struct text why) {
    release(connection, pull, &connection->pulls.first_free);
    connection->net->worked = true;
    outer(pull)->done(outer(pull), status, why);
}

void net_cancel(struct net_pull *pull) {
    struct connection *connection = connection_of(pull->peer);
    release(connection, (struct pull *)pull->transport, &connection->pulls.first_cancelled);
    connection_schedule(connection);
}

static bool add_slots(struct pulls *pulls) {
    uint32_t count = MAX(2 * pulls->slot_count, FIRST_SLOTS);
    struct pull_slot *slots = realloc(pulls->slots, count * sizeof *slots);
    if (!slots)
        return false;
    pulls->slots = slots;
    for (uint32_t slot = count; slot-- > pulls->slot_count;) {
        slots[slot].id = slot;
        vacate(pulls, slot, &pulls->first_free);
    }
    pulls->slot_count = count;
    return true;
}

static bool can_request(const struct pulls *pulls) {
    return !TAILQ_EMPTY(&pulls->waiting) &&
           (pulls->first_free != NO_SLOT || pulls->slot_count < WIRE_SLOTS);
}

bool pulls_want_to_send(const struct pulls *pulls) {
    return can_request(pulls) || pulls->first_cancelled != NO_SLOT;
}

static void pack_cancels(struct connection *connection, struct packet *packet) {
    struct pulls *pulls = &connection->pulls;
    struct parcel *parcel;
    while (pulls->first_cancelled != NO_SLOT && packet_room_behind_frame(packet) >= 0 &&
           (parcel = flight_new_parcel(connection))) {
        const struct pull_slot *slot = &pulls->slots[pulls->first_cancelled];
        pulls->first_cancelled = slot->next;
        parcel->frame = (struct wire_frame){.type = FRAME_CANCEL, .pull = slot->id};
        packet_carry(packet, parcel);
    }
}

void pulls_pack(struct connection *connection, struct packet *packet) {
    struct pulls *pulls = &connection->pulls;
    pack_cancels(connection, packet);
    while (can_request(pulls)) {
        struct pull *pull = TAILQ_FIRST(&pulls->waiting);
        const struct net_pull *wanted = outer(pull);
        if ((int64_t)wanted->request.size > packet_room_behind_frame(packet))
            return;
        if (pulls->first_free == NO_SLOT && !add_slots(pulls)) {
            doom(connection, pull, -ENOMEM);
            continue;
        }
        struct parcel *parcel = flight_new_parcel(connection);
        if (!parcel)
            return;
        move_to(pull, NULL);
        pull->slot = pulls->first_free;
        struct pull_slot *slot = &pulls->slots[pull->slot];
        pulls->first_free = slot->next;
        slot->pull = pull;
        slot->id += WIRE_SLOTS;
        parcel->frame = (struct wire_frame){.type = FRAME_REQUEST,
                                            .size_bytes = (uint16_t)wanted->request.size,
                                            .pull = slot->id,
                                            .value = (uint32_t)wanted->size_bytes};
        parcel->text = wanted->request.data;
        packet_carry(packet, parcel);
    }
}

static struct pull *find(const struct pulls *pulls, uint32_t id) {
    uint32_t slot = slot_of(id);
    return slot < pulls->slot_count && pulls->slots[slot].id == id ? pulls->slots[slot].pull : NULL;
}

bool pulls_need(const struct connection *connection, const struct wire_frame *frame) {
    return frame->type == FRAME_CANCEL || find(&connection->pulls, frame->pull);
}

void pulls_delivered(struct connection *connection, const struct wire_frame *frame) {
    if (frame->type == FRAME_CANCEL)
        vacate(&connection->pulls, slot_of(frame->pull), &connection->pulls.first_free);
}

static bool allow_more_gaps(struct pull *pull) {
    struct gaps *gaps = &pull->gaps;
    struct gap *list =
        gaps->capacity < MOST_GAPS ? malloc(sizeof *list * 2 * gaps->capacity) : NULL;
    if (!list)
        return false;
    memcpy(list, gaps->list, gaps->count * sizeof *list);
    if (gaps->list != pull->first_gaps)
        free(gaps->list);
    gaps->list = list;
    gaps->capacity *= 2;
    return true;
}

enum reception pulls_take(struct connection *connection, const struct wire_frame *frame,
                          const char *body) {
    struct pull *pull = find(&connection->pulls, frame->pull);
    if (!pull)
        return FRAME_TAKEN;
    if (unlikely(frame->type == FRAME_REFUSAL)) {
        if (frame->value == 0 || frame->value > WIRE_MOST_ERRNO ||
            frame->size_bytes > NET_REFUSAL_BYTES)
            return FRAME_MALFORMED;
        finish(connection, pull, -(int)frame->value, (struct text){body, frame->size_bytes});
        return FRAME_TAKEN;
    }

    uint64_t end = (uint64_t)frame->value + frame->size_bytes;
    if (end > outer(pull)->size_bytes)
        return FRAME_MALFORMED;
    int64_t new_bytes;
    while ((new_bytes = gaps_fill(&pull->gaps, frame->value, end)) == GAPS_FULL)
        if (!allow_more_gaps(pull))
            return FRAME_NO_MEMORY;
    if (likely(new_bytes > 0))
        memcpy(outer(pull)->destination + frame->value, body, frame->size_bytes);
    connection->peer.received_bytes += (uint64_t)new_bytes;
    set_missing(connection, pull, pull->missing_bytes - (uint64_t)new_bytes);
    connection->net->landing = pull->missing_bytes > 0 ? outer(pull)->destination + end : NULL;
    if (pull->missing_bytes == 0)
        finish(connection, pull, 0, text_of(""));
    return FRAME_TAKEN;
}

void pulls_doom_waiting(struct connection *connection) {
    struct pulls *pulls = &connection->pulls;
    while (!TAILQ_EMPTY(&pulls->waiting))
        doom(connection, TAILQ_FIRST(&pulls->waiting), -EHOSTUNREACH);
}

void pulls_doom_requested(struct connection *connection) {
    struct pulls *pulls = &connection->pulls;
    for (uint32_t slot = 0; slot < pulls->slot_count; slot++)
        if (pulls->slots[slot].pull)
            doom(connection, pulls->slots[slot].pull, -EHOSTUNREACH);
    free(pulls->slots);
    pulls->slots = NULL;
    pulls->slot_count = 0;
    pulls->first_free = pulls->first_cancelled = NO_SLOT;
}

static void explain_failure(const struct pull *pull, struct error *why) {
    const struct net_pull *wanted = outer(pull);
    why->message[0] = '\0';
    if (pull->status == -EHOSTUNREACH)
        explain_absence(connection_of(wanted->peer), why);
    else if (pull->status == -ENOMEM)
        (void)error_out_of_memory(why);
    else
        error_format(why, "a request of %zu bytes for %lu is over the limits of %d and %lu",
                     wanted->request.size, wanted->size_bytes, NET_REQUEST_BYTES,
                     NET_MOST_PULL_BYTES);
}

void pulls_fail(struct connection *connection) {
    /* One that is tried again from its callback waits for the next turn. */
    struct pull_list batch = TAILQ_HEAD_INITIALIZER(batch);
    while (!TAILQ_EMPTY(&connection->pulls.failing))
        move_to(TAILQ_FIRST(&connection->pulls.failing), &batch);
    while (!TAILQ_EMPTY(&batch)) {
        struct pull *pull = TAILQ_FIRST(&batch);
        struct error why;
        explain_failure(pull, &why);
        finish(connection, pull, pull->status, text_of(why.message));
    }
}
