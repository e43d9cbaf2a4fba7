#include "shm/kernels/embedding/update.h"

#include <math.h>
#include <string.h>

#include "shm/kernels/embedding/kernels.h"

/* A block's gradients, log and rows all stay in L1. */
#define BLOCK_BYTES 4096
#define CACHED_GRADIENTS_BYTES (16 * MIB)
#define MIN_IDS_PER_TOTAL 4

static uint64_t sum_bytes(const struct embed_shard *shard) {
    return (uint64_t)padded_width(shard) * sizeof(float);
}

static uint32_t block_rows(const struct embed_shard *shard) {
    return embed_step_end(0, EMBED_MAX_BLOCK_ROWS, BLOCK_BYTES, sum_bytes(shard));
}

uint64_t embed_update_scratch_bytes(const struct embed_shard *shard) {
    return block_rows(shard) * sum_bytes(shard);
}

uint64_t embed_log_bytes(const struct embed_shard *shard) {
    return sizeof(struct embed_log) + embed_update_scratch_bytes(shard);
}

/* Beyond this, sorting is faster. The wider a gradient, the less it loses by being read out of
 * order, and the more its total costs once that has left L2. */
static uint64_t most_totals_bytes(uint64_t row_bytes) {
    if (row_bytes < NARROW_ROW_BYTES)
        return 16 * MIB;
    return row_bytes < KIB ? 6 * MIB : row_bytes < 2 * KIB ? 2 * MIB : 0;
}

uint32_t embed_total_rows(const struct embed_shard *shard, const struct embed_request *request) {
    uint64_t row_bytes = sum_bytes(shard), ids = request->count;
    /* Wide gradients that are in the cache come faster in any order than totals go to and fro. */
    if (row_bytes > NARROW_ROW_BYTES &&
        (request->offsets || ids * row_bytes <= CACHED_GRADIENTS_BYTES))
        return 0;
    uint64_t rows = MIN(ids / MIN_IDS_PER_TOTAL, most_totals_bytes(row_bytes) / row_bytes);
    return (uint32_t)MIN(rows, (uint64_t)shard->rows);
}

uint64_t embed_totals_bytes(const struct embed_shard *shard, uint32_t total_rows) {
    return total_rows * sum_bytes(shard);
}

void embed_update_begin(struct embed_update *update) {
    update->cleared_groups = update->totalled_ids = 0;
    uint32_t group = atomic_load_explicit(&update->log->staged, memory_order_relaxed);
    update->cursor = (struct embed_cursor){group, update->groups->starts[group]};
}

/* A killed process has made exactly the stores before some instruction, so only the compiler has to
 * be kept from moving them. */
static void set_mark(_Atomic uint32_t *mark, uint32_t group) {
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(mark, group, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static void apply_log(const struct embed_update *update) {
    struct embed_log *log = update->log;
    uint32_t first = atomic_load_explicit(&log->applied, memory_order_relaxed);
    uint32_t count = atomic_load_explicit(&log->staged, memory_order_relaxed) - first;
    update->shard->kernels->apply(update, first, count);
    set_mark(&log->applied, first + count);
}

/* Stages the new moments, and gives what each gradient is multiplied by. */
static void adagrad_rates(const struct embed_update *update, uint32_t first, uint32_t count,
                          float *restrict rates) {
    const struct embed_shard *shard = update->shard;
    float *restrict moments = update->log->moments;
    float width = (float)shard->table_width, rate = update->learning_rate;
    float epsilon = update->epsilon;
    if (update->squares)
        memcpy(rates, update->squares + first, count * sizeof *rates);
    else
        shard->kernels->square(update, count, rates);
    for (uint32_t i = 0; i < count; i++)
        moments[i] = *moment_at(shard, update->slots[first + i]);
    for (uint32_t i = 0; i < count; i++) {
        moments[i] += rates[i] / width;
        float divisor = sqrtf(moments[i]) + epsilon, quotient = rate / divisor;
        rates[i] = divisor == 0 ? 0 : quotient;
    }
}

static void update_block(const struct embed_update *update, uint32_t first, uint32_t count,
                         uint32_t end) {
    float rates[EMBED_MAX_BLOCK_ROWS];
    if (update->optimizer == EMBED_ROWWISE_ADAGRAD)
        adagrad_rates(update, first, count, rates);
    else
        for (uint32_t i = 0; i < EMBED_MAX_BLOCK_ROWS; i++)
            rates[i] = update->learning_rate;
    update->shard->kernels->stage(update, first, count, end, rates);
    set_mark(&update->log->staged, first + count);
    apply_log(update);
}

static void copy_sums(const struct embed_update *update, uint32_t first, uint32_t count,
                      struct embed_buffer out) {
    const struct embed_shard *shard = update->shard;
    for (uint32_t i = 0; i < count; i++)
        memcpy(out.data + (first + i) * out.stride_bytes, update->scratch + i * padded_width(shard),
               shard->width * sizeof(float));
}

/* Where summed gradients go, if not into their rows. */
struct outlet {
    float *squares;
    struct embed_buffer sums;
};

static bool run_blocks(struct embed_update *update, uint32_t end, uint64_t work_bytes,
                       struct outlet outlet) {
    const struct embed_shard *shard = update->shard;
    const uint32_t *starts = update->groups->starts;
    struct embed_cursor *cursor = &update->cursor;
    uint64_t rows = MAX(work_bytes / (sum_bytes(shard) + ROW_COST_BYTES), 1);
    uint32_t block = block_rows(shard);
    bool skips_lone = !outlet.squares && !outlet.sums.data && stages_lone_terms(update);
    for (uint64_t done = 0; done < rows && cursor->run < end;) {
        struct embed_cursor from = *cursor;
        uint32_t stop = embed_step_end(from.item, starts[end], rows - done, 1);
        shard->kernels->reduce(update, MIN(from.run + block, end), stop, skips_lone);
        uint32_t count = cursor->run - from.run;
        done += cursor->item - from.item + count;
        if (count == 0)
            break;
        if (outlet.squares)
            shard->kernels->square(update, count, outlet.squares + from.run);
        else if (outlet.sums.data)
            copy_sums(update, from.run, count, outlet.sums);
        else
            update_block(update, from.run, count, end);
        /* An unfinished sum opens the next block. */
        if (cursor->item > starts[cursor->run])
            memcpy(update->scratch, update->scratch + count * padded_width(shard),
                   sum_bytes(shard));
    }
    return cursor->run == end;
}

static bool totals_step(struct embed_update *update, uint64_t work_bytes) {
    const struct embed_groups *groups = update->groups;
    uint64_t row_bytes = sum_bytes(update->shard);
    uint32_t first = update->cleared_groups, ids = groups->batch->request.count;
    if (first < groups->count) {
        update->cleared_groups = embed_step_end(first, groups->count, work_bytes, row_bytes);
        memset((char *)update->totals + first * row_bytes, 0,
               (update->cleared_groups - first) * row_bytes);
        return false;
    }
    first = update->totalled_ids;
    update->totalled_ids = embed_step_end(first, ids, work_bytes, row_bytes + ROW_COST_BYTES);
    update->shard->kernels->total(update, first, update->totalled_ids);
    return update->totalled_ids == ids;
}

bool embed_update_step(struct embed_update *update, uint32_t end, uint64_t work_bytes) {
    apply_log(update); /* which is empty, unless a dead process left it */
    if (update->groups->totalled && update->cursor.run < end && !totals_step(update, work_bytes))
        return false;
    if (update->cursor.item == 0)
        prefetch_first_rows(update->shard, update->slots, end);
    return run_blocks(update, end, work_bytes, (struct outlet){0});
}

bool embed_reduce_step(struct embed_update *update, struct embed_buffer out, uint64_t work_bytes) {
    return run_blocks(update, update->groups->count, work_bytes, (struct outlet){.sums = out});
}

bool embed_squares_step(struct embed_update *update, float *squares, uint64_t work_bytes) {
    return run_blocks(update, update->groups->count, work_bytes,
                      (struct outlet){.squares = squares});
}
