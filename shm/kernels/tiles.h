/* Transposes through a buffer that fits the first-level cache, so both sides move in whole lines.
 */
#pragma once

#include "shm/kernels/copy.h"

/* For SHAPE_TILES, whose dims[1] is the source's densest dimension. */
void tiles_prepare(struct copy_plan *plan);
void tiles_run(const struct copy_plan *plan, uint64_t first, uint64_t count);
