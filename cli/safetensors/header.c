#include "cli/safetensors/header.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cli/safetensors/format.h"
#include "cli/support/memory.h"
#include "shm/base/name.h"
#include "shm/layout/box.h"
#include "shm/layout/dtype.h"

/* The outer object is walked here and jansson reads one member at a time, since a tree of the
 * whole header would take a kilobyte for each tensor. */
struct scanner {
    const char *text;
    size_t size;
    size_t at;
};

static void skip_blanks(struct scanner *scanner) {
    while (scanner->at < scanner->size && scanner->text[scanner->at] &&
           strchr(" \t\r\n", scanner->text[scanner->at]))
        scanner->at++;
}

static bool take(struct scanner *scanner, char token) {
    skip_blanks(scanner);
    bool found = scanner->at < scanner->size && scanner->text[scanner->at] == token;
    scanner->at += found;
    return found;
}

static int not_json(size_t at, const char *problem, struct error *error) {
    return error_set(error, EINVAL, "the header is not valid JSON at its byte %zu: %s", at,
                     problem);
}

static int take_value(struct scanner *scanner, json_t **value, struct error *error) {
    json_error_t problem;
    *value = json_loadb(scanner->text + scanner->at, scanner->size - scanner->at,
                        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES |
                            JSON_ALLOW_NUL,
                        &problem);
    scanner->at += (size_t)problem.position;
    if (!*value && json_error_code(&problem) == json_error_numeric_overflow)
        return error_set(error, EOVERFLOW, "a number in the header overflows 63 bits: %s",
                         problem.text);
    return *value ? 0 : not_json(scanner->at, problem.text, error);
}

static bool read_counts(const json_t *array, int64_t *counts) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        counts[i] = json_integer_value(item);
        if (!json_is_integer(item) || counts[i] < 0)
            return false;
    }
    return json_is_array(array);
}

static int read_dtype(const json_t *value, int32_t *dtype, struct error *error) {
    const char *name = json_string_value(value);
    if (!name || strlen(name) != json_string_length(value))
        return error_set(error, EINVAL, "\"dtype\" is missing or not a name");
    *dtype = safetensors_dtype_from_name(name);
    if (*dtype != 0)
        return 0;
    if (strcmp(name, "F4") == 0 || strcmp(name, "F6_E2M3") == 0 || strcmp(name, "F6_E3M2") == 0)
        return error_set(error, ENOTSUP,
                         "the dtype %s is smaller than a byte, which tarena does not have; "
                         "save it packed, as U8",
                         name);
    return error_set(error, EINVAL, "unknown dtype \"%s\"", name);
}

static int read_entry(const json_t *value, struct header_entry *entry, struct error *error) {
    if (!json_is_object(value))
        return error_set(error, EINVAL, "it is not an object with dtype, shape and data_offsets");
    int result = read_dtype(json_object_get(value, "dtype"), &entry->dtype, error);
    if (result < 0)
        return result;

    const json_t *shape = json_object_get(value, "shape");
    if (json_array_size(shape) > TARENA_MAX_DIMS)
        return error_set(error, E2BIG, "it has %zu dimensions; the limit is %d",
                         json_array_size(shape), TARENA_MAX_DIMS);
    if (!read_counts(shape, entry->shape))
        return error_set(error, EINVAL, "\"shape\" must be a list of whole numbers, none negative");
    entry->ndim = (int32_t)json_array_size(shape);
    result = shape_check(entry->dtype, entry->ndim, entry->shape, &entry->size_bytes, error);
    if (result < 0)
        return result;

    const json_t *offsets = json_object_get(value, "data_offsets");
    int64_t range[2] = {0};
    if (json_array_size(offsets) != 2 || !read_counts(offsets, range) || range[1] < range[0])
        return error_set(error, EINVAL, "\"data_offsets\" must be [begin, end], 0 <= begin <= end");
    entry->offset = (uint64_t)range[0];
    if ((uint64_t)(range[1] - range[0]) != entry->size_bytes)
        return error_set(error, EINVAL,
                         "%s %s takes %" PRIu64 " bytes, but its data_offsets span %" PRId64,
                         dtype_name(entry->dtype), shape_format(entry->ndim, entry->shape).text,
                         entry->size_bytes, range[1] - range[0]);
    return 0;
}

int metadata_check(json_t *metadata, struct error *error) {
    if (!json_is_object(metadata))
        return error_set(error, EINVAL, "it is not a JSON object");
    const char *key;
    const json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value))
            return error_set(error, EINVAL, "the value of \"%s\" is not a string", key);
    }
    return 0;
}

static int add_metadata(json_t *value, struct header *header, struct error *error) {
    if (json_is_null(value))
        return 0;
    header->metadata = json_incref(value);
    int result = metadata_check(value, error);
    if (result < 0)
        error_prefix(error, METADATA_KEY ": ");
    return result;
}

static int add_tensor(const char *name, const json_t *value, struct header *header,
                      struct error *error) {
    if (header->count == TARENA_MAX_TENSORS)
        return error_set(error, E2BIG, "it has more than %d tensors, the limit of a version",
                         TARENA_MAX_TENSORS);
    struct header_entry entry = {0};
    int result = read_entry(value, &entry, error);
    if (result < 0) {
        error_prefix(error, "tensor \"%s\": ", name);
        return result;
    }
    entry.name = string_copy(name);
    header->entries = memory_grow(header->entries, header->count, sizeof entry);
    header->entries[header->count++] = entry;
    return 0;
}

static int check_key(const json_t *key, json_t *seen, struct error *error) {
    const char *name = json_string_value(key);
    int result = name_check((struct text){name, json_string_length(key)}, "tensor name", error);
    if (result < 0)
        return result;
    if (json_object_get(seen, name))
        return error_set(error, EINVAL, "the header has the name \"%s\" twice", name);
    json_object_set_new_nocheck(seen, name, json_true());
    return 0;
}

static int read_member(struct scanner *scanner, json_t *seen, struct header *header,
                       struct error *error) {
    json_t *key = NULL;
    json_t *value = NULL;
    int result = take_value(scanner, &key, error);
    if (result == 0 && !(json_is_string(key) && take(scanner, ':')))
        result = not_json(scanner->at, "a name in quotes and ':' expected", error);
    if (result == 0)
        result = check_key(key, seen, error);
    if (result == 0)
        result = take_value(scanner, &value, error);
    if (result == 0 && strcmp(json_string_value(key), METADATA_KEY) == 0)
        result = add_metadata(value, header, error);
    else if (result == 0)
        result = add_tensor(json_string_value(key), value, header, error);
    json_decref(key);
    json_decref(value);
    return result;
}

static int read_members(struct scanner *scanner, json_t *seen, struct header *header,
                        struct error *error) {
    if (!take(scanner, '{'))
        return not_json(scanner->at, "'{' expected", error);
    if (!take(scanner, '}')) {
        do {
            int result = read_member(scanner, seen, header, error);
            if (result < 0)
                return result;
        } while (take(scanner, ','));
        if (!take(scanner, '}'))
            return not_json(scanner->at, "',' or '}' expected", error);
    }
    skip_blanks(scanner);
    if (scanner->at < scanner->size)
        return not_json(scanner->at, "only blanks may follow the closing '}'", error);
    return 0;
}

static int compare_places(const void *left, const void *right) {
    const struct header_entry *a = left;
    const struct header_entry *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->size_bytes != b->size_bytes)
        return a->size_bytes < b->size_bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int check_tiling(const struct header *header, uint64_t data_bytes, struct error *error) {
    uint64_t end = 0;
    for (size_t i = 0; i < header->count; i++) {
        const struct header_entry *entry = &header->entries[i];
        if (entry->offset < end)
            return error_set(error, EINVAL,
                             "tensors overlap: \"%s\" begins at data byte %" PRIu64
                             ", but \"%s\" ends at %" PRIu64,
                             entry->name, entry->offset, header->entries[i - 1].name, end);
        if (entry->offset > end)
            return error_set(error, EINVAL,
                             "there is a gap before tensor \"%s\": data bytes %" PRIu64
                             " to %" PRIu64 " belong to no tensor",
                             entry->name, end, entry->offset);
        end += entry->size_bytes;
    }
    if (end > data_bytes)
        return error_set(error, EINVAL,
                         "it is truncated: its tensors need %" PRIu64 " bytes, but only %" PRIu64
                         " follow the header; copy or download it again",
                         end, data_bytes);
    if (end < data_bytes)
        return error_set(error, EINVAL,
                         "it has trailing bytes: its tensors need %" PRIu64 ", but %" PRIu64
                         " follow the header",
                         end, data_bytes);
    return 0;
}

int header_parse(const char *text, size_t text_bytes, uint64_t data_bytes, struct header *header,
                 struct error *error) {
    *header = (struct header){0};
    json_t *seen = json_object();
    int result = read_members(&(struct scanner){text, text_bytes, 0}, seen, header, error);
    json_decref(seen);
    if (result < 0)
        return result;
    if (header->count > 0)
        qsort(header->entries, header->count, sizeof *header->entries, compare_places);
    return check_tiling(header, data_bytes, error);
}

void header_free(struct header *header) {
    for (size_t i = 0; i < header->count; i++)
        free(header->entries[i].name);
    free(header->entries);
    json_decref(header->metadata);
    *header = (struct header){0};
}
