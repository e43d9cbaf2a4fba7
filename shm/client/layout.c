/* The public face of the geometry. */
#include <tarena/layout.h>

#include "shm/client/last_error.h"
#include "shm/layout/box.h"
#include "shm/layout/mesh.h"
#include "shm/layout/ragged.h"

PUBLIC int tarena_layout_mesh(int32_t ndim, const int64_t *shape,
                              const struct tarena_placement *placements, size_t placement_count,
                              int64_t *local_shape, struct tarena_mesh_box *boxes,
                              size_t capacity) {
    if ((placement_count > 0 && !placements) || (ndim > 0 && !local_shape) ||
        (capacity > 0 && !boxes))
        return fail_null("an argument");
    uint64_t elements;
    return shape_check(TARENA_UINT8, ndim, shape, &elements, last_error())
               ?: mesh_place(ndim, shape, placements, placement_count, local_shape, boxes, capacity,
                             last_error());
}

PUBLIC int tarena_layout_ragged(const struct tarena_param *param,
                                const struct tarena_ragged *sharding, int64_t *bounds) {
    if (!param || !sharding || !bounds)
        return fail_null("an argument");
    return check_sized(sharding, sizeof *sharding, "tarena_ragged")
               ?: ragged_bounds(param, sharding, bounds, last_error());
}

PUBLIC int tarena_layout_grouped(const struct tarena_param *params, size_t count,
                                 const struct tarena_ragged *sharding, int64_t *param_offsets,
                                 int64_t *bounds) {
    if ((count > 0 && (!params || !param_offsets)) || !sharding || !bounds)
        return fail_null("an argument");
    return check_sized(sharding, sizeof *sharding, "tarena_ragged")
               ?: grouped_bounds(params, count, sharding, param_offsets, bounds, last_error());
}

PUBLIC int tarena_layout_share(const struct tarena_param *param, int32_t prefix_dims,
                               int64_t param_offset, int64_t start, int64_t end,
                               struct tarena_share *share) {
    if (!param || !share)
        return fail_null("an argument");
    return ragged_share(param, prefix_dims, param_offset, start, end, share, last_error());
}

PUBLIC int tarena_layout_range(int32_t ndim, const int64_t *shape, int64_t first, int64_t count,
                               struct tarena_range_box *boxes) {
    return boxes ? range_boxes(ndim, shape, first, count, boxes, last_error())
                 : fail_null("the place for the boxes");
}
