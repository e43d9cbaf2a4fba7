#include "cli/safetensors/save.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/safetensors/store.h"
#include "cli/support/interrupt.h"
#include "cli/support/memory.h"
#include "cli/support/path.h"

#define SPARE_DESCRIPTORS 32

static int save_single(tarena_reader *reader, const struct plan *plan, const struct target *target,
                       struct progress *progress, struct error *error) {
    struct atomic_file file = {0};
    int result =
        store_part(reader, &plan->parts[0], plan->metadata, target->path, &file, progress, error);
    if (result == 0)
        result = interrupt_check(error);
    if (result == 0)
        result = atomic_file_publish(&file, error);
    if (result == 0)
        result = atomic_file_sync_folder(&file, error);
    atomic_file_close(&file);
    return result;
}

/* Every part stays open, and so nameless, until all are written. */
static int allow_open_parts(size_t part_count, struct error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_from_errno(error, "cannot read the limit on open files");
    limit.rlim_cur = limit.rlim_max;
    if (part_count + SPARE_DESCRIPTORS > limit.rlim_max || setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_set(error, EMFILE,
                         "%zu parts are too many for the limit of %ju open files; "
                         "raise --max-shard-size",
                         part_count, (uintmax_t)limit.rlim_max);
    return 0;
}

static char *encode_index(const struct plan *plan, const struct target *target) {
    json_t *weight_map = json_object();
    for (size_t i = 0; i < plan->part_count; i++) {
        json_t *file = json_string(path_name(target->part_paths[i]));
        for (size_t j = 0; j < plan->parts[i].count; j++)
            json_object_set(weight_map, plan->parts[i].tensors[j].stored->name, file);
        json_decref(file);
    }
    json_t *index = json_pack("{s{sI}so}", "metadata", "total_size", (json_int_t)plan->size_bytes,
                              "weight_map", weight_map);
    char *text = memory_checked(json_dumps(index, JSON_INDENT(2) | JSON_SORT_KEYS));
    json_decref(index);
    return text;
}

static int store_index(const struct plan *plan, const struct target *target,
                       struct atomic_file *file, struct error *error) {
    char *text = encode_index(plan, target);
    size_t size_bytes = strlen(text) + 1;
    text[size_bytes - 1] = '\n';
    int result = atomic_file_open(file, target->path, size_bytes, error);
    if (result == 0)
        result = atomic_file_write(file, text, size_bytes, error);
    free(text);
    return result < 0 ? result : atomic_file_sync(file, error);
}

/* The parts' names reach the disk before the index that lists them. */
static int publish_sharded(struct atomic_file *parts, size_t part_count, struct atomic_file *index,
                           struct error *error) {
    int result = interrupt_check(error);
    for (size_t i = 0; result == 0 && i < part_count; i++)
        result = atomic_file_publish_new(&parts[i], error);
    if (result == 0)
        result = atomic_file_sync_folder(&parts[0], error);
    if (result == 0)
        result = atomic_file_publish(index, error);
    if (result == 0)
        return atomic_file_sync_folder(index, error);
    for (size_t i = 0; i < part_count && parts[i].published; i++)
        unlink(parts[i].path);
    return result;
}

static int save_sharded(tarena_reader *reader, const struct plan *plan, struct target *target,
                        struct progress *progress, struct error *error) {
    if (plan->tensor_count == 0)
        return error_set(error, EINVAL, "the version has no tensors for an index to list");
    int result = allow_open_parts(plan->part_count, error);
    if (result == 0)
        result = target_prepare_parts(target, plan->part_count, error);
    if (result < 0)
        return result;
    struct atomic_file index = {0};
    struct atomic_file *parts = memory_zeroed(plan->part_count, sizeof *parts);
    for (size_t i = 0; result == 0 && i < plan->part_count; i++)
        result = store_part(reader, &plan->parts[i], plan->metadata, target->part_paths[i],
                            &parts[i], progress, error);
    if (result == 0)
        result = store_index(plan, target, &index, error);
    if (result == 0)
        result = publish_sharded(parts, plan->part_count, &index, error);
    for (size_t i = 0; i < plan->part_count; i++)
        atomic_file_close(&parts[i]);
    atomic_file_close(&index);
    free(parts);
    return result;
}

int save_export(tarena_reader *reader, const struct plan *plan, struct target *target,
                struct progress *progress, struct error *error) {
    if (target_is_sharded(target))
        return save_sharded(reader, plan, target, progress, error);
    return save_single(reader, plan, target, progress, error);
}
