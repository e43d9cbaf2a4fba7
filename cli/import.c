#include <errno.h>
#include <inttypes.h>

#include "cli/command.h"
#include "cli/output/figures.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/safetensors/load.h"
#include "cli/support/interrupt.h"
#include "cli/support/library.h"
#include "shm/base/clock.h"
#include "shm/base/size.h"

static int publish(tarena_client *client, const struct invocation *invocation,
                   const struct checkpoint *checkpoint, uint64_t *version, struct error *error) {
    struct tarena_write_options options = {
        .size = sizeof options,
        .flags = (option_given(&invocation->options, OPTION_NEW_STEP) ? TARENA_HAS_STEP : 0) |
                 (option_given(&invocation->options, OPTION_PERSIST) ? TARENA_PERSIST : 0),
        .step = invocation->options.step,
        .keep = (uint32_t)invocation->options.keep,
        .keep_persisted = (uint32_t)invocation->options.keep_persisted,
    };
    tarena_writer *writer;
    int result =
        library_call(tarena_write(client, invocation->operands[1], &options, &writer), error);
    if (result < 0)
        return result;
    struct progress progress;
    progress_start(&progress, "import", checkpoint->size_bytes);
    result = checkpoint_load(checkpoint, writer, &progress, error);
    interrupt_shield();
    if (result == 0)
        result = interrupt_check(error);
    if (result == 0)
        result = library_call(tarena_writer_commit(writer, version), error);
    progress_finish(&progress);
    tarena_writer_close(writer);
    if (result == -ENOSPC)
        error_prefix(error, "no room for the %s of %s: ", size_format(checkpoint->size_bytes).text,
                     invocation->operands[0]);
    return result;
}

static void report(const struct invocation *invocation, const struct checkpoint *checkpoint,
                   uint64_t version, int64_t duration_ns) {
    const struct options *options = &invocation->options;
    const char *set = invocation->operands[1];
    if (!option_given(options, OPTION_JSON)) {
        print_result("imported %s (%s) as version %" PRIu64 " of \"%s\" in %s, %s",
                     figure_counted(checkpoint->tensor_count, "tensor").text,
                     size_format(checkpoint->size_bytes).text, version, set,
                     figure_duration(duration_ns).text,
                     figure_rate(checkpoint->size_bytes, duration_ns).text);
        return;
    }
    json_t *files = json_array();
    for (size_t i = 0; i < checkpoint->part_count; i++)
        json_array_append_new(files, json_of_text(checkpoint->parts[i].path));
    json_t *root = json_object();
    json_put_text(root, "name", set);
    json_put_count(root, "version", version);
    json_put_optional(root, "step", option_given(options, OPTION_NEW_STEP), options->step);
    json_put_count(root, "tensors", checkpoint->tensor_count);
    json_put_count(root, "size_bytes", checkpoint->size_bytes);
    json_object_set_new(root, "files", files);
    json_put_count(root, "duration_ns", (uint64_t)duration_ns);
    print_json(root);
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    interrupt_catch();
    int64_t start_ns = clock_monotonic_ns();
    struct checkpoint checkpoint;
    uint64_t version = 0;
    int result = checkpoint_open(invocation->operands[0], &checkpoint, error);
    if (result == 0)
        result = publish(client, invocation, &checkpoint, &version, error);
    if (result == 0)
        report(invocation, &checkpoint, version, clock_monotonic_ns() - start_ns);
    checkpoint_free(&checkpoint);
    return result;
}

const struct command import_command = {
    .name = "import",
    .alias = "load",
    .summary = "publish safetensors files as a new version of a set",
    .description = "Publish FILE as one new version of the set NAME. FILE is a safetensors file,\n"
                   "the index of a sharded checkpoint, or a folder with either. Every header is\n"
                   "checked first, and a failure or Ctrl-C publishes nothing.",
    .operands = {"FILE", "NAME"},
    .required_operands = 2,
    .options = OPTION_BIT(OPTION_NEW_STEP) | OPTION_BIT(OPTION_KEEP) | OPTION_BIT(OPTION_PERSIST) |
               OPTION_BIT(OPTION_KEEP_PERSISTED),
    .examples = {{"import model.safetensors policy", "One file."},
                 {"import checkpoint-500/ policy --step 500 --keep 1",
                  "A sharded checkpoint, which then is the set's only version."}},
    .run = run,
};
