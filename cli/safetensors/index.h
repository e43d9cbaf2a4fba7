/* The index of a sharded checkpoint: {"weight_map": {tensor: file, ...}}. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "shm/base/error.h"

/* Gives the weight map of untrusted text: not empty, and every value a path inside the index's
 * folder, in its simplest spelling. */
int index_parse(const char *text, size_t text_bytes, json_t **weight_map, struct error *error);

int index_read(const char *path, json_t **weight_map, struct error *error);
