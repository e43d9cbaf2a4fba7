#include "shm/channel/wire.h"
#include "shm/client/client.h"
#include "shm/client/get_whole.h"
#include "shm/client/reader.h"
#include "shm/client/transfer.h"

static int check_items(const struct tarena_get_item *items, size_t count) {
    return transfer_check_items(items, count, sizeof *items, "tarena_get_item");
}

/* The header says the rest about the destination. */
static int append_pick(struct bytes *message, const struct tarena_get_item *item,
                       struct wire_pick header) {
    if (unlikely(item->slice_count > MAX_SLICES))
        return fail(ERANGE, "%u dimensions were sliced, but a tensor has at most %d",
                    item->slice_count, TARENA_MAX_DIMS);
    if (unlikely(item->slice_count > 0 && !item->slices))
        return fail_null("the list of slices");
    int status = transfer_measure_name(item->name, &header.name_bytes);
    if (unlikely(status < 0))
        return status;
    header.slice_count = (uint8_t)item->slice_count;
    bytes_append(message, &header, sizeof header);
    bytes_append(message, item->name, header.name_bytes);
    for (uint32_t i = 0; i < item->slice_count; i++)
        bytes_append(message, &item->slices[i], sizeof item->slices[i]);
    return 0;
}

int append_bare_picks(struct bytes *message, const struct tarena_get_item *items, size_t count) {
    int status = check_items(items, count);
    for (size_t i = 0; i < count && status == 0; i++) {
        const struct tarena_get_item *item = transfer_item(items, i);
        status = append_pick(message, item, (struct wire_pick){0});
        if (status < 0)
            transfer_blame(item->name, i, status);
    }
    return status;
}

static int append_item(struct request *request, struct bytes *message,
                       const struct tarena_get_item *item) {
    const struct tarena_array *array = &item->destination;
    if (unlikely(item->flags & ~(TARENA_CAST | TARENA_COPY_IN_LIBRARY)))
        return fail(EINVAL, "unknown get flags 0x%x", item->flags);
    struct wire_place place;
    int where = transfer_admit(request, array, item->flags, &place);
    if (unlikely(where < 0))
        return where;
    struct wire_pick header = {
        .flags = (uint8_t)((unsigned)where | (item->flags & TARENA_CAST ? ARRAY_CAST : 0)),
        .dtype = (uint8_t)array->dtype,
        .ndim = (uint8_t)array->ndim,
    };
    int status = append_pick(message, item, header);
    wire_put_dims(message, array->shape, array->ndim);
    if (where == ARRAY_IN_ARENA)
        transfer_append_place(message, array, &place);
    return status;
}

static int take_window(struct request *request, struct cursor *body) {
    cursor_read(body, &request->version, sizeof request->version);
    struct link *link = request->queue->link;
    int status = link_check(link) ?: transfer_run(request, body);
    /* Our pins end with the daemon, and its successor may have reused what we just copied. */
    return status ?: link_confirm(link);
}

static void end_get(struct request *request, int status) {
    if (status >= 0 && request->out)
        *(uint64_t *)request->out = request->version;
}

const struct request_kind get_kind = {REQUEST_GET, take_window, end_get, false};

static int encode_get(struct request *request, uint32_t hold, const char *set,
                      const struct tarena_get_item *items, size_t count, uint64_t *version) {
    struct bytes *message = request_encode(request, &get_kind, hold, (uint32_t)count);
    request->out = version;
    request->transfer.into_arrays = true;
    int status = check_items(items, count);
    if (status == 0 && hold == 0)
        status = request_append_name(request, set, "set name");
    for (size_t i = 0; i < count && status == 0; i++) {
        const struct tarena_get_item *item = transfer_item(items, i);
        status = append_item(request, message, item);
        if (unlikely(status < 0))
            transfer_blame(item->name, i, status);
    }
    if (unlikely(status < 0 || count == 0))
        return status;
    return transfer_keep(request, &items->destination, items->size, count);
}

/* Ends a call that has begun. */
static int get_now(struct request *request, uint32_t hold, const char *set,
                   const struct tarena_get_item *items, size_t count, uint64_t *version) {
    tarena_queue *queue = request->queue;
    queue_give_request(queue, request);
    bool sent = count == 1 && get_whole_send(queue, hold, set, items, version);
    if (!sent)
        queue_reuse_request(queue, request);
    request->blocking = request->stoppable = true;
    return sent ? call_await(request)
                : call_end(request, encode_get(request, hold, set, items, count, version));
}

static int submit_get(tarena_queue *queue, uint64_t tag, const tarena_reader *reader,
                      const char *set, const struct tarena_get_item *items, size_t count,
                      uint64_t *version) {
    uint32_t hold = reader ? reader->handle : 0;
    struct request *request = NULL;
    if (likely(queue && count == 1 && (!reader || reader->link == queue->link)))
        request = get_whole_send(queue, hold, set, items, version);
    if (request) {
        request->tag = tag;
        queue_announce(queue);
        return 0;
    }
    int status = submit_begin(queue, tag, reader ? reader->link : NULL, &request);
    return submit_end(request, status ?: encode_get(request, hold, set, items, count, version));
}

PUBLIC int tarena_reader_get(tarena_reader *reader, const struct tarena_get_item *items,
                             size_t count) {
    struct request *request;
    int status = reader_call_begin(reader, &request);
    return status ?: get_now(request, reader->handle, NULL, items, count, NULL);
}

PUBLIC int tarena_reader_get_submit(tarena_queue *queue, uint64_t tag, tarena_reader *reader,
                                    const struct tarena_get_item *items, size_t count) {
    return reader ? submit_get(queue, tag, reader, NULL, items, count, NULL)
                  : fail_null("the reader");
}

static inline int get_newest(tarena_client *client, const char *set,
                             const struct tarena_get_item *items, size_t count, uint64_t *version) {
    struct request *request;
    int status = client_call_begin(client, &request);
    if (unlikely(status < 0))
        return status;
    struct link *link = request->queue->link;
    status = get_now(request, 0, set, items, count, version);
    link_release(link);
    return status;
}

PUBLIC int tarena_get(tarena_client *client, const char *set, const struct tarena_get_item *items,
                      size_t count, uint64_t *version) {
    bool touched = false; /* by an earlier attempt */
    for (int retries = 0;;) {
        int status = get_newest(client, set, items, count, version);
        if (likely(status == 0))
            return 0;
        if (strstr(last_error()->message, PARTLY_WRITTEN))
            touched = true;
        else if (touched)
            error_append(last_error(), PARTLY_WRITTEN);
        if (!should_retry(status, &retries))
            return status;
    }
}

PUBLIC int tarena_get_submit(tarena_queue *queue, uint64_t tag, const char *set,
                             const struct tarena_get_item *items, size_t count, uint64_t *version) {
    return submit_get(queue, tag, NULL, set, items, count, version);
}
