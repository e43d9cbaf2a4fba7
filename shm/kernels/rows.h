/* Walks a range of a plan row by row, with a second cursor ahead of the copy for prefetching. */
#pragma once

#include "shm/kernels/copy.h"

/* For SHAPE_RUNS and SHAPE_ELEMENTS. */
void rows_prepare(struct copy_plan *plan);
void rows_run(const struct copy_plan *plan, uint64_t first, uint64_t count);
