/* The JSON header of one safetensors file. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include <tarena/tarena.h>

#include "shm/base/error.h"

struct header_entry {
    char *name;
    int32_t dtype;
    int32_t ndim;
    int64_t shape[TARENA_MAX_DIMS];
    uint64_t offset; /* from the end of the header */
    uint64_t size_bytes;
};

struct header {
    struct header_entry *entries; /* in the order of their bytes */
    size_t count;
    json_t *metadata; /* an object of strings, or NULL */
};

/* Reads an untrusted header, and checks that its tensors tile the `data_bytes` after it. Free the
 * header even if this fails. */
int header_parse(const char *text, size_t text_bytes, uint64_t data_bytes, struct header *header,
                 struct error *error);

void header_free(struct header *header);

/* Fails unless `metadata` is an object of strings. */
int metadata_check(json_t *metadata, struct error *error);
