/* The commonest get, one small result into dense private memory, costs so little that the
 * general path would be most of it. This one sends the same message with less work, and leaves
 * everything else, and every error, to get.c. */
#pragma once

#include "shm/client/queue.h"

extern const struct request_kind get_kind;

/* Sends the get if it is of that kind, and gives its request. `hold` is 0 to go by `set`. */
struct request *get_whole_send(tarena_queue *queue, uint32_t hold, const char *set,
                               const struct tarena_get_item *item, uint64_t *version);

/* Copies the result if the reply is one piece that is the whole of it. False leaves the reply to
 * the general path. */
static inline bool get_whole_finish(struct request *request, const struct bytes *reply) {
    const char *body = reply->data + sizeof(struct reply_header);
    uint64_t offset_bytes;
    if (request->whole_bytes == 0 || request->cancel_status != 0 ||
        reply->size != sizeof(struct reply_header) + sizeof(uint64_t) + sizeof(struct wire_piece))
        return false;
    memcpy(&offset_bytes, body + sizeof(uint64_t) + offsetof(struct wire_piece, offset_bytes),
           sizeof offset_bytes);
    memcpy(request->only_array.data, request->queue->link->readable + offset_bytes,
           request->whole_bytes);
    memcpy(&request->version, body, sizeof request->version);
    request->transfer.begun = true;
    return link_surely_alive(request->queue->link);
}
