#include "cli/command.h"
#include "cli/output/columns.h"
#include "cli/output/figures.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/support/library.h"
#include "shm/base/size.h"

static bool has_step(const struct tarena_set_info *set) {
    return set->newest_version > 0 && (set->flags & TARENA_HAS_STEP);
}

static void print_as_json(const tarena_list *sets) {
    json_t *array = json_array();
    for (size_t i = 0; i < tarena_list_count(sets); i++) {
        const struct tarena_set_info *set = tarena_list_set_at(sets, i);
        json_t *object = json_object();
        json_put_text(object, "name", set->name);
        json_put_optional(object, "version", set->newest_version > 0, (int64_t)set->newest_version);
        json_put_optional(object, "step", has_step(set), set->newest_step);
        json_put_count(object, "tensors", set->tensors);
        json_put_count(object, "versions", set->versions);
        json_put_count(object, "pending", set->pending);
        json_put_count(object, "persisted", set->persisted);
        json_put_count(object, "keep", set->keep);
        json_put_count(object, "keep_persisted", set->keep_persisted);
        json_put_count(object, "size_bytes", set->size_bytes);
        json_array_append_new(array, object);
    }
    print_json(json_pack("{so}", "sets", array));
}

static void print_as_table(const tarena_list *sets) {
    struct columns table = {.alignment = "lrrrrrrrr"};
    columns_row(&table, "NAME", "VERSION", "STEP", "TENSORS", "VERSIONS", "PENDING", "PERSISTED",
                "KEEP", "SIZE");
    for (size_t i = 0; i < tarena_list_count(sets); i++) {
        const struct tarena_set_info *set = tarena_list_set_at(sets, i);
        columns_row(&table, set->name,
                    figure_optional(set->newest_version > 0, (int64_t)set->newest_version).text,
                    figure_optional(has_step(set), set->newest_step).text,
                    figure_count(set->tensors).text, figure_count(set->versions).text,
                    figure_count(set->pending).text, figure_count(set->persisted).text,
                    figure_count(set->keep).text, size_format(set->size_bytes).text);
    }
    columns_print(&table);
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    const char *prefix = invocation->operands[0];
    tarena_list *sets;
    int result = library_call(tarena_list_sets(client, prefix, &sets), error);
    if (result < 0)
        return result;
    if (option_given(&invocation->options, OPTION_JSON))
        print_as_json(sets);
    else if (tarena_list_count(sets) > 0)
        print_as_table(sets);
    else if (prefix && *prefix)
        print_result("no set starts with \"%s\"", prefix);
    else
        print_result("no sets");
    tarena_list_free(sets);
    return 0;
}

const struct command ls_command = {
    .name = "ls",
    .alias = "list",
    .summary = "list the sets",
    .description = "List the sets, or those whose names start with PREFIX. VERSION, STEP and\n"
                   "TENSORS are those of the newest version; SIZE counts all versions.",
    .operands = {"PREFIX"},
    .examples = {{"ls", "Every set."}, {"ls run7/", "The sets whose names start with run7/."}},
    .run = run,
};
