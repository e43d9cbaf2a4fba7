#include "cli/output/clients.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/output/text.h"
#include "cli/support/memory.h"
#include "cli/support/statistics.h"
#include "shm/base/macros.h"

static int compare_at(const json_t *left, const json_t *right, const char *key) {
    return (real_at(left, key) > real_at(right, key)) - (real_at(left, key) < real_at(right, key));
}

static int compare_clients(const void *left_place, const void *right_place, void *first_key) {
    const json_t *left = *(json_t *const *)left_place;
    const json_t *right = *(json_t *const *)right_place;
    return compare_at(right, left, first_key)
               ?: compare_at(right, left, "pinned_bytes") ?: compare_at(left, right, "id");
}

json_t *clients_sorted(const json_t *clients, const char *first_key) {
    size_t count = json_array_size(clients);
    json_t **order = memory_zeroed(count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(clients, i);
    qsort_r(order, count, sizeof(json_t *), compare_clients, (void *)first_key);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, order[i]);
    free(order);
    return sorted;
}

const char *client_state(const json_t *client) {
    if (flag_at(client, "attached"))
        return "attached";
    return flag_at(client, "inherited") ? "inherited" : "detached";
}

void print_clients(const json_t *clients, size_t most) {
    struct columns table = {.alignment = "rrrlllrrrrr"};
    columns_row(&table, "CLIENT", "PID", "UID", "COMMAND", "ROLE", "STATE", "AGE", "REQUESTS",
                "RINGS", "HANDLES", "PINNED");
    size_t count = json_array_size(clients);
    for (size_t i = 0; i < MIN(count, most); i++) {
        const json_t *client = json_array_get(clients, i);
        columns_row(&table, id_at(client, "id").text, id_at(client, "pid").text,
                    id_at(client, "uid").text, text_at(client, "command"), text_at(client, "role"),
                    client_state(client),
                    figure_duration((int64_t)number_at(client, "age_ns")).text,
                    count_at(client, "requests").text, count_at(client, "rings").text,
                    count_at(client, "handles").text, size_at(client, "pinned_bytes").text);
    }
    columns_print(&table);
    if (count > most)
        print_result("and %s more; see tarena clients", figure_count(count - most).text);
}

void print_holdings(const json_t *clients) {
    struct columns table = {.alignment = "rrlrrrl"};
    for (size_t i = 0; i < json_array_size(clients); i++) {
        const json_t *client = json_array_get(clients, i);
        const json_t *holdings = json_object_get(client, "holdings");
        for (size_t j = 0; j < json_array_size(holdings); j++) {
            const json_t *holding = json_array_get(holdings, j);
            if (table.cell_count == 0) {
                putchar('\n');
                columns_row(&table, "CLIENT", "PID", "KIND", "COUNT", "SIZE", "VERSION", "SET");
            }
            columns_row(&table, id_at(client, "id").text, id_at(client, "pid").text,
                        text_at(holding, "kind"), count_at(holding, "count").text,
                        size_at(holding, "size_bytes").text, id_at(holding, "version").text,
                        text_at(holding, "set"));
        }
    }
    columns_print(&table);
}
