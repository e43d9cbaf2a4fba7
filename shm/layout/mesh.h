#pragma once

#include <tarena/layout.h>

#include "shm/base/error.h"

/* tarena_layout_mesh(), for a checked shape. */
int mesh_place(int ndim, const int64_t *shape, const struct tarena_placement *placements,
               size_t placement_count, int64_t *local_shape, struct tarena_mesh_box *boxes,
               size_t capacity, struct error *error);
