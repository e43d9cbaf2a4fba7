/* The inside of the transport: all that it knows of a peer, and of itself. */
#pragma once

#include "dataplane/net/answers.h"
#include "dataplane/net/arrivals.h"
#include "dataplane/net/flight.h"
#include "dataplane/net/handshake.h"
#include "dataplane/net/path.h"
#include "dataplane/net/pulls.h"
#include "dataplane/net/share.h"
#include "dataplane/net/spares.h"
#include "dataplane/net/transmit.h"
#include "shm/base/table.h"

/* Why there is no session. */
enum absence {
    ABSENCE_NEVER_MET,
    ABSENCE_SILENT,
    ABSENCE_STUCK, /* it answers pings, and takes nothing else */
    ABSENCE_RESTARTED,
    ABSENCE_MOVED,
    ABSENCE_STOPPED,
    ABSENCE_WE_WERE_SILENT,
    ABSENCE_WE_WERE_STUCK,
    ABSENCE_WE_STOP,
};

struct connection {
    struct net_peer peer;
    struct net *net;
    TAILQ_ENTRY(connection) link;
    int64_t alarm_ns;
    bool scheduled;
    bool located;
    bool began; /* the owner has heard of a session's beginning, and not of its end */
    enum absence absence;
    int64_t connecting_ns; /* since when, or NEVER until the next turn tells the time */
    int64_t rates_ns;      /* when they were last worked out, from these two: */
    uint64_t rated_received_bytes;
    uint64_t rated_sent_bytes;
    struct flight flight;
    struct pulls pulls;
    struct answers answers;
    struct share share;
    struct path path;
    struct handshake handshake;
    struct arrivals arrivals;
};

struct net {
    struct link *link;
    int64_t now_ns;
    int64_t alarm_ns; /* no timer is due earlier */
    bool worked;      /* in this turn; keep-alives do not count, so that the poller sleeps on */
    bool unflushed;
    const char *landing; /* where the last payload ended, if more follows. Only a hint */
    TAILQ_HEAD(, connection) scheduled; /* that may have something to send */
    struct table sessions;              /* connections with keys, by local id */
    struct sharing sharing;
    uint32_t mtu;
    struct spares parcels;
    struct spares answers;
    struct net_owner owner;
    int64_t timeout_ns;
    int64_t keep_alive_ns;
    struct connection **connections;
    uint32_t connection_count;
    char name[NET_NAME_BYTES + 1];
    struct secrets secrets;
};

static inline struct connection *connection_of(const struct net_peer *peer) {
    return CONTAINER_OF(peer, struct connection, peer);
}

/* Has connection_tend() called by then. */
static inline void connection_wake_by(struct connection *connection, int64_t time_ns) {
    connection->alarm_ns = MIN(connection->alarm_ns, time_ns);
    connection->net->alarm_ns = MIN(connection->net->alarm_ns, connection->alarm_ns);
}

static inline void connection_schedule(struct connection *connection) {
    if (!connection->scheduled)
        TAILQ_INSERT_TAIL(&connection->net->scheduled, connection, link);
    connection->scheduled = true;
}

struct connection *connection_find(const struct net *net, struct text name);
struct connection *connection_at_address(const struct net *net, struct endpoint address);

/* Finds or adds it. NULL when out of memory. */
struct connection *connection_named(struct net *net, struct text name);

void connection_begin(struct connection *connection);

/* Ends the session if there is one, fails the pulls, and tells the owner. */
void connection_end(struct connection *connection, enum net_peer_state state, enum absence absence);

/* We were not running for so long, which is not the peer's fault. */
void connection_excuse(struct connection *connection, int64_t stall_ns);

/* Does what is due. Gives when to call again. */
int64_t connection_tend(struct connection *connection);

/* Appends why the last session ended, or why none begins. */
void explain_absence(const struct connection *connection, struct error *error);
