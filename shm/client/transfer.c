#include "shm/client/transfer.h"

#include "shm/base/name.h"
#include "shm/channel/wire.h"
#include "shm/client/buffer.h"
#include "shm/client/copy_threads.h"
#include "shm/client/mapping.h"
#include "shm/client/queue.h"
#include "shm/kernels/copy.h"
#include "shm/layout/dtype.h"

#define PREFAULT_FROM_BYTES (64 * KIB)
#define BYTES_BETWEEN_STOP_CHECKS (8 * MIB)
/* For each thread. No helper runs during a check, and starting them again takes time. */
#define HELPED_BYTES_BETWEEN_STOP_CHECKS (64 * MIB)

int transfer_check_items(const void *items, size_t count, size_t known_bytes,
                         const char *type_name) {
    if (unlikely(count > TARENA_MAX_TENSORS))
        return fail(E2BIG, "%zu items in one call are above the limit of %d", count,
                    TARENA_MAX_TENSORS);
    if (unlikely(count > 0 && !items))
        return fail_null("the list of items");
    for (size_t i = 0; i < count; i++) {
        const size_t *size = transfer_item(items, i);
        if (unlikely(*size != *(const size_t *)items))
            return fail(EINVAL, "item %zu has another `size` than the first", i);
        int status = likely(*size == known_bytes) ? 0 : check_sized(size, known_bytes, type_name);
        if (unlikely(status < 0))
            return status;
    }
    return 0;
}

int transfer_blame(const char *name, size_t index, int status) {
    if (name && strlen(name) <= TARENA_MAX_NAME_BYTES)
        error_prefix(last_error(), "tensor \"%s\": ", name);
    else if (index > 0)
        error_prefix(last_error(), "item %zu: ", index);
    return status;
}

int transfer_measure_name(const char *name, uint16_t *name_bytes) {
    struct text text = text_of(name);
    *name_bytes = (uint16_t)text.size;
    if (unlikely(name && (text.size == 0 || text.size > TARENA_MAX_NAME_BYTES)))
        return name_check(text, "tensor name", last_error());
    return 0;
}

int transfer_check_strides(const struct tarena_array *array, bool written) {
    int64_t low;
    int64_t high;
    if (!array_reach(array, &low, &high))
        return fail(EOVERFLOW, "the strides %s overflow 63 bits",
                    shape_format(array->ndim, array->strides).text);
    if (written && array_may_overlap(array))
        return fail(EINVAL, "the destination's strides %s put several elements in one place",
                    shape_format(array->ndim, array->strides).text);
    return 0;
}

int transfer_admit(struct request *request, const struct tarena_array *array, uint32_t item_flags,
                   struct wire_place *place) {
    struct transfer *transfer = &request->transfer;
    struct link *link = request->queue->link;
    uint64_t size_bytes;
    int status = shape_check(array->dtype, array->ndim, array->shape, &size_bytes, last_error());
    if (unlikely(status < 0) || size_bytes == 0)
        return status;
    if (unlikely(!array->data))
        return fail_null("the array's data");
    if (array->strides && (status = transfer_check_strides(array, transfer->into_arrays)) < 0)
        return status;
    transfer->total_bytes += size_bytes;
    if (!(item_flags & TARENA_COPY_IN_LIBRARY) && buffer_locate(link, array->data, place)) {
        transfer->daemon_copies = true;
        return ARRAY_IN_ARENA;
    }
    if (unlikely(transfer->into_arrays && mapping_is_read_only(link, array->data)))
        return fail(EINVAL, "the destination is a read-only view of the arena, or a reservation "
                            "whose writer has finished");
    return 0;
}

void transfer_append_place(struct bytes *message, const struct tarena_array *array,
                           const struct wire_place *place) {
    int64_t row_major[TARENA_MAX_DIMS];
    shape_strides(array->ndim, array->shape, row_major);
    bytes_append(message, place, sizeof *place);
    wire_put_dims(message, array->strides ?: row_major, array->ndim);
}

static const struct tarena_array *array_at(const struct transfer *transfer, size_t index) {
    return (const struct tarena_array *)(transfer->arrays + index * transfer->stride);
}

static const int64_t *copy_dims(int64_t **to, const int64_t *values, int ndim) {
    const int64_t *copy = *to;
    for (int dim = 0; dim < ndim; dim++)
        *(*to)++ = values[dim];
    return copy;
}

int transfer_keep(struct request *request, const struct tarena_array *first, size_t stride,
                  size_t count) {
    struct transfer *transfer = &request->transfer;
    transfer->arrays = (const char *)first;
    transfer->stride = stride;
    transfer->count = (uint32_t)count;
    if (request->blocking)
        return 0;
    size_t size = count * sizeof *first;
    for (size_t i = 0; i < count; i++)
        size += 2 * sizeof(int64_t) * (size_t)array_at(transfer, i)->ndim;
    bytes_clear(&request->kept);
    struct tarena_array *kept = bytes_extend(&request->kept, size);
    if (unlikely(!kept))
        return fail_out_of_memory();
    int64_t *dims = (int64_t *)(kept + count);
    for (size_t i = 0; i < count; i++) {
        const struct tarena_array *array = array_at(transfer, i);
        kept[i] = *array;
        kept[i].shape = copy_dims(&dims, array->shape, array->ndim);
        if (array->strides)
            kept[i].strides = copy_dims(&dims, array->strides, array->ndim);
    }
    transfer->arrays = (const char *)kept;
    transfer->stride = sizeof *kept;
    return 0;
}

static void prefault(struct link *link, char *arena, const struct piece *piece) {
    int64_t low = 0;
    int64_t high = dtype_size(piece->dtype);
    for (int dim = 0; dim < piece->ndim; dim++) {
        int64_t reach = (piece->dims[dim].count - 1) * piece->dims[dim].stride_bytes;
        *(reach < 0 ? &low : &high) += reach;
    }
    /* A sparse slice would map far more than it touches. */
    if (high - low <= 16 * piece->elements * dtype_size(piece->dtype))
        link_prefault(link, arena, piece->offset_bytes + (uint64_t)low, (uint64_t)(high - low));
}

__attribute__((noinline)) static int run_piece(struct request *request, char *arena,
                                               const struct piece *piece,
                                               const struct tarena_array *array) {
    struct link *link = request->queue->link;
    uint64_t element_bytes = (uint64_t)dtype_size(piece->dtype);
    bool large = (uint64_t)piece->elements * element_bytes >= PREFAULT_FROM_BYTES;
    if (large && link->prefaulted)
        prefault(link, arena, piece);
    struct strided_copy copy;
    struct copy_plan plan;
    piece_bind(piece, arena, array, request->transfer.into_arrays ? INTO_ARRAY : INTO_ARENA, &copy);
    copy_prepare(&plan, &copy, request->transfer.total_bytes);
    uint32_t threads = link->settings.copy_threads;
    uint64_t chunk_bytes =
        threads > 1 ? threads * HELPED_BYTES_BETWEEN_STOP_CHECKS : BYTES_BETWEEN_STOP_CHECKS;
    uint64_t chunk = large ? copy_chunk_elements(&plan, chunk_bytes, element_bytes) : plan.elements;
    for (uint64_t first = 0; first < plan.elements; first += chunk) {
        if (large && request->stoppable && queue_should_stop(request->queue))
            return fail(EINTR, "the call was interrupted");
        request->transfer.begun = true;
        copy_threads_run(&plan, first, MIN(chunk, plan.elements - first), element_bytes, threads);
    }
    return 0;
}

int transfer_run(struct request *request, struct cursor *pieces) {
    struct transfer *transfer = &request->transfer;
    struct link *link = request->queue->link;
    char *arena = transfer->into_arrays ? link->readable : link->writable;
    while (cursor_left(pieces) > 0) {
        struct wire_piece header;
        cursor_read(pieces, &header, sizeof header);
        if (unlikely(pieces->failed || header.item >= transfer->count ||
                     !dtype_known(header.dtype)))
            return fail(EPROTO, "the reply ring holds garbage");
        const struct tarena_array *array = array_at(transfer, header.item);
        bool whole = header.ndim == 0 && header.dtype == array->dtype;
        size_t size_bytes = whole ? transfer_plain_bytes(array) : 0;
        if (size_bytes > 0) {
            transfer->begun = true;
            if (transfer->into_arrays)
                memcpy(array->data, arena + header.offset_bytes, size_bytes);
            else
                memcpy(arena + header.offset_bytes, array->data, size_bytes);
            continue;
        }
        struct piece piece;
        wire_take_piece(pieces, &header, array, &piece);
        int status = run_piece(request, arena, &piece, array);
        if (status < 0)
            return status;
    }
    return 0;
}
