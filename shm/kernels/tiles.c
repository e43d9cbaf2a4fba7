/* A plane is cut into bands of tile_rows rows, and a band's elements are counted column by column.
 * So any range is a part of a column, some tiles, and a part of a column. */
#include "shm/kernels/tiles.h"

#include <stdlib.h>
#include <string.h>

#include "shm/base/macros.h"
#include "shm/kernels/cursor.h"
#include "shm/kernels/elements.h"

#define TILE_BYTES 16384
#define TILE_ROW_BYTES 256 /* of the source's dtype, unless the plane is thin */
#define VECTOR_BYTES 16

/* How far prefetching leads in the source, in the destination, and in one with no gaps. */
#define COLUMNS_AHEAD 8
#define ROWS_AHEAD 8
#define DENSE_AHEAD_BYTES 2048

typedef uint8_t vector8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vector64 __attribute__((vector_size(VECTOR_BYTES)));

struct tile {
    char *to;
    const char *from;
    int64_t rows;
    int64_t columns;
};

/* A thin plane gets a long tile, so that the buffer is still well used. */
void tiles_prepare(struct copy_plan *plan) {
    int64_t capacity = TILE_BYTES / plan->from_size;
    int64_t columns = TILE_ROW_BYTES / plan->from_size;
    int64_t rows = capacity / columns;
    while (columns >= 2 * plan->dims[0].count) {
        columns /= 2;
        rows *= 2;
    }
    while (rows >= 2 * plan->dims[1].count) {
        rows /= 2;
        columns *= 2;
    }
    plan->tile_rows = (uint16_t)MIN(rows, plan->dims[1].count);
    plan->tile_columns = (uint16_t)MIN(columns, plan->dims[0].count);
    plan->grain = (uint64_t)plan->tile_rows * plan->tile_columns;
}

/* Alternates the elements of `a` and `b`, over two vectors. */
ALWAYS_INLINE void interleave(vector8 out[2], vector8 a, vector8 b, int64_t size) {
    if (size == 1) {
        out[0] =
            __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        out[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30,
                                         15, 31);
    } else if (size == 2) {
        out[0] =
            (vector8)__builtin_shufflevector((vector16)a, (vector16)b, 0, 8, 1, 9, 2, 10, 3, 11);
        out[1] =
            (vector8)__builtin_shufflevector((vector16)a, (vector16)b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (size == 4) {
        out[0] = (vector8)__builtin_shufflevector((vector32)a, (vector32)b, 0, 4, 1, 5);
        out[1] = (vector8)__builtin_shufflevector((vector32)a, (vector32)b, 2, 6, 3, 7);
    } else {
        out[0] = (vector8)__builtin_shufflevector((vector64)a, (vector64)b, 0, 2);
        out[1] = (vector8)__builtin_shufflevector((vector64)a, (vector64)b, 1, 3);
    }
}

/* Transposes as many vectors as one has elements, by log2 of that many perfect shuffles. */
ALWAYS_INLINE void transpose_square(char *to, int64_t to_pitch, const char *from,
                                    int64_t from_pitch, int64_t size) {
    int64_t side = VECTOR_BYTES / size;
    vector8 vectors[VECTOR_BYTES];
    vector8 shuffled[VECTOR_BYTES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(&vectors[i], from + i * from_pitch, VECTOR_BYTES);
#pragma GCC unroll 4
    for (int64_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++)
            interleave(&shuffled[2 * i], vectors[i], vectors[i + side / 2], size);
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            vectors[i] = shuffled[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(to + i * to_pitch, &vectors[i], VECTOR_BYTES);
}

/* The last square of a row or a column overlaps its neighbour rather than leave a remainder. */
ALWAYS_INLINE void load_squares(char *buffer, struct tile tile, int64_t column_stride,
                                int64_t size) {
    int64_t side = VECTOR_BYTES / size;
    int64_t pitch = tile.columns * size;
    int64_t ahead = MAX(side, COLUMNS_AHEAD) * column_stride;
    for (int64_t next_column = 0; next_column < tile.columns; next_column += side) {
        int64_t column = MIN(next_column, tile.columns - side);
        const char *from = tile.from + column * column_stride;
        for (int64_t i = 0; i < side; i++)
            prefetch_read(from + i * column_stride + tile.rows * size - 1, ahead);
        for (int64_t next_row = 0; next_row < tile.rows; next_row += side) {
            int64_t row = MIN(next_row, tile.rows - side);
            if (next_row * size % CACHE_LINE_BYTES == 0)
                for (int64_t i = 0; i < side; i++)
                    prefetch_read(from + i * column_stride + row * size, ahead);
            transpose_square(buffer + row * pitch + column * size, pitch, from + row * size,
                             column_stride, size);
        }
    }
}

/* Fills `buffer` with the tile's source elements, densely and row by row. */
static void load_tile(const struct copy_plan *plan, char *buffer, struct tile tile) {
    int64_t size = plan->from_size;
    int64_t column_stride = plan->dims[0].from_stride;
    int64_t row_stride = plan->dims[1].from_stride;
    int64_t pitch = tile.columns * size;
    if (row_stride == size && size < VECTOR_BYTES &&
        MIN(tile.rows, tile.columns) * size >= VECTOR_BYTES) {
        if (size == 1)
            load_squares(buffer, tile, column_stride, 1);
        else if (size == 2)
            load_squares(buffer, tile, column_stride, 2);
        else if (size == 4)
            load_squares(buffer, tile, column_stride, 4);
        else
            load_squares(buffer, tile, column_stride, 8);
    } else if (tile.rows < tile.columns && llabs(column_stride) < CACHE_LINE_BYTES) {
        for (int64_t row = 0; row < tile.rows; row++)
            elements_move(buffer + row * pitch, size, tile.from + row * row_stride, column_stride,
                          tile.columns, size);
    } else {
        for (int64_t column = 0; column < tile.columns; column++) {
            const char *from = tile.from + column * column_stride;
            elements_prefetch(from, COLUMNS_AHEAD * column_stride, row_stride, tile.rows);
            elements_move(buffer + column * size, pitch, from, row_stride, tile.rows, size);
        }
    }
}

static void copy_tile(const struct copy_plan *plan, struct tile tile) {
    _Alignas(CACHE_LINE_BYTES) char buffer[TILE_BYTES];
    load_tile(plan, buffer, tile);

    int64_t to_stride = plan->dims[0].to_stride;
    struct copy_block block = {
        .to = tile.to,
        .from = buffer,
        .rows = tile.rows,
        .row_bytes = tile.columns * plan->to_size,
        .to_pitch = plan->dims[1].to_stride,
        .from_pitch = tile.columns * plan->from_size,
        .to_ahead = ROWS_AHEAD * plan->dims[1].to_stride,
    };
    if (block.to_pitch == tile.columns * to_stride) {
        block.row_bytes *= block.rows;
        block.rows = 1;
        block.to_ahead = DENSE_AHEAD_BYTES;
    }
    if (to_stride == plan->to_size)
        plan->kernel(&block);
    else
        elements_copy(plan, &block, plan->from_size);
}

/* Copies elements [first, end) of the band that `band` covers. */
static void copy_band(const struct copy_plan *plan, struct tile band, int64_t first, int64_t end) {
    int64_t column = first / band.rows;
    int64_t row = first % band.rows;
    int64_t end_column = end / band.rows;
    while (first < end) {
        struct tile tile = {
            .to = band.to + column * plan->dims[0].to_stride + row * plan->dims[1].to_stride,
            .from =
                band.from + column * plan->dims[0].from_stride + row * plan->dims[1].from_stride,
            .rows = MIN(band.rows - row, end - first),
            .columns = 1,
        };
        if (tile.rows == band.rows)
            tile.columns =
                MIN(plan->tile_columns - column % plan->tile_columns, end_column - column);
        copy_tile(plan, tile);
        first += tile.rows * tile.columns;
        column += tile.columns;
        row = 0;
    }
}

void tiles_run(const struct copy_plan *plan, uint64_t first, uint64_t count) {
    int64_t columns = plan->dims[0].count;
    int64_t rows = plan->dims[1].count;
    struct cursor plane;
    cursor_seek(&plane, plan, 2, first / (uint64_t)(rows * columns));
    int64_t at = (int64_t)first % (rows * columns);
    int64_t row = at / (plan->tile_rows * columns) * plan->tile_rows;
    at -= row * columns;

    for (int64_t left = (int64_t)count; left > 0; at = 0) {
        struct tile band = {
            .to = plane.to + row * plan->dims[1].to_stride,
            .from = plane.from + row * plan->dims[1].from_stride,
            .rows = MIN(plan->tile_rows, rows - row),
            .columns = columns,
        };
        int64_t taken = MIN(left, band.rows * band.columns - at);
        copy_band(plan, band, at, at + taken);
        left -= taken;
        row += band.rows;
        if (row == rows) {
            row = 0;
            cursor_advance(&plane, plan, 2, 1);
        }
    }
}
