/* The loop over contiguous rows, compiled once for each instruction set and conversion. The file
 * that includes this defines TARGET, its functions' attribute, first, and the two functions
 * declared below afterwards. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "shm/base/macros.h"
#include "shm/kernels/block.h"

#define LINE ((int64_t)CACHE_LINE_BYTES)

/* Shorter rows lose more to a partial first line than they gain from aligned stores. */
#define ALIGN_FROM_BYTES (4 * LINE)

/* Writes LINE bytes; `to` is aligned if `stream`. */
TARGET ALWAYS_INLINE void convert_line(enum conversion conversion, char *to, const char *from,
                                       bool stream);

/* Writes 1 to LINE - 1 bytes, and touches nothing beyond them on either side. */
TARGET ALWAYS_INLINE void convert_part(enum conversion conversion, char *to, const char *from,
                                       int64_t bytes);

ALWAYS_INLINE bool narrows(enum conversion conversion) {
    return conversion == FLOAT32_TO_BFLOAT16 || conversion == FLOAT32_TO_FLOAT16;
}

ALWAYS_INLINE bool widens(enum conversion conversion) {
    return conversion == BFLOAT16_TO_FLOAT32 || conversion == FLOAT16_TO_FLOAT32;
}

ALWAYS_INLINE int64_t output_size(enum conversion conversion) {
    if (conversion == MOVE_BYTES)
        return 1;
    return widens(conversion) ? 4 : 2;
}

ALWAYS_INLINE int64_t input_bytes(enum conversion conversion, int64_t output_bytes) {
    if (narrows(conversion))
        return output_bytes * 2;
    return widens(conversion) ? output_bytes >> 1 : output_bytes;
}

/* Copies `bytes` if it is from `width` to twice that, by two moves that may overlap. */
ALWAYS_INLINE bool move_ends(char *to, const char *from, int64_t bytes, int64_t width) {
    if (bytes < width)
        return false;
    memcpy(to, from, (size_t)width);
    memcpy(to + (bytes - width), from + (bytes - width), (size_t)width);
    return true;
}

/* For 1 to LINE bytes. */
ALWAYS_INLINE void move_short(char *to, const char *from, int64_t bytes) {
    if (!move_ends(to, from, bytes, 32) && !move_ends(to, from, bytes, 16) &&
        !move_ends(to, from, bytes, 8) && !move_ends(to, from, bytes, 4) &&
        !move_ends(to, from, bytes, 2))
        *to = *from;
}

/* Prefetches for up to a line of output. */
TARGET ALWAYS_INLINE void prefetch_step(enum conversion conversion, bool stream,
                                        const struct copy_block *block, int64_t at, int64_t bytes) {
    const char *from = block->from + input_bytes(conversion, at);
    prefetch_read(from, block->from_ahead);
    if (input_bytes(conversion, bytes) > LINE)
        prefetch_read(from + LINE, block->from_ahead);
    if (!stream)
        prefetch_write(block->to + at, block->to_ahead);
}

/* An unaligned row reaches into one more line than its steps do. Partial lines are never streamed,
 * so they are fetched either way. */
TARGET ALWAYS_INLINE void prefetch_edges(enum conversion conversion, bool stream,
                                         const struct copy_block *block) {
    const char *from_end = block->from + input_bytes(conversion, block->row_bytes);
    const char *to_end = block->to + block->row_bytes;
    prefetch_read(from_end - 1, block->from_ahead);
    if (stream && (uintptr_t)address_ahead(block->to, block->to_ahead) % LINE)
        prefetch_write(block->to, block->to_ahead);
    if ((uintptr_t)address_ahead(to_end, block->to_ahead) % LINE)
        prefetch_write(to_end - 1, block->to_ahead);
}

/* Converts whole groups of pages from `at` on, and returns where they end. */
TARGET ALWAYS_INLINE int64_t convert_pages(enum conversion conversion,
                                           const struct copy_block *block, int64_t at) {
    const int64_t page = INTERLEAVED_PAGE_BYTES >> narrows(conversion);
    const int64_t group = INTERLEAVED_PAGES * page;
    for (; at + group <= block->row_bytes; at += group)
        for (int64_t pair = at; pair < at + page; pair += 2 * LINE)
            for (int64_t place = pair; place < pair + group; place += page)
                for (int64_t line = place; line < place + 2 * LINE; line += LINE) {
                    prefetch_step(conversion, true, block, line, LINE);
                    convert_line(conversion, block->to + line,
                                 block->from + input_bytes(conversion, line), true);
                }
    return at;
}

/* Converts the whole lines from `at` on, one at least, and returns where they end. */
TARGET ALWAYS_INLINE int64_t convert_lines(enum conversion conversion, bool stream,
                                           const struct copy_block *block, int64_t at) {
    do {
        prefetch_step(conversion, stream, block, at, LINE);
        convert_line(conversion, block->to + at, block->from + input_bytes(conversion, at), stream);
        at += LINE;
    } while (at + LINE <= block->row_bytes);
    return at;
}

/* For a row of LINE bytes or more. */
TARGET ALWAYS_INLINE void convert_row(enum conversion conversion, bool stream, bool interleaves,
                                      const struct copy_block *block) {
    char *to = block->to;
    const char *from = block->from;
    int64_t bytes = block->row_bytes;
    int64_t at = 0;
    if ((stream || bytes >= ALIGN_FROM_BYTES) && (uintptr_t)to % LINE) {
        at = (int64_t)(-(uintptr_t)to & (uintptr_t)(LINE - output_size(conversion)));
        prefetch_step(conversion, stream, block, 0, at);
        if (at)
            convert_part(conversion, to, from, at);
    }
    if (interleaves)
        at = convert_pages(conversion, block, at);
    if (at + LINE <= bytes)
        at = convert_lines(conversion, stream, block, at);
    if (at < bytes) {
        prefetch_step(conversion, stream, block, at, bytes - at);
        if (!stream)
            convert_line(conversion, to + bytes - LINE,
                         from + input_bytes(conversion, bytes - LINE), false);
        else
            convert_part(conversion, to + at, from + input_bytes(conversion, at), bytes - at);
    }
}

TARGET ALWAYS_INLINE void convert_any_row(enum conversion conversion, bool stream, bool interleaves,
                                          const struct copy_block *block) {
    if (block->row_bytes < LINE)
        convert_part(conversion, block->to, block->from, block->row_bytes);
    else
        convert_row(conversion, stream, interleaves, block);
}

ALWAYS_INLINE bool next_row(struct copy_block *block) {
    if (--block->rows == 0)
        return false;
    block->to += block->to_pitch;
    block->from += block->from_pitch;
    block->from_ahead += block->from_stagger;
    block->from_stagger = -block->from_stagger;
    return true;
}

TARGET ALWAYS_INLINE void convert_far_rows(enum conversion conversion, bool stream,
                                           struct copy_block *block) {
    int64_t last = input_bytes(conversion, block->row_bytes) - 1;
    int64_t ahead = block->from_ahead;
    block->from_ahead = 0;
    do {
        for (int64_t at = -(int64_t)(((uintptr_t)block->from + (uintptr_t)ahead) % LINE);
             at <= last; at += LINE)
            prefetch_far(block->from, ahead + at);
        convert_any_row(conversion, stream, false, block);
    } while (next_row(block));
}

/* Short rows go only as fast as their prefetches are issued, so each kind has a loop of its own
 * with nothing in it that it does not need. */
TARGET ALWAYS_INLINE void convert_block(enum conversion conversion, bool stream,
                                        const struct copy_block *shared) {
    struct copy_block block = *shared; /* no store can alias this one, so it stays in registers */
    bool whole_lines = block.row_bytes % LINE == 0;
    bool to_aligned = ((uintptr_t)block.to | (uintptr_t)block.to_pitch) % LINE == 0;
    bool from_aligned = ((uintptr_t)block.from | (uintptr_t)block.from_pitch) % LINE == 0;
    if (block.far_rows) {
        convert_far_rows(conversion, stream, &block);
    } else if (whole_lines && (to_aligned || (!stream && block.row_bytes < ALIGN_FROM_BYTES))) {
        bool spills_over = !from_aligned || (!to_aligned && block.to_pitch != block.row_bytes);
        do {
            if (spills_over)
                prefetch_edges(conversion, stream, &block);
            convert_lines(conversion, stream, &block, 0);
        } while (next_row(&block));
    } else if (block.row_bytes < LINE) {
        do {
            prefetch_step(conversion, false, &block, 0, block.row_bytes);
            prefetch_read(block.from + input_bytes(conversion, block.row_bytes) - 1,
                          block.from_ahead);
            convert_part(conversion, block.to, block.from, block.row_bytes);
        } while (next_row(&block));
    } else {
        do {
            prefetch_edges(conversion, stream, &block);
            convert_row(conversion, stream, false, &block);
        } while (next_row(&block));
    }
}

/* A kernel of its own: inside the other, it would take registers from the loops of short rows. */
TARGET ALWAYS_INLINE void convert_interleaved(enum conversion conversion,
                                              const struct copy_block *shared) {
    struct copy_block block = *shared;
    do {
        prefetch_edges(conversion, true, &block);
        convert_any_row(conversion, true, true, &block);
    } while (next_row(&block));
}

// clang-format off
#define FOR_EACH_CONVERSION(apply, ...)      \
    apply(MOVE_BYTES, __VA_ARGS__)           \
    apply(FLOAT32_TO_BFLOAT16, __VA_ARGS__)  \
    apply(FLOAT32_TO_FLOAT16, __VA_ARGS__)   \
    apply(BFLOAT16_TO_FLOAT32, __VA_ARGS__)  \
    apply(BFLOAT16_TO_FLOAT16, __VA_ARGS__)  \
    apply(FLOAT16_TO_FLOAT32, __VA_ARGS__)   \
    apply(FLOAT16_TO_BFLOAT16, __VA_ARGS__)
// clang-format on

#define DEFINE_KERNEL(conversion, prefix, stream)                              \
    TARGET static void prefix##_##conversion(const struct copy_block *block) { \
        convert_block(conversion, stream, block);                              \
    }
#define DEFINE_INTERLEAVED_KERNEL(conversion, prefix)                          \
    TARGET static void prefix##_##conversion(const struct copy_block *block) { \
        convert_interleaved(conversion, block);                                \
    }
#define KERNEL_ENTRY(conversion, prefix) [conversion] = prefix##_##conversion,

#define DEFINE_KERNELS(prefix, stream) FOR_EACH_CONVERSION(DEFINE_KERNEL, prefix, stream)
#define DEFINE_INTERLEAVED_KERNELS(prefix) FOR_EACH_CONVERSION(DEFINE_INTERLEAVED_KERNEL, prefix)
#define KERNEL_TABLE(prefix) FOR_EACH_CONVERSION(KERNEL_ENTRY, prefix)
