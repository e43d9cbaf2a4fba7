#include "dataplane/ops/attach.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "shm/channel/control.h"

#define ACCEPTS_PER_POLL 16
#define MESSAGES_PER_POLL 4
#define HELLO_TIMEOUT_NS (60 * NS_PER_S)

static const char no_descriptors[] =
    "tarenad has no file descriptors left; raise its limit (ulimit -n)";

static int welcome(struct session *session, const struct control_message *hello) {
    struct server *server = session->server;
    if (hello->version != PROTOCOL_VERSION)
        return error_set(&server->error, EPROTO,
                         "this libtarena speaks protocol %u, and tarenad " TARENA_RELEASE
                         " speaks %d; upgrade the daemon",
                         hello->version, PROTOCOL_VERSION);
    int fds[CONTROL_MAX_FDS] = {server->poller.status_fd, -1, -1};
    int count = session->peer.may_write ? 3 : 2;
    int status = 0;
    for (int i = 1; i < count && status == 0; i++) {
        fds[i] = backing_share(&server->store->backing, session->id, i == 2, &server->error);
        status = MIN(fds[i], 0);
    }
    struct control_message message = {.type = CONTROL_WELCOME,
                                      .client_id = session->id,
                                      .arena_bytes = server->store->backing.size_bytes,
                                      .page_bytes = server->store->backing.page_bytes};
    if (status == 0 && control_send(session->socket.fd, &message, fds, count) < 0)
        status = error_from_errno(&server->error, "tarenad cannot pass its arena");
    close_fds(fds + 1, count - 1);
    return status;
}

static int open_rings(struct session *session) {
    struct server *server = session->server;
    if (session->channel_count == MAX_CHANNELS)
        return error_set(&server->error, E2BIG,
                         "a client can have at most %d queues and calls in progress", MAX_CHANNELS);
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return error_out_of_memory(&server->error);
    int fds[2];
    int status = lane_open(&channel->lane, &server->poller, fds, &server->error);
    if (status < 0) {
        free(channel);
        return status;
    }
    channel->session = session;
    TAILQ_INIT(&channel->ops);
    LIST_INSERT_HEAD(&session->channels, channel, link);
    session->channel_count++;
    struct control_message message = {.type = CONTROL_RINGS};
    if (control_send(session->socket.fd, &message, fds, 2) < 0)
        status = error_from_errno(&server->error, "tarenad cannot pass a ring pair");
    /* If they were not passed, this hangs up the doorbell, which closes the channel. */
    close_fds(fds, 2);
    return status;
}

static void answer(struct session *session, const struct control_message *message) {
    int status = 0;
    if (session->state == SESSION_GREETING && message->type == CONTROL_HELLO) {
        status = welcome(session, message);
        if (status == 0)
            session->state = SESSION_ATTACHED;
    } else if (session->state == SESSION_ATTACHED && message->type == CONTROL_OPEN_RINGS) {
        status = open_rings(session);
    } else if (message->type == CONTROL_DETACH) {
        session->said_goodbye = true;
    } else {
        session_drop(session, "it sent a message out of turn on the socket");
    }
    if (status == -EMFILE || status == -ENFILE)
        control_refuse(session->socket.fd, -EUSERS, no_descriptors);
    else if (status < 0)
        control_refuse(session->socket.fd, status, session->server->error.message);
    if (session->state == SESSION_GREETING)
        session_end(session, NULL);
}

static void socket_readable(struct watch *watch) {
    struct session *session = CONTAINER_OF(watch, struct session, socket);
    for (int i = 0; i < MESSAGES_PER_POLL && session->state < SESSION_ENDING; i++) {
        struct control_message message;
        int status = control_receive(watch->fd, &message, NULL);
        if (status == -EAGAIN)
            return;
        if (status == -EPROTO)
            session_drop(session, "it sent garbage on the socket");
        else if (status < 0)
            session_end(session, NULL);
        else
            answer(session, &message);
    }
}

void attach_check_deadline(struct session *session) {
    int64_t deadline_ns = session->since_ns + HELLO_TIMEOUT_NS;
    if (session->server->poller.now_ns >= deadline_ns)
        session_drop(session, "it never said hello");
    else
        poller_wake_by(&session->server->poller, deadline_ns);
}

/* Pins from before a restart have only their owner's pid, until that attaches again. They are first
 * in the list. */
static void name_inherited(struct server *server, const struct peer *peer) {
    for (struct session *session = TAILQ_FIRST(&server->sessions); session && session->inherited;
         session = TAILQ_NEXT(session, link))
        if (peer->pid != 0 && session->peer.pid == peer->pid && session->peer.uid == peer->uid) {
            session->peer = *peer;
            session->owner_is_known = true;
        }
}

static int admit(struct server *server, int socket) {
    struct peer peer;
    int status = peer_identify(socket, &server->options.admission, &peer, &server->error);
    if (status < 0)
        return status;
    if (server->session_count >= server->options.max_clients ||
        server->last_client_id == UINT32_MAX)
        return error_set(&server->error, EUSERS,
                         "tarenad already has %u clients, which is its limit; raise --max-clients",
                         server->session_count);
    name_inherited(server, &peer);
    struct session *session = malloc(sizeof *session);
    if (!session)
        return error_out_of_memory(&server->error);
    *session = (struct session){.server = server,
                                .id = ++server->last_client_id,
                                .peer = peer,
                                .socket = {socket, socket_readable},
                                .since_ns = server->poller.now_ns};
    status = poller_watch(&server->poller, &session->socket, &server->error);
    if (status < 0) {
        free(session);
        return status;
    }
    pin_table_note_client(&server->store->pins, session->id);
    TAILQ_INSERT_TAIL(&server->sessions, session, link);
    server->session_count++;
    attach_check_deadline(session);
    socket_readable(&session->socket);
    return 0;
}

static void turn_away_without_descriptors(struct server *server) {
    close_fds(&server->spare_fd, 1);
    int socket = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        control_refuse(socket, -EUSERS, no_descriptors);
    close_fds(&socket, 1);
    server->spare_fd = open("/", O_PATH | O_CLOEXEC);
}

/* At the limit, a connection waits for one more poll, since a client may have left just before it
 * came. Only the first of a poll is known to be there. */
static bool defer_at_limit(struct server *server, bool first) {
    bool full = server->session_count >= server->options.max_clients;
    if (full && (!first || server->sessions_need_tending))
        return true;
    server->refusal_deferred = full && !server->refusal_deferred;
    return server->refusal_deferred;
}

void attach_accept(struct watch *listener) {
    struct server *server = CONTAINER_OF(listener, struct server, listener);
    for (int i = 0; i < ACCEPTS_PER_POLL && !defer_at_limit(server, i == 0); i++) {
        int socket = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            if (errno == EMFILE || errno == ENFILE)
                turn_away_without_descriptors(server);
            return;
        }
        int status = admit(server, socket);
        if (status < 0) {
            control_refuse(socket, status, server->error.message);
            close(socket);
        }
    }
}
