/* Streams a checkpoint into a pending version. */
#pragma once

#include "cli/output/progress.h"
#include "cli/safetensors/checkpoint.h"

/* Puts every tensor, and the metadata as a blob. The caller commits. */
int checkpoint_load(const struct checkpoint *checkpoint, tarena_writer *writer,
                    struct progress *progress, struct error *error);
