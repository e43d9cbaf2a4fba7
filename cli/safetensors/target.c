#include "cli/safetensors/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output/text.h"
#include "cli/safetensors/format.h"
#include "cli/safetensors/index.h"
#include "cli/support/atomic_file.h"
#include "cli/support/memory.h"
#include "cli/support/path.h"
#include "shm/base/name.h"

#define DEFAULT_STEM "model"

static bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool is_folder(const char *path) {
    struct stat status;
    return path_has_suffix(path, "/") || (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

static void drop_suffix(char *name, const char *suffix) {
    if (path_has_suffix(name, suffix))
        name[strlen(name) - strlen(suffix)] = '\0';
}

static int check_sharded(const struct target *target, struct error *error) {
    int result = name_check(text_of(target->stem), "name of the checkpoint's files", error);
    if (result < 0)
        return result;
    char *single =
        string_format("%.*s%s" FILE_SUFFIX, (int)(path_name(target->path) - target->path),
                      target->path, target->stem);
    if (exists(single))
        result = error_set(error, EEXIST,
                           "%s exists, and loaders would take it in place of the new parts; "
                           "remove it, or export elsewhere",
                           single);
    free(single);
    return result < 0 ? result : atomic_file_check_target(target->path, error);
}

int target_choose(const char *path, bool must_shard, struct target *target, struct error *error) {
    *target = (struct target){0};
    if (strcmp(path, "-") == 0)
        return error_set(error, EINVAL, "an export goes to a file, not to standard output");
    bool names_index = path_has_suffix(path, INDEX_SUFFIX);
    if (is_folder(path) || (must_shard && !names_index && !path_has_suffix(path, FILE_SUFFIX))) {
        target->folder = string_copy(path);
        target->stem = string_copy(DEFAULT_STEM);
        target->path = path_join(path, DEFAULT_STEM FILE_SUFFIX INDEX_SUFFIX);
    } else if (must_shard || names_index) {
        target->folder = path_folder(path);
        target->stem = string_copy(path_name(path));
        drop_suffix(target->stem, INDEX_SUFFIX);
        drop_suffix(target->stem, FILE_SUFFIX);
        target->path = string_format("%s%s", path, names_index ? "" : INDEX_SUFFIX);
    } else {
        target->path = string_copy(path);
        return atomic_file_check_target(path, error);
    }
    return check_sharded(target, error);
}

/* Whether name_parts() could have made this name. Nothing else is ever removed. */
static bool is_own_part(const struct target *target, const char *name) {
    int stem_bytes = 0;
    unsigned number;
    size_t own_bytes = strlen(target->stem);
    if (!safetensors_part_count(name, &stem_bytes, &number) || (size_t)stem_bytes < own_bytes ||
        strncmp(name, target->stem, own_bytes) != 0)
        return false;
    const char *rest = name + own_bytes;
    if (strncmp(rest, ".r", 2) == 0)
        rest += 2 + strspn(rest + 2, "0123456789");
    return rest == name + stem_bytes;
}

/* Gives the set of names in the old index: none, if there is no readable one. */
static json_t *find_old_parts(struct target *target) {
    json_t *names = json_object();
    json_t *weight_map = NULL;
    struct error ignored;
    index_read(target->path, &weight_map, &ignored);
    const char *tensor;
    const json_t *file;
    json_object_foreach(weight_map, tensor, file) {
        const char *name = json_string_value(file);
        if (json_object_get(names, name))
            continue;
        json_object_set_new(names, name, json_true());
        if (is_own_part(target, name)) {
            target->old_part_paths = memory_grow(target->old_part_paths, target->old_part_count,
                                                 sizeof *target->old_part_paths);
            target->old_part_paths[target->old_part_count++] = path_join(target->folder, name);
        }
    }
    json_decref(weight_map);
    return names;
}

/* False if one of the names is taken, or is in the old index although its file is gone. */
static bool name_parts(struct target *target, unsigned round, const json_t *old_names) {
    char *stem =
        round == 1 ? string_copy(target->stem) : string_format("%s.r%u", target->stem, round);
    bool all_free = true;
    for (size_t i = 0; all_free && i < target->part_count; i++) {
        char *name =
            string_format("%s-%05zu-of-%05zu" FILE_SUFFIX, stem, i + 1, target->part_count);
        free(target->part_paths[i]);
        target->part_paths[i] = path_join(target->folder, name);
        all_free = !exists(target->part_paths[i]) && !json_object_get(old_names, name);
        free(name);
    }
    free(stem);
    return all_free;
}

int target_prepare_parts(struct target *target, size_t part_count, struct error *error) {
    target->made_folder = mkdir(target->folder, 0777) == 0;
    if (!target->made_folder && errno != EEXIST)
        return error_from_errno(error, "cannot create the folder %s", target->folder);
    target->part_paths = memory_zeroed(part_count, sizeof *target->part_paths);
    target->part_count = part_count;
    json_t *old_names = find_old_parts(target);
    unsigned round = 1;
    while (!name_parts(target, round, old_names))
        round++;
    json_decref(old_names);
    return 0;
}

void target_remove_old_parts(const struct target *target) {
    for (size_t i = 0; i < target->old_part_count; i++) {
        const char *path = target->old_part_paths[i];
        if (unlink(path) < 0 && errno != ENOENT)
            print_warning("cannot remove the old part %s: %s", path, strerror(errno));
    }
}

static void free_paths(char **paths, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(paths[i]);
    free(paths);
}

void target_free(struct target *target) {
    if (target->made_folder)
        rmdir(target->folder); /* fails, as it should, if the export is in it */
    free_paths(target->part_paths, target->part_count);
    free_paths(target->old_part_paths, target->old_part_count);
    free(target->path);
    free(target->folder);
    free(target->stem);
    *target = (struct target){0};
}
