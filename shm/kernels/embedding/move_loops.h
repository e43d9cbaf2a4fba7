/* The loops that copy ids and rows, compiled once for each instruction set. */
#pragma once

#include "shm/kernels/embedding/vectors.h"

#define BLOCK_IDS 128
#define IDS_AHEAD_BYTES 4096

/* The result's top bit is set if any of them is outside the table. */
INLINE uint64_t widen_ids(int64_t *rows, const char *ids, int64_t id_bytes, int64_t count,
                          uint64_t table_rows) {
    for (int64_t at = 0; at < count; at++)
        rows[at] = id_bytes == 4 ? ((const int32_t *)ids)[at] : ((const int64_t *)ids)[at];
    /* Only the copy is checked, so the compiler must not go back to the original. */
    __asm__ volatile("" : : "r"(rows) : "memory");
    uint64_t signs = 0;
    for (int64_t at = 0; at < count; at++)
        signs |= (uint64_t)rows[at] | (table_rows - 1 - (uint64_t)rows[at]);
    return signs;
}

/* The ids come from another core, and the next ones do so while a block is checked. */
INLINE uint64_t widen_in_blocks(int64_t *rows, const char *ids, int64_t id_bytes, int64_t first,
                                int64_t end, uint64_t table_rows) {
    uint64_t signs = 0;
    for (; first + BLOCK_IDS <= end; first += BLOCK_IDS) {
        const char *block = ids + first * id_bytes;
        for (int64_t at = 0; at < BLOCK_IDS * id_bytes; at += LINE)
            prefetch_read(block, at + IDS_AHEAD_BYTES);
        for (int64_t at = 0; at < BLOCK_IDS * (int64_t)sizeof *rows; at += LINE)
            prefetch_write((const char *)(rows + first), at + IDS_AHEAD_BYTES);
        signs |= widen_ids(rows + first, block, id_bytes, BLOCK_IDS, table_rows);
    }
    if (first < end)
        signs |= widen_ids(rows + first, ids + first * id_bytes, id_bytes, end - first, table_rows);
    return signs;
}

TARGET static uint32_t copy_ids(const struct embed_shard *shard,
                                const struct embed_request *request, int64_t *rows, uint32_t first,
                                uint32_t end) {
    uint64_t table_rows = (uint64_t)shard->table_rows, shard_rows = (uint64_t)shard->rows;
    int64_t first_row = shard->first_row, padding_id = request->padding_id;
    uint64_t signs = request->id_dtype == TARENA_INT32
                         ? widen_in_blocks(rows, request->ids, 4, first, end, table_rows)
                         : widen_in_blocks(rows, request->ids, 8, first, end, table_rows);
    for (uint32_t at = first; signs >> 63 && at < end; at++)
        if ((uint64_t)rows[at] >= table_rows)
            return at;
    if (shard_rows == table_rows && padding_id < 0)
        return end;
    for (uint64_t at = first; at < end; at++) {
        int64_t id = rows[at];
        int64_t row = (uint64_t)(id - first_row) < shard_rows ? id - first_row : EMBED_ELSEWHERE;
        rows[at] = id == padding_id ? EMBED_PADDING : row;
    }
    return end;
}

/* Prefetches a line of `coming` for each that it copies, if it `prefetches`. */
INLINE void copy_row(char *to, const char *from, int64_t bytes, bool stream, bool prefetches,
                     const char *coming) {
    int64_t at = 0;
    for (; at + LINE <= bytes; at += LINE) {
        if (prefetches)
            prefetch_read(coming, at);
        UNROLLED for (int64_t part = 0; part < LINE; part += VECTOR_BYTES) {
            if (stream)
                store_streaming(to + at + part, load_words(from + at + part));
            else
                store_words(to + at + part, load_words(from + at + part));
        }
    }
    if (stream || at == bytes)
        return;
    if (prefetches)
        prefetch_read(coming, at);
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        store_words(to + at, load_words(from + at));
    if (at < bytes)
        store_part(to + at, load_part(from + at, bytes - at), bytes - at);
}

INLINE uint32_t moves_ahead(int64_t row_bytes) {
    return rows_ahead(is_scouted(row_bytes) ? 2 * row_bytes : row_bytes);
}

INLINE void move_rows(int64_t bytes, const struct row_move move, bool writes, bool stream) {
    const struct embed_shard shard = *move.shard;
    uint64_t ahead = moves_ahead(bytes), last = move.end - 1;
    bool straddles = straddle_lines(shard.values, shard.stride_bytes);
    char *outside = move.buffer.data + move.first * move.buffer.stride_bytes;
    for (uint64_t at = move.first; at < move.stop; at++, outside += move.buffer.stride_bytes) {
        int64_t slot = move.slots[at], coming_slot = move.slots[MIN(at + ahead, last)];
        if (unlikely(slot < 0))
            continue;
        const char *coming = address_ahead(shard.values, coming_slot * shard.stride_bytes);
        char *row = shard.values + slot * shard.stride_bytes;
        if (is_scouted(bytes))
            prefetch_far(shard.values, move.slots[MIN(at + 2 * ahead, last)] * shard.stride_bytes);
        if (unlikely(straddles))
            prefetch_read(coming, bytes - 1);
        copy_row(writes ? row : outside, writes ? outside : row, bytes, stream, true, coming);
    }
    if (stream)
        finish_streaming();
}

TARGET static void write_rows(const struct row_move *move) {
    move_rows(embed_row_bytes(move->shard), *move, true, false);
}

/* A loop over the lines of a short row would cost as much as copying them. */
INLINE void gather_by_length(const struct row_move *move, bool stream) {
    int64_t bytes = embed_row_bytes(move->shard);
    if (bytes == LINE)
        move_rows(LINE, *move, false, stream);
    else if (bytes == 2 * LINE)
        move_rows(2 * LINE, *move, false, stream);
    else if (bytes == 4 * LINE)
        move_rows(4 * LINE, *move, false, stream);
    else
        move_rows(bytes, *move, false, stream);
}

TARGET static void gather_rows(const struct row_move *move) {
    if (move->stream)
        gather_by_length(move, true);
    else
        gather_by_length(move, false);
}

INLINE uint32_t expand_groups(const struct row_move move, const struct embed_groups *groups,
                              uint32_t group, bool stream) {
    const struct embed_shard shard = *move.shard;
    const struct embed_term *terms = groups->terms;
    const uint32_t *starts = groups->starts;
    int64_t bytes = embed_row_bytes(&shard);
    uint32_t ahead = moves_ahead(bytes), last = move.end - 1;
    for (uint32_t at = move.first; at < move.stop; at++) {
        int64_t coming_slot = move.slots[MIN(group + ahead, last)];
        const char *coming = shard.values + coming_slot * shard.stride_bytes;
        if (is_scouted(bytes))
            prefetch_far(shard.values,
                         move.slots[MIN(group + 2 * ahead, last)] * shard.stride_bytes);
        prefetch_read(coming, bytes - 1);
        copy_row(move.buffer.data + terms[at].source * move.buffer.stride_bytes,
                 shard.values + move.slots[group] * shard.stride_bytes, bytes, stream, true,
                 coming);
        group += at + 1 == starts[group + 1];
    }
    if (stream)
        finish_streaming();
    return group;
}

TARGET static uint32_t expand_rows(const struct row_move *move, const struct embed_groups *groups,
                                   uint32_t group) {
    return move->stream ? expand_groups(*move, groups, group, true)
                        : expand_groups(*move, groups, group, false);
}
