/* One or more safetensors files, checked against each other and their index. */
#pragma once

#include <sys/stat.h>

#include "cli/safetensors/header.h"

struct checkpoint_part {
    char *path;
    struct stat status; /* when the header was read */
    uint64_t data_offset;
    struct header header;
};

struct checkpoint {
    struct checkpoint_part *parts;
    size_t part_count;
    size_t tensor_count;
    uint64_t size_bytes; /* of the tensors */
    json_t *metadata;    /* of all parts together, or NULL */
};

/* Reads every header of a file, an index or a folder, but no tensor, and leaves no file open. Free
 * the checkpoint even if this fails. */
int checkpoint_open(const char *path, struct checkpoint *checkpoint, struct error *error);

void checkpoint_free(struct checkpoint *checkpoint);
