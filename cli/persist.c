#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/figures.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/support/library.h"
#include "shm/base/clock.h"

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    const char *set = invocation->operands[0];
    int64_t start_ns = clock_monotonic_ns();
    uint64_t version = 0;
    int result = library_call(
        tarena_persist(client, set, (uint64_t)invocation->options.version, &version), error);
    if (result < 0)
        return result;
    int64_t duration_ns = clock_monotonic_ns() - start_ns;
    if (!option_given(&invocation->options, OPTION_JSON)) {
        print_result("persisted version %" PRIu64 " of \"%s\" in %s", version, set,
                     figure_duration(duration_ns).text);
        return 0;
    }
    json_t *root = json_object();
    json_put_text(root, "name", set);
    json_put_count(root, "version", version);
    json_put_count(root, "duration_ns", (uint64_t)duration_ns);
    print_json(root);
    return 0;
}

const struct command persist_command = {
    .name = "persist",
    .alias = "sync",
    .summary = "make a version safe from power loss",
    .description = "Write a version of the set NAME, by default the newest, to the daemon's spill\n"
                   "folders, and return once it is safe from power loss.",
    .operands = {"NAME"},
    .required_operands = 1,
    .options = OPTION_BIT(OPTION_VERSION),
    .examples = {{"persist policy", "The newest version."},
                 {"persist policy --version 3", "Version 3."}},
    .run = run,
};
