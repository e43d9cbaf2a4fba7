#include "shm/kernels/elements.h"

#include <stdlib.h>
#include <string.h>

#include "shm/base/macros.h"

/* A row goes in batches that span about BATCH_BYTES, so that prefetches come in short bursts. */
#define BATCH_BYTES 2048
#define MIN_BATCH 16
#define MAX_BATCH 256

ALWAYS_INLINE void move_each(char *restrict to, int64_t to_stride, const char *restrict from,
                             int64_t from_stride, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, (size_t)size);
}

/* Given a constant stride, the compiler vectorises broadcasts, reversals and steps of two. */
ALWAYS_INLINE void move_sized(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                              int64_t count, int64_t size) {
    if (to_stride == size && count >= MIN_BATCH) {
        if (from_stride == 0) {
            move_each(to, size, from, 0, count, size);
            return;
        }
        if (from_stride == -size) {
            move_each(to, size, from, -size, count, size);
            return;
        }
        if (from_stride == 2 * size) {
            move_each(to, size, from, 2 * size, count, size);
            return;
        }
    }
    int64_t done = 0;
    for (; done + 4 <= count; done += 4)
        move_each(to + done * to_stride, to_stride, from + done * from_stride, from_stride, 4,
                  size);
    for (; done < count; done++)
        memcpy(to + done * to_stride, from + done * from_stride, (size_t)size);
}

void elements_move(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                   int64_t count, int64_t size) {
    switch (size) {
    case 1:
        move_sized(to, to_stride, from, from_stride, count, 1);
        break;
    case 2:
        move_sized(to, to_stride, from, from_stride, count, 2);
        break;
    case 4:
        move_sized(to, to_stride, from, from_stride, count, 4);
        break;
    case 8:
        move_sized(to, to_stride, from, from_stride, count, 8);
        break;
    default:
        move_sized(to, to_stride, from, from_stride, count, 16);
        break;
    }
}

/* The kernels want contiguous values, so a side with gaps goes through a buffer. */
static void cast_batch(const struct copy_plan *plan, char *to, int64_t to_stride, const char *from,
                       int64_t from_stride, int64_t count) {
    _Alignas(CACHE_LINE_BYTES) char gathered[MAX_BATCH * sizeof(float)];
    _Alignas(CACHE_LINE_BYTES) char converted[MAX_BATCH * sizeof(float)];
    struct copy_block block = {
        .to = to_stride == plan->to_size ? to : converted,
        .from = from,
        .rows = 1,
        .row_bytes = count * plan->to_size,
    };
    if (from_stride != plan->from_size) {
        elements_move(gathered, plan->from_size, from, from_stride, count, plan->from_size);
        block.from = gathered;
    }
    plan->kernel(&block);
    if (to_stride != plan->to_size)
        elements_move(to, to_stride, converted, plan->to_size, count, plan->to_size);
}

static int64_t batch_along(const struct copy_dim *dim) {
    int64_t batch = MAX_BATCH;
    while (batch > MIN_BATCH && batch * MAX(dim->to_stride, llabs(dim->from_stride)) > BATCH_BYTES)
        batch /= 2;
    return batch;
}

/* Copies `batch` elements along `dim`, from the `first`th on and at most to its end. */
ALWAYS_INLINE void copy_batch(const struct copy_plan *plan, const struct copy_block *line,
                              const struct copy_dim *dim, int64_t first, int64_t batch,
                              bool prefetch) {
    char *to = line->to + first * dim->to_stride;
    const char *from = line->from + first * dim->from_stride;
    int64_t count = MIN(batch, dim->count - first);
    if (prefetch) {
        elements_prefetch(from, line->from_ahead, dim->from_stride, count);
        elements_prefetch(to, line->to_ahead, dim->to_stride, count);
    }
    if (plan->casts)
        cast_batch(plan, to, dim->to_stride, from, dim->from_stride, count);
    else
        elements_move(to, dim->to_stride, from, dim->from_stride, count, plan->to_size);
}

void elements_copy(const struct copy_plan *plan, const struct copy_block *block,
                   int64_t from_stride) {
    struct copy_dim along = {block->row_bytes >> __builtin_ctz(plan->to_size),
                             plan->dims[0].to_stride, from_stride};
    struct copy_dim down = {block->rows, block->to_pitch, block->from_pitch};
    struct copy_block line = *block;
    if (along.count >= MIN_BATCH || along.count >= down.count) {
        int64_t batch = batch_along(&along);
        for (int64_t row = 0; row < down.count; row++) {
            line.to = block->to + row * down.to_stride;
            line.from = block->from + row * down.from_stride;
            for (int64_t first = 0; first < along.count; first += batch)
                copy_batch(plan, &line, &along, first, batch, true);
        }
        return;
    }

    /* Rows too short to make a batch: the batches run down the columns instead. */
    int64_t batch = batch_along(&down);
    bool far_apart = along.count * MAX(along.to_stride, llabs(from_stride)) > CACHE_LINE_BYTES;
    for (int64_t first = 0; first < down.count; first += batch) {
        for (int64_t column = 0; column < along.count; column++) {
            line.to = block->to + column * along.to_stride;
            line.from = block->from + column * along.from_stride;
            copy_batch(plan, &line, &down, first, batch, column == 0 || far_apart);
        }
    }
}
