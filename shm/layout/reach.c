#include "shm/layout/reach.h"

#include <stdlib.h>

#include "shm/base/macros.h"
#include "shm/layout/dtype.h"

static uint64_t step_of(const struct piece_dim *dim) {
    return (uint64_t)llabs(dim->stride_bytes);
}

static uint64_t travel_of(const struct piece_dim *dim) {
    return step_of(dim) * (uint64_t)(dim->count - 1);
}

struct reach piece_reach(const struct piece *piece) {
    struct reach reach = {piece->offset_bytes,
                          piece->offset_bytes + (uint64_t)dtype_size(piece->dtype)};
    for (const struct piece_dim *dim = piece->dims; dim < piece->dims + piece->ndim; dim++) {
        if (dim->stride_bytes < 0)
            reach.low_bytes -= travel_of(dim);
        else
            reach.high_bytes += travel_of(dim);
    }
    return reach;
}

/* Gives how many dimensions lie outside the innermost ones that skip no block, and how far those
 * reach. */
static int count_sparse_dims(const struct piece *piece, uint64_t block_bytes,
                             uint64_t *dense_bytes) {
    *dense_bytes = (uint64_t)dtype_size(piece->dtype);
    int count = piece->ndim;
    for (; count > 0; count--) {
        const struct piece_dim *dim = &piece->dims[count - 1];
        if (dim->count > 1 && step_of(dim) >= *dense_bytes + block_bytes)
            break;
        *dense_bytes += travel_of(dim);
    }
    return count;
}

bool piece_skips_no_block(const struct piece *piece, uint64_t block_bytes) {
    uint64_t dense_bytes;
    return count_sparse_dims(piece, block_bytes, &dense_bytes) == 0;
}

void piece_mark_blocks(const struct piece *piece, uint64_t block_bytes, uint64_t start_bytes,
                       uint64_t *bits) {
    uint64_t dense_bytes;
    int sparse_dims = count_sparse_dims(piece, block_bytes, &dense_bytes);
    int64_t runs = 1;
    for (int dim = 0; dim < sparse_dims; dim++)
        runs *= piece->dims[dim].count;
    uint64_t low_bytes = piece_reach(piece).low_bytes - start_bytes;
    for (int64_t run = 0; run < runs; run++) {
        uint64_t at_bytes = low_bytes;
        int64_t rest = run;
        for (int dim = sparse_dims - 1; dim >= 0; rest /= piece->dims[dim--].count)
            at_bytes += (uint64_t)(rest % piece->dims[dim].count) * step_of(&piece->dims[dim]);
        for (uint64_t block = at_bytes / block_bytes;
             block <= (at_bytes + dense_bytes - 1) / block_bytes; block++)
            bits[block / 64] |= UINT64_C(1) << block % 64;
    }
}

static int64_t elements_within(const struct piece *piece, uint64_t most_bytes) {
    uint64_t room_bytes = most_bytes - (uint64_t)dtype_size(piece->dtype);
    int64_t elements = 1;
    for (int at = piece->ndim - 1; at >= 0; at--) {
        const struct piece_dim *dim = &piece->dims[at];
        if (travel_of(dim) > room_bytes)
            return elements * (int64_t)(room_bytes / step_of(dim) + 1);
        room_bytes -= travel_of(dim);
        elements *= dim->count;
    }
    return elements;
}

void piece_next_part(const struct piece *piece, int64_t skip, uint64_t most_bytes,
                     struct piece *part) {
    struct span all[TARENA_MAX_DIMS];
    struct span box[TARENA_MAX_DIMS];
    for (int dim = 0; dim < piece->ndim; dim++)
        all[dim] = (struct span){0, piece->dims[dim].count};
    *part = *piece;
    part->elements = box_next_part(piece->ndim, all, skip, elements_within(piece, most_bytes), box);
    part->whole &= part->elements == piece->elements;
    for (int dim = 0; dim < piece->ndim; dim++) {
        part->offset_bytes += (uint64_t)(box[dim].offset * piece->dims[dim].stride_bytes);
        part->dims[dim].first += box[dim].offset;
        part->dims[dim].count = box[dim].length;
    }
}
