/* The daemon's figures, as JSON. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/ops/op.h"
#include "shm/base/name.h"

static void set_count(json_t *object, const char *key, uint64_t value) {
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *arena_json(const struct server *server) {
    const struct arena *arena = &server->arena;
    json_t *json = json_object();
    set_count(json, "size_bytes", arena->size_bytes);
    set_count(json, "used_bytes", arena->size_bytes - arena->allocator.free_bytes);
    set_count(json, "free_bytes", arena->allocator.free_bytes);
    set_count(json, "largest_free_bytes", allocator_largest(&arena->allocator));
    set_count(json, "pinned_bytes", arena->pinned_bytes);
    set_count(json, "page_bytes", server->backing->page_bytes);
    json_object_set_new(json, "backing",
                        json_string(server->backing->huge ? "hugetlbfs" : "tmpfs"));
    json_object_set_new(json, "numa", json_string(server->backing->numa.description));
    return json;
}

static json_t *catalog_json(const struct server *server) {
    const struct catalog *catalog = &server->catalog;
    json_t *json = json_object();
    set_count(json, "sets", catalog->by_name.count);
    set_count(json, "versions", catalog->versions);
    set_count(json, "pending", catalog->pending);
    set_count(json, "tensors", catalog->tensors);
    set_count(json, "shards", catalog->shards);
    set_count(json, "extents", server->arena.extents);
    return json;
}

static json_t *traffic_json(const struct traffic *traffic) {
    json_t *json = json_object();
    set_count(json, "requests", traffic->requests);
    set_count(json, "failed_requests", traffic->failed_requests);
    set_count(json, "get_bytes", traffic->get_bytes);
    set_count(json, "put_bytes", traffic->put_bytes);
    set_count(json, "view_bytes", traffic->view_bytes);
    set_count(json, "daemon_copied_bytes", traffic->daemon_copied_bytes);
    return json;
}

static json_t *poller_json(const struct server *server) {
    json_t *json = json_object();
    int core = server->options.core;
    json_object_set_new(json, "core", core >= 0 ? json_integer(core) : json_null());
    set_count(json, "workers", (uint64_t)server->copier->worker_count);
    set_count(json, "sleeps", server->poller.sleeps);
    return json;
}

static json_t *client_json(const struct session *session) {
    json_t *json = json_object();
    set_count(json, "id", session->id);
    set_count(json, "pid", (uint64_t)session->peer.pid);
    set_count(json, "uid", session->peer.uid);
    json_object_set_new(json, "command", json_string(session->peer.command));
    json_object_set_new(json, "role", json_string(session->peer.may_write ? "writer" : "reader"));
    json_object_set_new(json, "attached", json_boolean(session->state < SESSION_ENDING));
    set_count(json, "rings", session->channel_count);
    set_count(json, "handles", session->handles.count);
    set_count(json, "pinned_bytes", session_pinned_bytes(session));
    return json;
}

static json_t *server_json(const struct server *server) {
    char socket[128];
    snprintf(socket, sizeof socket, "%s", server->options.socket);
    utf8_repair(socket);
    json_t *clients = json_array();
    const struct session *session;
    TAILQ_FOREACH (session, &server->sessions, link)
        json_array_append_new(clients, client_json(session));
    return json_pack("{ss si ss sI ss so so so so so}", "release", TARENA_RELEASE, "pid", getpid(),
                     "socket", socket, "uptime_ns",
                     (json_int_t)(server->poller.now_ns - server->started_ns), "kernels",
                     copy_kernels_name(), "arena", arena_json(server), "catalog",
                     catalog_json(server), "traffic", traffic_json(&server->traffic), "poller",
                     poller_json(server), "clients", clients);
}

static int step_stats(struct op *op) {
    if (op_settle(op) == OP_WAIT)
        return OP_WAIT;
    json_t *json = server_json(op->server);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    if (!text)
        return error_out_of_memory(op_error(op));
    bytes_append(op_reply(op), text, strlen(text));
    free(text);
    return OP_DONE;
}

const struct op_type op_stats = {.step = step_stats};
