/* One client, from its connection until the last of its pins can go. */
#pragma once

#include "dataplane/ops/handles.h"
#include "dataplane/ops/loans.h"
#include "dataplane/ops/server.h"

/* A ring pair, and the requests that came through it. It outlives its lane while they, or its
 * loans, last. */
struct channel {
    struct lane lane;
    struct session *session;
    struct loans loans;
    struct op_list ops;
    uint32_t op_count;
    LIST_ENTRY(channel) link;
};

enum session_state {
    SESSION_GREETING, /* connected; its hello has yet to come */
    SESSION_ATTACHED, /* being served */
    SESSION_ENDING,   /* its socket is closed; its requests are winding down */
    SESSION_LOST,     /* only pins are left, while some process may still map the arena */
};

struct session {
    struct server *server;
    uint32_t id;
    enum session_state state;
    uint64_t requests;
    struct handles handles;
    struct peer peer;
    bool said_goodbye;
    bool inherited;      /* from an earlier daemon */
    bool owner_is_known; /* of an inherited one: its command and its role */
    bool left_mid_put;   /* the pin table has slots for windows that it never gave back */
    struct watch socket;
    LIST_HEAD(, channel) channels;
    uint32_t channel_count;
    uint64_t op_bytes;
    uint64_t filling_bytes; /* pinned by its puts in progress */
    int64_t since_ns;       /* when it connected, or was lost */
    TAILQ_ENTRY(session) link;
};

/* A place in the server's sessions that can be kept between steps: while it is in the server's
 * list of these, it moves on from a session that is freed. */
struct session_cursor {
    const struct session *session; /* NULL at the end */
    LIST_ENTRY(session_cursor) link;
};

/* Closes the socket, with a reason for the client if one is given. The rest happens in
 * sessions_tend(), so this is safe anywhere. */
void session_end(struct session *session, const char *reason);

/* Ends a client that broke the protocol, and logs it. */
void session_drop(struct session *session, const char *reason);

/* Makes sure that the next handle, or the next session_record_pin(), has room. */
int session_prepare_pin(struct session *session, struct error *error);

/* Notes for the next daemon that the client can reach the extent. Gives the slot. */
uint32_t session_record_pin(const struct session *session, const struct extent *extent);

void session_release(struct session *session, struct handle *handle);

/* Counts each extent once. */
uint64_t session_pinned_bytes(const struct session *session);

/* What all views, buffers and reservations pin. Any other pin ends by itself. */
uint64_t sessions_lasting_bytes(const struct server *server, uint32_t mark);

void channel_collect_loans(struct channel *channel);
void channel_cooled(struct lane *lane);
void channel_failed(struct lane *lane, int status);

/* Closes failed lanes, and takes ending sessions further. */
void sessions_tend(struct server *server);

/* Frees the lost sessions that nobody maps any more, and ends those that never said hello. */
void sessions_reap(struct server *server);

/* Takes back every pin that can go. */
void sessions_collect(struct server *server);

/* All have ended. */
void sessions_destroy(struct server *server);
