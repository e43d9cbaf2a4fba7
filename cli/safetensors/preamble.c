#include "cli/safetensors/preamble.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cli/safetensors/format.h"
#include "shm/base/macros.h"

#define CONVERT "; convert it with safetensors.torch.save_file()"
#define PICKLE "a pickle, as an old torch.save() writes" CONVERT
#define WEB_PAGE "a web page, so the download went wrong; fetch the file itself"

static const struct {
    const char *magic;
    const char *kind;
} foreign_kinds[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with \"git lfs pull\""},
    {"PK\x03\x04", "a zip archive, as torch.save() and numpy.savez() write" CONVERT},
    {"\x80\x02", PICKLE},
    {"\x80\x03", PICKLE},
    {"\x80\x04", PICKLE},
    {"\x80\x05", PICKLE},
    {"GGUF", "a GGUF model; use the model's safetensors files"},
    {"\x93NUMPY", "a NumPy array; convert it with safetensors.numpy.save_file()"},
    {"\x89HDF", "an HDF5 file; use the model's safetensors files"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {"<!DOCTYPE", WEB_PAGE},
    {"<!doctype", WEB_PAGE},
    {"<html", WEB_PAGE},
};

int preamble_read(const struct input_file *file, struct preamble *preamble, struct error *error) {
    *preamble = (struct preamble){.file_bytes = (uint64_t)file->status.st_size};
    preamble->size_bytes = MIN(sizeof preamble->bytes, preamble->file_bytes);
    return input_file_read(file, 0, preamble->bytes, preamble->size_bytes, error);
}

static bool starts_with(const struct preamble *preamble, const char *magic) {
    return preamble->size_bytes >= strlen(magic) &&
           memcmp(preamble->bytes, magic, strlen(magic)) == 0;
}

static uint64_t length_field(const struct preamble *preamble) {
    uint64_t length;
    memcpy(&length, preamble->bytes, sizeof length);
    return le64toh(length);
}

static bool opens_object(const struct preamble *preamble, size_t at) {
    while (at < preamble->size_bytes && preamble->bytes[at] &&
           strchr(" \t\r\n", preamble->bytes[at]))
        at++;
    return at < preamble->size_bytes && preamble->bytes[at] == '{';
}

/* A true length can start with any magic number, so this is asked before those are. */
static bool looks_like_safetensors(const struct preamble *preamble) {
    return length_field(preamble) <= MAX_HEADER_BYTES && opens_object(preamble, LENGTH_FIELD_BYTES);
}

bool preamble_is_json(const struct preamble *preamble) {
    if (looks_like_safetensors(preamble))
        return false;
    size_t bom_bytes = starts_with(preamble, "\xef\xbb\xbf") ? 3 : 0;
    return opens_object(preamble, bom_bytes) && !memchr(preamble->bytes, 0, preamble->size_bytes);
}

int preamble_refuse_foreign(const struct preamble *preamble, struct error *error) {
    if (preamble->file_bytes == 0)
        return error_set(error, EINVAL, "it is empty");
    for (size_t i = 0; i < ARRAY_COUNT(foreign_kinds); i++) {
        if (starts_with(preamble, foreign_kinds[i].magic) && !looks_like_safetensors(preamble))
            return error_set(error, EINVAL, "it is %s", foreign_kinds[i].kind);
    }
    return 0;
}

int preamble_header_bytes(const struct preamble *preamble, uint64_t *header_bytes,
                          struct error *error) {
    int result = preamble_refuse_foreign(preamble, error);
    if (result < 0)
        return result;
    if (preamble->file_bytes < LENGTH_FIELD_BYTES)
        return error_set(error, EINVAL,
                         "it is truncated: it has %" PRIu64 " bytes, and the header's length alone "
                         "takes %d",
                         preamble->file_bytes, LENGTH_FIELD_BYTES);
    uint64_t length = length_field(preamble);
    if (length == 0 || length > MAX_HEADER_BYTES)
        return error_set(error, EINVAL,
                         "it is not a safetensors file: its header length would be %" PRIu64
                         " bytes, not 1 to %d",
                         length, MAX_HEADER_BYTES);
    if (length > preamble->file_bytes - LENGTH_FIELD_BYTES)
        return error_set(error, EINVAL,
                         "it is truncated: its header needs %" PRIu64 " bytes, but only %" PRIu64
                         " follow; copy or download it again",
                         length, preamble->file_bytes - LENGTH_FIELD_BYTES);
    *header_bytes = length;
    return 0;
}
