#include "cli/output/clients.h"

#include <string.h>

#include "cli/command.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/support/statistics.h"

static void keep_those_of_set(json_t *clients, const char *set) {
    for (size_t i = json_array_size(clients); i-- > 0;) {
        json_t *holdings = json_object_get(json_array_get(clients, i), "holdings");
        for (size_t j = json_array_size(holdings); j-- > 0;) {
            const char *name =
                json_string_value(json_object_get(json_array_get(holdings, j), "set"));
            if (!name || strcmp(name, set) != 0)
                json_array_remove(holdings, j);
        }
        if (json_array_size(holdings) == 0)
            json_array_remove(clients, i);
    }
}

static void warn_of_inherited(const json_t *clients) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < json_array_size(clients); i++)
        if (flag_at(json_array_get(clients, i), "inherited"))
            size_bytes += number_at(json_array_get(clients, i), "pinned_bytes");
    if (size_bytes > 0)
        print_warning(
            "pins of %s are from before a restart, and may be of any set; see tarena clients",
            size_format(size_bytes).text);
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    json_t *stats;
    int result = statistics_fetch(client, &stats, error);
    if (result < 0)
        return result;
    json_t *clients = clients_sorted(json_object_get(stats, "clients"), "pinned_bytes");
    const char *set = invocation->operands[0];
    if (set) {
        warn_of_inherited(clients);
        keep_those_of_set(clients, set);
    }
    if (option_given(&invocation->options, OPTION_JSON)) {
        print_json(json_pack("{sO}", "clients", clients));
    } else if (set && json_array_size(clients) == 0) {
        print_result("no client is known to have anything of \"%s\" open", set);
    } else {
        print_clients(clients, SIZE_MAX);
        print_holdings(clients);
    }
    json_decref(clients);
    json_decref(stats);
    return 0;
}

const struct command clients_command = {
    .name = "clients",
    .alias = "who",
    .summary = "show the attached processes, and what each pins",
    .description = "List the processes that are attached, those that pin the most first, and then\n"
                   "the views, holds, writers and buffers that each has open. A view keeps its\n"
                   "bytes in the arena even after its version is removed. With NAME, list only\n"
                   "what is of that set.",
    .operands = {"NAME"},
    .examples = {{"clients", "Who is attached, and why the arena is full."},
                 {"clients policy", "Who keeps versions of one set."},
                 {"clients --json | jq '.clients[0].pid'", "The process that pins the most."}},
    .run = run,
};
