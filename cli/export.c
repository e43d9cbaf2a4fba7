#include <inttypes.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/output/figures.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/safetensors/save.h"
#include "cli/support/interrupt.h"
#include "cli/support/library.h"
#include "cli/support/memory.h"
#include "shm/base/clock.h"
#include "shm/base/size.h"

/* As in huggingface_hub. */
#define DEFAULT_SHARD_BYTES UINT64_C(5000000000)

struct outcome {
    const char *set;
    const struct tarena_version_info *version;
    const struct plan *plan;
    const struct target *target;
    int64_t duration_ns;
};

static void print_as_json(const struct outcome *outcome) {
    const struct target *target = outcome->target;
    json_t *files = json_array();
    for (size_t i = 0; i < target->part_count; i++)
        json_array_append_new(files, json_of_text(target->part_paths[i]));
    if (!target_is_sharded(target))
        json_array_append_new(files, json_of_text(target->path));
    json_t *root = json_object();
    json_put_text(root, "name", outcome->set);
    json_put_count(root, "version", outcome->version->version);
    json_put_optional(root, "step", outcome->version->flags & TARENA_HAS_STEP,
                      outcome->version->step);
    json_put_count(root, "tensors", outcome->plan->tensor_count);
    json_put_count(root, "cast_tensors", outcome->plan->cast_count);
    json_put_count(root, "size_bytes", outcome->plan->size_bytes);
    json_object_set_new(root, "files", files);
    json_object_set_new(root, "index",
                        target_is_sharded(target) ? json_of_text(target->path) : json_null());
    json_put_count(root, "duration_ns", (uint64_t)outcome->duration_ns);
    print_json(root);
}

static void print_as_text(const struct outcome *outcome) {
    const struct plan *plan = outcome->plan;
    char *cast = plan->cast_count > 0
                     ? string_format(", %s cast", figure_count(plan->cast_count).text)
                     : string_copy("");
    char *parts = target_is_sharded(outcome->target)
                      ? string_format(" and %s", figure_counted(plan->part_count, "part").text)
                      : string_copy("");
    print_result("exported %s (%s%s) of version %" PRIu64 " of \"%s\" to %s%s in %s, %s",
                 figure_counted(plan->tensor_count, "tensor").text,
                 size_format(plan->size_bytes).text, cast, outcome->version->version, outcome->set,
                 outcome->target->path, parts, figure_duration(outcome->duration_ns).text,
                 figure_rate(plan->size_bytes, outcome->duration_ns).text);
    free(parts);
    free(cast);
}

static uint64_t max_part_bytes(const struct options *options, const struct target *target) {
    if (!target_is_sharded(target))
        return UINT64_MAX;
    return options->max_shard_bytes > 0 ? options->max_shard_bytes : DEFAULT_SHARD_BYTES;
}

static int export_version(tarena_reader *reader, const struct invocation *invocation,
                          struct target *target, struct error *error) {
    const struct options *options = &invocation->options;
    int64_t start_ns = clock_monotonic_ns();
    struct plan plan;
    int result = plan_make(reader, options, max_part_bytes(options, target), &plan, error);
    if (result == 0) {
        struct progress progress;
        progress_start(&progress, "export", plan.size_bytes);
        result = save_export(reader, &plan, target, &progress, error);
        progress_finish(&progress);
    }
    if (result == 0) {
        target_remove_old_parts(target);
        struct outcome outcome = {
            .set = invocation->operands[0],
            .version = tarena_reader_version(reader),
            .plan = &plan,
            .target = target,
            .duration_ns = clock_monotonic_ns() - start_ns,
        };
        (option_given(options, OPTION_JSON) ? print_as_json : print_as_text)(&outcome);
    }
    plan_free(&plan);
    return result;
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    interrupt_catch();
    struct tarena_read_options options = options_for_read(&invocation->options);
    tarena_reader *reader;
    int result =
        library_call(tarena_read(client, invocation->operands[0], &options, &reader), error);
    if (result < 0)
        return result;
    struct target target;
    result =
        target_choose(invocation->operands[1],
                      option_given(&invocation->options, OPTION_MAX_SHARD_SIZE), &target, error);
    if (result == 0)
        result = export_version(reader, invocation, &target, error);
    target_free(&target);
    tarena_reader_close(reader);
    return result;
}

const struct command export_command = {
    .name = "export",
    .alias = "save",
    .summary = "write a version, a tensor or a slice as safetensors",
    .description =
        "Write a version of the set NAME, by default the newest, to FILE as safetensors.\n"
        "A failure or Ctrl-C leaves what was there. If FILE is a folder or ends in\n"
        ".index.json, or with --max-shard-size, write parts (of 5GB) and their index.",
    .operands = {"NAME", "FILE"},
    .required_operands = 2,
    .options = OPTION_BIT(OPTION_VERSION) | OPTION_BIT(OPTION_STEP) | OPTION_BIT(OPTION_TENSOR) |
               OPTION_BIT(OPTION_SLICE) | OPTION_BIT(OPTION_DTYPE) |
               OPTION_BIT(OPTION_MAX_SHARD_SIZE),
    .examples = {{"export policy out.safetensors", "The newest version, as one file."},
                 {"export policy out/ --step 7 --dtype bfloat16 --max-shard-size 2GB",
                  "A sharded checkpoint; integers and other dtypes stay as they are."},
                 {"export policy rows.safetensors --tensor wte.weight --slice '2:6, ::2'",
                  "Every second column of four rows."}},
    .run = run,
};
