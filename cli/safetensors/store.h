/* Streams planned tensors into a safetensors file. */
#pragma once

#include "cli/output/progress.h"
#include "cli/safetensors/plan.h"
#include "cli/support/atomic_file.h"

/* Opens `file`, fills it and syncs it. The caller publishes it, and closes it in any case. */
int store_part(tarena_reader *reader, const struct planned_part *part, const json_t *metadata,
               const char *path, struct atomic_file *file, struct progress *progress,
               struct error *error);
