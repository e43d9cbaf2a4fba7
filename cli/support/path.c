#include "cli/support/path.h"

#include <string.h>

#include "cli/support/memory.h"

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(path + length - suffix_length, suffix) == 0;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(const char *path) {
    int length = (int)(path_name(path) - path);
    if (length == 0)
        return string_copy(".");
    return string_format("%.*s", length == 1 ? 1 : length - 1, path);
}

char *path_join(const char *folder, const char *name) {
    if (strcmp(folder, ".") == 0)
        return string_copy(name);
    return string_format("%s%s%s", folder, path_has_suffix(folder, "/") ? "" : "/", name);
}
