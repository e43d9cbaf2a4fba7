/* Writes a planned export, so that it appears whole or not at all. */
#pragma once

#include "cli/output/progress.h"
#include "cli/safetensors/plan.h"
#include "cli/safetensors/target.h"

int save_export(tarena_reader *reader, const struct plan *plan, struct target *target,
                struct progress *progress, struct error *error);
