#include "dataplane/ops/place.h"

#include "shm/channel/wire.h"
#include "shm/layout/dtype.h"

int place_take(struct op *op, struct cursor *body, int32_t dtype, int32_t ndim,
               const int64_t *shape, struct place *place) {
    struct wire_place header;
    cursor_read(body, &header, sizeof header);
    wire_take_dims(body, place->strides, ndim);
    const struct handle *handle = handles_find(&op_session(op)->handles, header.handle);
    if (body->failed)
        return op_malformed(op);
    if (!handle || handle->kind != HANDLE_BUFFER || !handle->object)
        return error_set(op_error(op), EBADF, "the array's arena buffer has been released");
    place->extent = handle->object;
    place->array = (struct tarena_array){NULL, dtype, ndim, shape, place->strides};
    uint64_t start = header.offset_bytes - place->extent->offset_bytes;
    int64_t low;
    int64_t high;
    if (start >= place->extent->size_bytes || !array_reach(&place->array, &low, &high) ||
        (uint64_t)-low > start || (uint64_t)high > place->extent->size_bytes - start)
        return error_set(op_error(op), EINVAL, "the array reaches outside its arena buffer");
    place->array.data = op->server->arena.base + header.offset_bytes;
    return 0;
}

void place_keep(struct op *op, struct extent **kept, const struct place *place) {
    if (place)
        extent_pin(&op->server->arena, place->extent);
    if (*kept)
        extent_unpin(&op->server->arena, *kept);
    *kept = place ? place->extent : NULL;
}

void place_copy_start(struct op *op, struct place_copy *copy, const struct place *place,
                      const struct piece *piece, struct extent *extent, enum direction direction,
                      uint64_t request_bytes) {
    struct arena *arena = &op->server->arena;
    struct strided_copy strided;
    piece_bind(piece, arena->base, &place->array, direction, &strided);
    copy_job_init(&copy->job, &strided, request_bytes);
    copy->pinned = extent;
    extent_pin(arena, extent);
    op->job = &copy->job;
    op->server->traffic.daemon_copied_bytes +=
        (uint64_t)(piece->elements * dtype_size(piece->dtype));
}

void place_copy_end(struct op *op, struct place_copy *copy) {
    if (!op->job)
        return;
    op->job = NULL;
    extent_unpin(&op->server->arena, copy->pinned);
}

bool place_copy_advance(struct op *op, struct place_copy *copy, int64_t *budget_bytes) {
    if (op->job &&
        (*budget_bytes <= 0 || !copier_advance(op->server->copier, op->job, budget_bytes)))
        return false;
    place_copy_end(op, copy);
    return true;
}
