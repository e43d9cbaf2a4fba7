#include "cli/top/draw.h"

#include <stdlib.h>

#include "cli/output/clients.h"
#include "cli/support/memory.h"
#include "cli/support/statistics.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"

#define LABEL_COLUMNS 10 /* of the summary, with the gap */
#define LEAST_CLIENT_ROWS 3

static struct figure rate_at(const json_t *frame, const char *key) {
    return figure_rate((uint64_t)real_at(frame, key), NS_PER_S);
}

static struct figure per_second_at(const json_t *object, const char *key) {
    double rate = real_at(object, key);
    struct figure figure = figure_count((uint64_t)(rate + 0.5));
    if (rate > 0 && rate < 9.95)
        snprintf(figure.text, sizeof figure.text, "%.1f", rate);
    return figure;
}

static char mark_for(double taken_share) {
    if (taken_share == 0)
        return '.';
    if (taken_share < 0.5)
        return '-';
    return taken_share < 0.99 ? '+' : '#';
}

/* A mark stands for whole cells, and is never less than one. */
static void add_map(struct columns *table, const json_t *stats, int columns, int rows) {
    const json_t *map = json_object_get(stats, "map");
    const json_t *taken = json_object_get(map, "taken_bytes");
    size_t cells = json_array_size(taken);
    size_t width = 8;
    while (width < 128 && (int)(2 * width) <= columns - LABEL_COLUMNS)
        width *= 2;
    size_t most_marks = width * (rows >= 36 ? 4 : rows >= 20 ? 2 : 1);
    size_t cells_per_mark = MAX((cells + most_marks - 1) / most_marks, 1);
    uint64_t mark_bytes = cells_per_mark * number_at(map, "cell_bytes");
    uint64_t size_bytes = number_at(json_object_get(stats, "arena"), "size_bytes");
    char line[129];
    for (size_t mark = 0; mark * cells_per_mark < cells; mark++) {
        double taken_bytes = 0;
        for (size_t cell = 0; cell < cells_per_mark; cell++)
            taken_bytes += json_number_value(json_array_get(taken, mark * cells_per_mark + cell));
        line[mark % width] =
            mark_for(taken_bytes / (double)MIN(mark_bytes, size_bytes - mark * mark_bytes));
        line[mark % width + 1] = '\0';
        if (mark % width == width - 1 || (mark + 1) * cells_per_mark >= cells)
            columns_row(table, mark < width ? "map" : "", line);
    }
    columns_line(table, "", "each %s: # full, + half or more, - less, . free",
                 size_format(mark_bytes).text);
}

static void add_arena(struct columns *table, const json_t *arena) {
    columns_line(table, "arena", "%s of %s used (%.0f%%), %s pinned, pages of %s",
                 size_at(arena, "used_bytes").text, size_at(arena, "size_bytes").text,
                 percent_used(arena), size_at(arena, "pinned_bytes").text,
                 size_at(arena, "page_bytes").text);
    columns_line(table, "free", "%s in %s, the largest %s; %.0f%% fragmented",
                 size_at(arena, "free_bytes").text, counted_at(arena, "free_blocks", "block").text,
                 size_at(arena, "largest_free_bytes").text, 100 * real_at(arena, "fragmentation"));
}

static void add_tiers(struct columns *table, const json_t *frame, const json_t *stats) {
    const json_t *spill = json_object_get(stats, "spill");
    if (json_is_object(spill))
        columns_line(table, "spill", "%s of %s; writing %s, reading %s",
                     size_at(spill, "used_bytes").text, size_at(spill, "size_bytes").text,
                     rate_at(frame, "spill_written_bytes_per_s").text,
                     rate_at(frame, "spill_read_bytes_per_s").text);
    const json_t *tables = json_object_get(stats, "tables");
    if (number_at(tables, "disk_bytes") > 0)
        columns_line(table, "caches", "%s rows/s hit, %s missed; %s on disk",
                     per_second_at(frame, "table_hits_per_s").text,
                     per_second_at(frame, "table_misses_per_s").text,
                     size_at(tables, "disk_bytes").text);
    const json_t *cluster = json_object_get(stats, "cluster");
    if (json_is_object(cluster))
        columns_line(table, "network", "receiving %s, sending %s; etcd is %s",
                     rate_at(frame, "received_bytes_per_s").text,
                     rate_at(frame, "sent_bytes_per_s").text,
                     flag_at(json_object_get(cluster, "etcd"), "online") ? "online" : "offline");
}

/* Gives its rows. */
static int draw_summary(FILE *stream, const json_t *frame, int columns, int rows) {
    const json_t *stats = json_object_get(frame, "stats");
    const json_t *catalog = json_object_get(stats, "catalog");
    struct columns table = {.alignment = "ll"};
    columns_line(&table, "tarenad", "%s, pid %s, up %s, poller load %.0f%%",
                 text_at(stats, "release"), id_at(stats, "pid").text,
                 figure_duration((int64_t)number_at(stats, "uptime_ns")).text,
                 100 * real_at(frame, "poller_load"));
    columns_line(&table, "catalog", "%s, %s, %s pending, %s; %s",
                 counted_at(catalog, "sets", "set").text,
                 counted_at(catalog, "versions", "version").text, count_at(catalog, "pending").text,
                 counted_at(json_object_get(stats, "tables"), "count", "table").text,
                 figure_counted(json_array_size(json_object_get(stats, "clients")), "client").text);
    columns_line(&table, "requests", "%s/s; get %s, put %s, view %s",
                 per_second_at(frame, "requests_per_s").text,
                 rate_at(frame, "get_bytes_per_s").text, rate_at(frame, "put_bytes_per_s").text,
                 rate_at(frame, "view_bytes_per_s").text);
    add_tiers(&table, frame, stats);
    add_arena(&table, json_object_get(stats, "arena"));
    add_map(&table, stats, columns, rows);
    int drawn = (int)(table.cell_count / 2);
    columns_write(&table, stream);
    return drawn;
}

/* Takes the busiest kind out of `kinds`. */
static void add_busiest(struct columns *table, json_t *kinds) {
    const char *name, *busiest = NULL;
    const json_t *kind, *found = NULL;
    json_object_foreach(kinds, name, kind) {
        if (!found || real_at(kind, "per_s") > real_at(found, "per_s")) {
            busiest = name;
            found = kind;
        }
    }
    columns_row(table, busiest, per_second_at(found, "per_s").text,
                per_second_at(found, "failed_per_s").text, latency_at(found, "p50_ns").text,
                latency_at(found, "p99_ns").text, latency_at(found, "p999_ns").text);
    json_object_del(kinds, busiest);
}

/* Gives its rows. */
static int draw_requests(FILE *stream, const json_t *frame, int most) {
    json_t *kinds = json_copy(json_object_get(frame, "requests"));
    struct columns table = {.alignment = "lrrrrr"};
    columns_row(&table, "REQUEST", "PER S", "FAILED", "P50", "P99", "P99.9");
    int drawn = 0;
    for (; drawn < most && json_object_size(kinds) > 0; drawn++)
        add_busiest(&table, kinds);
    json_decref(kinds);
    fputc('\n', stream);
    columns_write(&table, stream);
    return drawn + 2;
}

static void draw_clients(FILE *stream, const json_t *stats, int most) {
    json_t *clients = clients_sorted(json_object_get(stats, "clients"), "requests_per_s");
    struct columns table = {.alignment = "rrlrrrl"};
    columns_row(&table, "CLIENT", "PID", "STATE", "REQUESTS/S", "HANDLES", "PINNED", "COMMAND");
    for (size_t i = 0; i < MIN(json_array_size(clients), (size_t)most); i++) {
        const json_t *client = json_array_get(clients, i);
        columns_row(&table, id_at(client, "id").text, id_at(client, "pid").text,
                    flag_at(client, "attached") ? text_at(client, "role") : client_state(client),
                    per_second_at(client, "requests_per_s").text, count_at(client, "handles").text,
                    size_at(client, "pinned_bytes").text, text_at(client, "command"));
    }
    json_decref(clients);
    fputc('\n', stream);
    columns_write(&table, stream);
}

char *frame_draw(const json_t *frame, int columns, int rows) {
    char *text = NULL;
    size_t size_bytes;
    FILE *stream = memory_checked(open_memstream(&text, &size_bytes));
    int left = rows - draw_summary(stream, frame, columns, rows);
    left -= draw_requests(stream, frame, MAX(left - 4 - LEAST_CLIENT_ROWS, 1));
    draw_clients(stream, json_object_get(frame, "stats"), MAX(left - 2, 1));
    fclose(stream);
    return memory_checked(text);
}
