/* The commonest gets need no state machine: those whose whole result is one dense run of one
 * shard, for the library to copy. Anything else, and every error, is left to get.c. */
#pragma once

#include "dataplane/ops/op.h"

/* If the next item is all of a tensor that has one shard, in the arena, takes it and gives its
 * tensor. Otherwise moves nothing. A right `guess` spares the cache miss of a look-up. */
static inline const struct tensor *
take_whole_item(const struct version *version, struct cursor *items, const struct tensor *guess) {
    struct cursor item = *items;
    struct wire_pick pick;
    cursor_read(&item, &pick, sizeof pick);
    struct text name = cursor_take(&item, pick.name_bytes);
    const char *shape = cursor_take(&item, pick.ndim * sizeof(int64_t)).data;
    if (item.failed || pick.slice_count > 0 || pick.flags & ARRAY_IN_ARENA)
        return NULL;
    const struct tensor *tensor =
        guess && text_equal(tensor_name(guess), name) ? guess : version_find_tensor(version, name);
    if (!tensor || !tensor->shards || tensor->index || tensor->dtype != pick.dtype ||
        tensor->ndim != pick.ndim || !extent_is_resident(tensor->shards->extent))
        return NULL;
    for (int dim = 0; dim < pick.ndim; dim++)
        if (memcmp(shape + dim * sizeof(int64_t), &tensor->shape[dim], sizeof(int64_t)) != 0)
            return NULL;
    items->at = item.at;
    return tensor;
}

static inline struct wire_piece whole_piece(const struct tensor *tensor, uint32_t item) {
    const struct shard *shard = tensor->shards;
    return (struct wire_piece){shard->extent->offset_bytes + shard->offset_bytes, item,
                               tensor->dtype, 0};
}

/* Answers a request that is one such get, straight into the ring. False if it is not. */
bool get_whole_at_once(struct channel *channel, const struct request_header *header,
                       struct cursor body);
