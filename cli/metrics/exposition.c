#include "cli/metrics/exposition.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/metrics/families.h"
#include "cli/output/clients.h"
#include "cli/output/text.h"
#include "cli/support/memory.h"
#include "cli/support/statistics.h"
#include "shm/base/clock.h"

/* Powers of two are bounds of the daemon's own buckets, so these counts are exact. */
#define FIRST_BOUND_NS (UINT64_C(1) << 8)
#define LAST_BOUND_NS (UINT64_C(1) << 36)
#define BOUND_FACTOR 4

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void write_heading(FILE *out, const char *name, const char *help) {
    const char *type = ends_with(name, "_total")              ? "counter"
                       : ends_with(name, "_duration_seconds") ? "histogram"
                                                              : "gauge";
    fprintf(out, "# HELP tarena_%s %s\n# TYPE tarena_%s %s\n", name, help, name, type);
}

/* `key="value"`, to be freed. The value is spelled as for a terminal, where it may well go. */
static char *label(const char *key, const char *value) {
    char *spelled = text_escape(value);
    char *text = memory_allocate(strlen(key) + 2 * strlen(spelled) + 4);
    char *end = stpcpy(stpcpy(text, key), "=\"");
    for (const char *at = spelled; *at; at++) {
        if (*at == '\\' || *at == '"')
            *end++ = '\\';
        *end++ = *at;
    }
    memcpy(end, "\"", 2);
    free(spelled);
    return text;
}

static void write_sample(FILE *out, const char *name, const char *labels, uint64_t value,
                         bool in_ns) {
    fprintf(out, labels[0] ? "tarena_%s{%s} " : "tarena_%s%s ", name, labels);
    if (in_ns)
        fprintf(out, "%" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_S, value % NS_PER_S);
    else
        fprintf(out, "%" PRIu64 "\n", value);
}

static const json_t *member_at(const json_t *object, const char *path) {
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t)(dot - path));
    return json_object_get(object, path);
}

static void write_member(FILE *out, const struct family *family, const char *labels,
                         const json_t *value) {
    if (json_is_real(value))
        fprintf(out, "tarena_%s %g\n", family->name, json_real_value(value));
    else
        write_sample(out, family->name, labels,
                     json_is_true(value) ? 1 : (uint64_t)json_integer_value(value),
                     ends_with(family->path, "_ns"));
}

/* Adds to the sample with that label. Two names that are spelled alike share one. */
static void add_to(json_t *samples, const char *key, const char *value, uint64_t amount) {
    char *labels = label(key, value);
    uint64_t total = number_at(samples, labels) + amount;
    json_object_set_new(samples, labels, json_integer((json_int_t)total));
    free(labels);
}

/* Writes and empties them. */
static void write_samples(FILE *out, const char *name, const char *help, json_t *samples) {
    if (json_object_size(samples) > 0)
        write_heading(out, name, help);
    const char *labels;
    const json_t *value;
    json_object_foreach(samples, labels, value) {
        write_sample(out, name, labels, (uint64_t)json_integer_value(value), false);
    }
    json_object_clear(samples);
}

static void write_daemon(FILE *out, const json_t *stats, json_t *samples) {
    add_to(samples, "release", text_at(stats, "release"), 1);
    write_samples(out, "build_info", "The daemon's release.", samples);
    for (const struct family *family = daemon_families; family->name; family++) {
        const json_t *value = member_at(stats, family->path);
        if (!value)
            continue;
        write_heading(out, family->name, family->help);
        write_member(out, family, "", value);
    }
    const char *key;
    const json_t *size_bytes;
    json_object_foreach((json_t *)member_at(stats, "arena.split"), key, size_bytes) {
        char *class = string_format("%.*s", (int)(strlen(key) - strlen("_bytes")), key);
        add_to(samples, "class", class, (uint64_t)json_integer_value(size_bytes));
        free(class);
    }
    write_samples(out, "arena_class_bytes", "The arena, by what it is used for.", samples);
}

static void write_histogram(FILE *out, const char *name, const json_t *kind) {
    char *labels = label("kind", name);
    for (uint64_t bound_ns = FIRST_BOUND_NS; bound_ns <= LAST_BOUND_NS; bound_ns *= BOUND_FACTOR)
        fprintf(out, "tarena_request_duration_seconds_bucket{%s,le=\"%.12g\"} %" PRIu64 "\n",
                labels, (double)bound_ns / NS_PER_S, histogram_count(kind, bound_ns));
    uint64_t total = histogram_count(kind, UINT64_MAX);
    fprintf(out, "tarena_request_duration_seconds_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", labels,
            total);
    write_sample(out, "request_duration_seconds_sum", labels, number_at(kind, "sum_ns"), true);
    write_sample(out, "request_duration_seconds_count", labels, total, false);
    free(labels);
}

static void write_requests(FILE *out, json_t *kinds, json_t *samples) {
    const char *name;
    const json_t *kind;
    json_object_foreach(kinds, name, kind) {
        add_to(samples, "kind", name, number_at(kind, "count"));
    }
    write_samples(out, "requests_total", "Requests received.", samples);
    json_object_foreach(kinds, name, kind) {
        add_to(samples, "kind", name, number_at(kind, "failed"));
    }
    write_samples(out, "failed_requests_total", "Requests that failed.", samples);
    write_heading(out, "request_duration_seconds", "Time in the daemon. Fast streams are sampled.");
    json_object_foreach(kinds, name, kind) {
        if (number_at(kind, "count") > 0)
            write_histogram(out, name, kind);
    }
}

/* By command and by set: ids and pids would make new series without end. */
static void write_clients(FILE *out, const json_t *clients, json_t *samples) {
    size_t i, j;
    const json_t *client, *holding;
    add_to(samples, "state", "detached", 0);
    add_to(samples, "state", "inherited", 0);
    json_array_foreach(clients, i, client) {
        add_to(samples, "state", client_state(client), 1);
    }
    write_samples(
        out, "clients",
        "A detached one is gone but has pins, and an inherited one has pins from before a restart.",
        samples);
    json_array_foreach(clients, i, client) {
        add_to(samples, "command", text_at(client, "command"), number_at(client, "pinned_bytes"));
    }
    write_samples(out, "client_pinned_bytes", "What each client pins, added up.", samples);
    json_array_foreach(clients, i, client) {
        json_array_foreach(json_object_get(client, "holdings"), j, holding) {
            if (strcmp(text_at(holding, "kind"), "view") == 0)
                add_to(samples, "set", text_at(holding, "set"), number_at(holding, "size_bytes"));
        }
    }
    write_samples(out, "set_viewed_bytes", "What each client's views pin, added up.", samples);
}

static void write_peers(FILE *out, const json_t *peers, json_t *samples) {
    size_t i;
    const json_t *peer;
    json_array_foreach(peers, i, peer) {
        add_to(samples, "peer", text_at(peer, "name"), strcmp(text_at(peer, "state"), "up") == 0);
    }
    write_samples(out, "peer_up", "Whether the host answers.", samples);
    for (const struct family *family = peer_families; family->name; family++) {
        json_array_foreach(peers, i, peer) {
            if (i == 0)
                write_heading(out, family->name, family->help);
            char *labels = label("peer", text_at(peer, "name"));
            write_member(out, family, labels, member_at(peer, family->path));
            free(labels);
        }
    }
}

char *metrics_of(const json_t *stats) {
    char *text = NULL;
    size_t size_bytes;
    FILE *out = memory_checked(open_memstream(&text, &size_bytes));
    write_heading(out, "up", "Whether the daemon answers.");
    write_sample(out, "up", "", stats != NULL, false);
    if (stats) {
        json_t *samples = json_object();
        write_daemon(out, stats, samples);
        write_requests(out, json_object_get(stats, "requests"), samples);
        write_clients(out, json_object_get(stats, "clients"), samples);
        write_peers(out, member_at(stats, "cluster.peers"), samples);
        json_decref(samples);
    }
    fclose(out);
    return memory_checked(text);
}
