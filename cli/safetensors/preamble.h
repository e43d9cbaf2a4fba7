/* What a file's first bytes say about it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cli/support/input_file.h"

struct preamble {
    unsigned char bytes[64];
    size_t size_bytes; /* less only if the file is shorter */
    uint64_t file_bytes;
};

int preamble_read(const struct input_file *file, struct preamble *preamble, struct error *error);

/* Whether it starts like a JSON object, as an index does. */
bool preamble_is_json(const struct preamble *preamble);

/* Fails, saying what the file is instead, if it is of a well-known other kind. */
int preamble_refuse_foreign(const struct preamble *preamble, struct error *error);

/* The length of a safetensors header that the file has room for. */
int preamble_header_bytes(const struct preamble *preamble, uint64_t *header_bytes,
                          struct error *error);
