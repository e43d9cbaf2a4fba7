/* Sums of scaled rows, for bags and for gradients, compiled once for each instruction set. Each
 * column is summed in order, so the size of a vector changes no result. */
#pragma once

#include "shm/kernels/embedding/vectors.h"

/* Half the registers hold sums. */
#define WIDE_TILE (LANES == 16 ? 16 : 8)
#define NARROW_TILE 4

enum addend_kind {
    PLAIN_ROW,    /* from slots, of which none is negative */
    GAPPY_ROW,    /* from slots */
    WEIGHTED_ROW, /* from slots and weights */
    GRADIENT,     /* from terms, into sums that have room for whole vectors */
};

struct addends {
    const char *base;
    int64_t stride_bytes;
    int64_t width;
    const int64_t *slots;
    const float *weights;
    const struct embed_term *terms;
    uint32_t ahead;
    uint32_t prefetch_until; /* the first addend with none that far ahead */
    bool straddles;
};

/* Addends [first, stop) go into `to`, which holds the earlier ones if `resumes`. */
struct sum {
    float *to;
    uint32_t first;
    uint32_t stop;
    bool resumes;
    bool streams; /* only if `to` is whole cache lines */
};

/* Any further, and rows would push each other out of L1. */
INLINE uint32_t addends_ahead(int64_t row_bytes) {
    return row_bytes <= 2 * LINE ? 48 : row_bytes <= 8 * LINE ? 16 : 8;
}

INLINE struct addends addends_at(int32_t dtype, const char *base, int64_t stride_bytes,
                                 int64_t width, uint32_t end) {
    uint32_t ahead = addends_ahead(width * value_bytes(dtype));
    return (struct addends){
        .base = base,
        .stride_bytes = stride_bytes,
        .width = width,
        .ahead = ahead,
        .prefetch_until = end - MIN(ahead, end),
        .straddles = straddle_lines(base, stride_bytes),
    };
}

INLINE void prefetch_tile(const struct addends *rows, const char *base, int64_t row, int64_t bytes,
                          int64_t most_bytes) {
    UNROLLED for (int64_t line = 0; line < most_bytes; line += LINE) {
        prefetch_read(base, row * rows->stride_bytes + line);
    }
    if (unlikely(rows->straddles))
        prefetch_read(base, row * rows->stride_bytes + bytes - 1);
}

INLINE int64_t row_of_addend(enum addend_kind kind, const struct addends *rows, uint64_t at) {
    return kind == GRADIENT ? rows->terms[at].source : rows->slots[at];
}

INLINE void add_tile(int32_t dtype, enum addend_kind kind, const struct addends *rows,
                     const char *base, uint64_t at, floats *totals, int64_t vectors,
                     int64_t lanes) {
    int64_t row = row_of_addend(kind, rows, at);
    if (kind != PLAIN_ROW && unlikely(row < 0))
        return;
    float scale = kind == GRADIENT       ? rows->terms[at].scale
                  : kind == WEIGHTED_ROW ? rows->weights[at]
                                         : 1;
    const char *from = base + row * rows->stride_bytes;
    UNROLLED for (int64_t i = 0; i < vectors; i++) {
        totals[i] += scale * load_values(dtype, from + i * LANES * value_bytes(dtype), lanes);
    }
}

/* Sums `vectors` of `lanes` columns each, in registers. */
INLINE void sum_tile(int32_t dtype, enum addend_kind kind, const struct addends *rows,
                     struct sum sum, int64_t column, int64_t vectors, int64_t lanes) {
    const int64_t size = value_bytes(dtype), kept_lanes = kind == GRADIENT ? LANES : lanes;
    const char *base = rows->base + column * size;
    float *to = sum.to + column;
    floats totals[WIDE_TILE];
    UNROLLED for (int64_t i = 0; i < vectors; i++) {
        totals[i] = (floats){0};
        if (unlikely(sum.resumes))
            totals[i] = load_values(TARENA_FLOAT32, to + i * LANES, kept_lanes);
    }
    uint64_t at = sum.first;
    bool scouts = column == 0 && is_scouted(rows->width * size);
    for (; at < MIN(sum.stop, rows->prefetch_until); at++) {
        if (scouts) {
            uint64_t far = MIN(at + rows->ahead, rows->prefetch_until - 1) + rows->ahead;
            prefetch_far(base, row_of_addend(kind, rows, far) * rows->stride_bytes);
        }
        prefetch_tile(rows, base, row_of_addend(kind, rows, at + rows->ahead),
                      vectors * lanes * size, vectors * LANES * size);
        add_tile(dtype, kind, rows, base, at, totals, vectors, lanes);
    }
    if (kind == PLAIN_ROW && vectors * LANES <= 32) /* the loop itself would cost as much */
        for (; at + 4 <= sum.stop; at += 4)
            UNROLLED for (uint64_t i = 0; i < 4; i++) {
                add_tile(dtype, kind, rows, base, at + i, totals, vectors, lanes);
            }
    for (; at < sum.stop; at++)
        add_tile(dtype, kind, rows, base, at, totals, vectors, lanes);
    UNROLLED for (int64_t i = 0; i < vectors; i++) {
        if (sum.streams)
            store_streaming(to + i * LANES, (words)totals[i]);
        else
            store_floats(to + i * LANES, totals[i], kept_lanes);
    }
}

INLINE void sum_rows(int32_t dtype, enum addend_kind kind, const struct addends *rows,
                     struct sum sum) {
    const int64_t wide = (int64_t)WIDE_TILE * LANES, slim = (int64_t)NARROW_TILE * LANES;
    int64_t column = 0;
    for (; column + wide <= rows->width; column += wide)
        sum_tile(dtype, kind, rows, sum, column, WIDE_TILE, LANES);
    for (; column + slim <= rows->width; column += slim)
        sum_tile(dtype, kind, rows, sum, column, NARROW_TILE, LANES);
    if (column + 2 * (int64_t)LANES <= rows->width) {
        sum_tile(dtype, kind, rows, sum, column, 2, LANES);
        column += 2 * (int64_t)LANES;
    }
    if (column + LANES <= rows->width) {
        sum_tile(dtype, kind, rows, sum, column, 1, LANES);
        column += LANES;
    }
    if (column < rows->width)
        sum_tile(dtype, kind, rows, sum, column, 1, rows->width % LANES);
}

INLINE void divide_row(float *row, int64_t width, float divisor) {
    for (int64_t column = 0; column < width; column += LANES) {
        int64_t lanes = MIN(width - column, LANES);
        store_floats(row + column, load_values(TARENA_FLOAT32, row + column, lanes) / divisor,
                     lanes);
    }
}

INLINE void pool_as(int32_t dtype, int64_t width, enum addend_kind kind, const struct row_move move,
                    const struct embed_batch *batch, struct embed_cursor *cursor, int64_t allowed) {
    const struct embed_shard *shard = move.shard;
    struct addends rows = addends_at(dtype, shard->values, shard->stride_bytes, width, move.end);
    rows.slots = move.slots;
    if (stays_in_l2(shard))
        rows.prefetch_until = 0;
    rows.weights = batch->request.weights;
    const uint32_t *offsets = batch->offsets;
    const uint32_t *lengths = shard->rows == shard->table_rows ? batch->lengths : NULL;
    uint32_t bag = cursor->run, at = cursor->item, bags = batch->request.bags;
    for (; allowed > 0 && bag < bags; bag++) {
        uint32_t bag_end = offsets[bag + 1];
        /* A bag that is cut costs two mispredicted branches, so it rather opens the next step. */
        if (bag_end - at > allowed && bag > cursor->run)
            break;
        struct sum sum = {
            .to = (float *)(move.buffer.data + bag * move.buffer.stride_bytes),
            .first = at,
            .stop = (uint32_t)MIN(MIN(bag_end, move.end), at + allowed),
            .resumes = at > offsets[bag],
        };
        sum.streams = move.stream && !lengths && sum.stop == bag_end;
        sum_rows(dtype, kind, &rows, sum);
        allowed -= sum.stop - at + 1;
        at = sum.stop;
        if (at < bag_end)
            break;
        if (lengths && lengths[bag] > 1)
            divide_row(sum.to, rows.width, (float)lengths[bag]);
    }
    if (move.stream)
        finish_streaming();
    *cursor = (struct embed_cursor){bag, at};
}

/* Sums the bags that end in this step. False if there is none. On short rows that are in the cache,
 * all that pool_as() allows for would cost as much as the sums. */
INLINE bool pool_whole_bags(int64_t width, const struct row_move move,
                            const struct embed_batch *batch, struct embed_cursor *cursor,
                            int64_t allowed) {
    const struct addends rows = {
        .base = move.shard->values, .stride_bytes = width * 4, .width = width, .slots = move.slots};
    const uint32_t *offsets = batch->offsets;
    const uint32_t first_bag = cursor->run;
    uint32_t bag = first_bag, at = cursor->item;
    int64_t bag_stop = MIN(batch->request.bags, bag + allowed), stop = MIN(move.end, at + allowed);
    char *to = move.buffer.data + bag * move.buffer.stride_bytes;
    for (; bag < bag_stop && offsets[bag + 1] <= stop; to += move.buffer.stride_bytes) {
        struct sum sum = {.to = (float *)to, .first = at, .stop = offsets[++bag]};
        sum_rows(TARENA_FLOAT32, PLAIN_ROW, &rows, sum);
        at = sum.stop;
    }
    *cursor = (struct embed_cursor){bag, at};
    return bag > first_bag;
}

INLINE bool pool_short_rows(const struct row_move *move, const struct embed_batch *batch,
                            struct embed_cursor *cursor, int64_t allowed) {
    const struct embed_shard *shard = move->shard;
    if (shard->dtype != TARENA_FLOAT32 || shard->stride_bytes != embed_row_bytes(shard) ||
        !stays_in_l2(shard) || batch->lengths || move->stream ||
        cursor->item != batch->offsets[cursor->run])
        return false;
    return shard->width == 16   ? pool_whole_bags(16, *move, batch, cursor, allowed)
           : shard->width == 32 ? pool_whole_bags(32, *move, batch, cursor, allowed)
                                : false;
}

TARGET static void pool_bags(const struct row_move *move, const struct embed_batch *batch,
                             struct embed_cursor *cursor, int64_t rows) {
    const struct embed_shard *shard = move->shard;
    int32_t dtype = shard->dtype;
    if (batch->request.weights)
        FOR_SHAPE(pool_as, dtype, shard->width, WEIGHTED_ROW, *move, batch, cursor, rows);
    else if (batch->request.padding_id >= 0 || shard->rows < shard->table_rows)
        FOR_SHAPE(pool_as, dtype, shard->width, GAPPY_ROW, *move, batch, cursor, rows);
    else if (!pool_short_rows(move, batch, cursor, rows))
        FOR_SHAPE(pool_as, dtype, shard->width, PLAIN_ROW, *move, batch, cursor, rows);
}
