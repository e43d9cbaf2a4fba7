#include "cli/safetensors/index.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cli/safetensors/preamble.h"
#include "cli/support/memory.h"
#include "shm/base/macros.h"
#include "shm/base/size.h"

#define MAX_INDEX_BYTES (256 * MIB)

static bool starts_with(const char *text, size_t text_bytes, const char *mark) {
    return text_bytes >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0;
}

static int parse_utf8(const char *text, size_t text_bytes, json_t **root, struct error *error) {
    size_t bom_bytes = starts_with(text, text_bytes, "\xef\xbb\xbf") ? 3 : 0;
    json_error_t problem;
    *root = json_loadb(text + bom_bytes, text_bytes - bom_bytes, JSON_REJECT_DUPLICATES, &problem);
    if (*root)
        return 0;
    return error_set(error, EINVAL, "it is not valid JSON at line %d, column %d: %s", problem.line,
                     problem.column, problem.text);
}

/* As Windows PowerShell saves text. */
static int parse_utf16(const char *text, size_t text_bytes, json_t **root, struct error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return error_set(error, EINVAL, "it is UTF-16; save it as UTF-8");
    size_t room = 2 * text_bytes;
    char *converted = memory_allocate(room);
    char *in = (char *)text;
    char *out = converted;
    int result = iconv(converter, &in, &text_bytes, &out, &room) == (size_t)-1
                     ? error_set(error, EINVAL, "it is damaged UTF-16 at byte %td", in - text)
                     : parse_utf8(converted, (size_t)(out - converted), root, error);
    free(converted);
    iconv_close(converter);
    return result;
}

static bool stays_inside(const char *file) {
    return *file && *file != '/' && strncmp(file, "../", 3) != 0 && !strstr(file, "/../");
}

static int check_entry(const char *tensor, json_t *value, struct error *error) {
    const char *file = json_string_value(value);
    if (!file)
        return error_set(error, EINVAL, "the file of tensor \"%s\" is not a string", tensor);
    const char *simplest = file;
    while (strncmp(simplest, "./", 2) == 0)
        simplest += 2;
    if (!stays_inside(simplest))
        return error_set(error, EINVAL,
                         "tensor \"%s\" is in \"%s\", which is no path inside the index's folder",
                         tensor, file);
    if (simplest != file)
        json_string_set(value, simplest);
    return 0;
}

static int check_weight_map(json_t *map, struct error *error) {
    if (!json_is_object(map))
        return error_set(error, EINVAL,
                         "it is JSON, but not a checkpoint's index: it has no \"weight_map\" "
                         "object; give the *.index.json, a *.safetensors file or their folder");
    if (json_object_size(map) == 0)
        return error_set(error, EINVAL, "its \"weight_map\" is empty");
    const char *tensor;
    json_t *value;
    json_object_foreach(map, tensor, value) {
        int result = check_entry(tensor, value, error);
        if (result < 0)
            return result;
    }
    return 0;
}

int index_parse(const char *text, size_t text_bytes, json_t **weight_map, struct error *error) {
    bool utf16 =
        starts_with(text, text_bytes, "\xff\xfe") || starts_with(text, text_bytes, "\xfe\xff");
    json_t *root = NULL;
    int result = (utf16 ? parse_utf16 : parse_utf8)(text, text_bytes, &root, error);
    json_t *map = json_object_get(root, "weight_map");
    if (result == 0)
        result = check_weight_map(map, error);
    if (result == 0)
        *weight_map = json_incref(map);
    json_decref(root);
    return result;
}

static int read_open_file(const struct input_file *file, json_t **weight_map, struct error *error) {
    struct preamble preamble;
    int result = preamble_read(file, &preamble, error);
    if (result < 0)
        return result;
    if (preamble.file_bytes > MAX_INDEX_BYTES)
        return error_set(error, E2BIG, "%s has %s; the limit for an index is %s", file->path,
                         size_format(preamble.file_bytes).text, size_format(MAX_INDEX_BYTES).text);
    char *text = memory_allocate(preamble.file_bytes);
    result = input_file_read(file, 0, text, preamble.file_bytes, error);
    if (result == 0) {
        result = preamble_refuse_foreign(&preamble, error);
        if (result == 0)
            result = index_parse(text, preamble.file_bytes, weight_map, error);
        if (result < 0)
            error_prefix(error, "%s: ", file->path);
    }
    free(text);
    return result;
}

int index_read(const char *path, json_t **weight_map, struct error *error) {
    struct input_file file;
    int result = input_file_open(&file, path, error);
    if (result == 0)
        result = read_open_file(&file, weight_map, error);
    input_file_close(&file);
    return result;
}
