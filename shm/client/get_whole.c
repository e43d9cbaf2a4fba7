#include "shm/client/get_whole.h"

#include "shm/client/mapping.h"
#include "shm/client/transfer.h"

/* Field by field: a struct that is built and then copied is read back before its stores have
 * settled, and they wait behind those to the ring. */
#define PUT_FIELD(at, type, field, value)                                          \
    memcpy((at) + offsetof(type, field), &(__typeof__(((type *)0)->field)){value}, \
           sizeof(((type *)0)->field))

static char *put_name(char *at, const char *name, size_t size) {
    if (size > 8)
        return mempcpy(at, name, size);
    for (const char *end = name + size; name != end && *name;)
        *at++ = *name++;
    return at;
}

struct request *get_whole_send(tarena_queue *queue, uint32_t hold, const char *set,
                               const struct tarena_get_item *item, uint64_t *version) {
    const struct link *link = queue->link;
    struct request *request = queue->spare;
    if (!item || item->size != sizeof *item || item->slice_count > TARENA_MAX_DIMS ||
        (item->slice_count > 0 && !item->slices) || item->flags != 0 || !request ||
        queue->in_flight == queue->capacity || link->broken != 0)
        return NULL;
    const struct tarena_array *array = &item->destination;
    uint32_t whole_bytes = transfer_plain_bytes(array);
    size_t set_bytes = hold == 0 && set ? strlen(set) : 0;
    size_t name_bytes = item->name ? strlen(item->name) : 0;
    size_t size = sizeof(struct request_header) + (hold == 0 ? sizeof(uint32_t) + set_bytes : 0) +
                  sizeof(struct wire_pick) + name_bytes + item->slice_count * sizeof *item->slices +
                  (size_t)array->ndim * sizeof(int64_t);
    char longer[4 * CELL_DATA_BYTES];
    if (whole_bytes == 0 || (hold == 0 && set_bytes == 0) || (item->name && name_bytes == 0) ||
        size > sizeof longer || mapping_holds(link, link->writable, array->data) ||
        mapping_is_read_only(queue->link, array->data))
        return NULL;
    char *cell = size <= CELL_DATA_BYTES ? port_next_cell(&queue->port) : NULL;
    char *at = cell ?: longer;
    uint64_t sequence = queue_next_sequence(queue);
    PUT_FIELD(at, struct request_header, sequence, sequence);
    PUT_FIELD(at, struct request_header, client_id, link->client_id);
    PUT_FIELD(at, struct request_header, type, REQUEST_GET);
    PUT_FIELD(at, struct request_header, handle, hold);
    PUT_FIELD(at, struct request_header, count, 1);
    at += sizeof(struct request_header);
    if (hold == 0)
        at = put_name(mempcpy(at, &(uint32_t){(uint32_t)set_bytes}, sizeof(uint32_t)), set,
                      set_bytes);
    PUT_FIELD(at, struct wire_pick, name_bytes, (uint16_t)name_bytes);
    PUT_FIELD(at, struct wire_pick, slice_count, (uint8_t)item->slice_count);
    PUT_FIELD(at, struct wire_pick, flags, 0);
    PUT_FIELD(at, struct wire_pick, dtype, (uint8_t)array->dtype);
    PUT_FIELD(at, struct wire_pick, ndim, (uint8_t)array->ndim);
    at = item->name ? put_name(at + sizeof(struct wire_pick), item->name, name_bytes)
                    : at + sizeof(struct wire_pick);
    for (uint32_t i = 0; i < item->slice_count; i++)
        at = mempcpy(at, &item->slices[i], sizeof item->slices[i]);
    for (int dim = 0; dim < array->ndim; dim++) {
        request->only_shape[dim] = array->shape[dim];
        at = mempcpy(at, &array->shape[dim], sizeof(int64_t));
    }
    if (cell)
        port_send_cell(&queue->port, (uint32_t)size);
    else if (!port_has_room(&queue->port, 4) || !port_send(&queue->port, longer, size))
        return NULL;

    queue_reuse_request(queue, request);
    request->kind = &get_kind;
    request->out = version;
    request->whole_bytes = whole_bytes;
    /* For the general path, should the answer be more than one dense piece. */
    request->only_array =
        (struct tarena_array){array->data, array->dtype, array->ndim, request->only_shape, NULL};
    request->transfer.arrays = (const char *)&request->only_array;
    request->transfer.count = 1;
    request->transfer.into_arrays = true;
    queue_occupy_slot(queue, request, sequence);
    return request;
}
