#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/support/library.h"

static void report_removal(json_t *removed, const char *name, int64_t version) {
    if (removed) {
        json_t *object = json_object();
        json_put_text(object, "name", name);
        json_put_optional(object, "version", version > 0, version);
        json_array_append_new(removed, object);
    } else if (version > 0) {
        print_result("removed version %" PRId64 " of \"%s\"", version, name);
    } else {
        print_result("removed \"%s\"", name);
    }
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    int64_t version = invocation->options.version;
    json_t *removed = option_given(&invocation->options, OPTION_JSON) ? json_array() : NULL;
    int failure = 0;
    for (const char **name = invocation->operands; *name; name++) {
        int result = tarena_delete(client, *name, (uint64_t)version);
        if (result == 0) {
            report_removal(removed, *name, version);
            continue;
        }
        /* The caller prints the last failure. */
        if (failure < 0)
            print_failure(error->message);
        failure = library_call(result, error);
    }
    if (removed)
        print_json(json_pack("{so}", "removed", removed));
    return failure;
}

const struct command rm_command = {
    .name = "rm",
    .alias = "delete",
    .summary = "remove sets, or one version",
    .description =
        "Remove each set, or one version of it. Readers keep what they hold, and the\n"
        "bytes are freed when the last lets go. A name that fails does not stop the rest.",
    .operands = {"NAME"},
    .required_operands = 1,
    .last_operand_repeats = true,
    .options = OPTION_BIT(OPTION_VERSION),
    .examples = {{"rm policy", "The set with all its versions; pending ones fail."},
                 {"rm policy --version 3", "Only version 3."}},
    .run = run,
};
