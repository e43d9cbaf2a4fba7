/* The parts of messages that have a variable length and that both sides handle. */
#pragma once

#include "shm/base/bytes.h"
#include "shm/channel/protocol.h"
#include "shm/layout/piece.h"

static_assert(sizeof(struct span) == 16 && sizeof(struct piece_dim) == 24 &&
                  sizeof(struct tarena_slice) == 24 && TARENA_MAX_DIMS == 8,
              "these are copied into messages as they are");

/* Word by word: for the usual one or two dimensions, a call to memcpy costs more than the copy. */
static inline void wire_put_dims(struct bytes *message, const int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        bytes_append(message, &values[i], sizeof values[i]);
}

static inline void wire_take_dims(struct cursor *message, int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        cursor_read(message, &values[i], sizeof values[i]);
}

static inline void wire_put_piece(struct bytes *message, uint32_t item, const struct piece *piece) {
    struct wire_piece header = {piece->offset_bytes, item, (uint16_t)piece->dtype,
                                (uint16_t)(piece->whole ? 0 : piece->ndim)};
    bytes_append(message, &header, sizeof header);
    for (int dim = 0; dim < header.ndim; dim++)
        bytes_append(message, &piece->dims[dim], sizeof piece->dims[dim]);
}

/* Takes the rest of a piece whose header has been read, for an item with this array. */
static inline void wire_take_piece(struct cursor *message, const struct wire_piece *header,
                                   const struct tarena_array *array, struct piece *piece) {
    piece->offset_bytes = header->offset_bytes;
    piece->dtype = header->dtype;
    if (header->ndim == 0) {
        piece_cover(piece, array->ndim, array->shape);
        return;
    }
    piece->ndim = array->ndim;
    piece->whole = false;
    piece->elements = 1;
    for (int dim = 0; dim < array->ndim; dim++) {
        cursor_read(message, &piece->dims[dim], sizeof piece->dims[dim]);
        piece->elements *= piece->dims[dim].count;
    }
}
