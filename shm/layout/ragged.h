/* Ragged shards and grouped buckets. <tarena/layout.h> defines them; all input is checked here. */
#pragma once

#include <tarena/layout.h>

#include "shm/base/error.h"

int ragged_bounds(const struct tarena_param *param, const struct tarena_ragged *sharding,
                  int64_t *bounds, struct error *error);

/* On failure, the outputs may have been written. */
int grouped_bounds(const struct tarena_param *params, size_t count,
                   const struct tarena_ragged *sharding, int64_t *param_offsets, int64_t *bounds,
                   struct error *error);

int ragged_share(const struct tarena_param *param, int32_t prefix_dims, int64_t param_offset,
                 int64_t start, int64_t end, struct tarena_share *share, struct error *error);

int range_boxes(int32_t ndim, const int64_t *shape, int64_t first, int64_t count,
                struct tarena_range_box *boxes, struct error *error);
