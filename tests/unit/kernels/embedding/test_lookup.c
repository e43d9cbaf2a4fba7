#include <sys/mman.h>

#include "tests/unit/kernels/embedding/oracle.h"

#define ROUNDS 300

/* Lets a few more slots be known, as a cache would. Those beyond lead far outside the table. */
static uint32_t widen_window(struct trial *trial, int64_t *slots, const int64_t *rows, uint32_t end,
                             uint32_t count) {
    uint32_t wider =
        one_in(&trial->seed, 2) ? count : (uint32_t)random_in(&trial->seed, end, count);
    for (uint32_t at = 0; at < count; at++)
        slots[at] = at >= end && at < wider ? rows[at] : INT64_C(1) << 40;
    return wider;
}

static void gather(struct trial *trial, enum embed_strategy strategy, struct embed_buffer out) {
    bool unique = strategy == EMBED_UNIQUE, stream = one_in(&trial->seed, 2);
    uint32_t count = unique ? trial->groups.count : trial->request.count, end = 0;
    const int64_t *rows = unique ? trial->groups.rows : trial->batch.rows;
    int64_t *slots = trial_alloc(trial, count * sizeof *slots);
    struct embed_cursor cursor = {0};
    do {
        end = widen_window(trial, slots, rows, end, count);
        for (bool done = false; !done;) {
            uint64_t work = trial_work(trial);
            done = unique
                       ? embed_expand_step(&trial->shard, &trial->groups, slots, end, out, stream,
                                           &cursor, work)
                       : embed_gather_step(&trial->shard, slots, end, out, stream, &cursor, work);
        }
    } while (end < count);
}

static struct trial random_trial(uint64_t seed, bool pooled) {
    struct trial trial = {.seed = seed};
    trial_random_shard(&trial);
    trial_random_request(&trial, pooled);
    return trial;
}

TEST(gathers_match_the_oracle) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct trial trial = random_trial(round, false);
        struct embed_buffer expected =
            trial_random_rows(&trial, trial.shard.dtype, trial.request.count);
        uint64_t size_bytes = trial.request.count * expected.stride_bytes;
        const char *before = trial_copy(&trial, expected.data, size_bytes);
        for (uint32_t at = 0; at < trial.request.count; at++)
            if (oracle_row(&trial, at) >= 0)
                memcpy(buffer_row(expected, at), row_of(&trial.shard, oracle_row(&trial, at)),
                       embed_row_bytes(&trial.shard));
        FOR_EACH_KERNELS (trial.shard) {
            trial_check(&trial);
            trial_group(&trial, EMBED_UNIQUE);
            for (enum embed_strategy strategy = EMBED_DIRECT; strategy <= EMBED_UNIQUE;
                 strategy++) {
                struct embed_buffer out = {trial_copy(&trial, before, size_bytes),
                                           expected.stride_bytes};
                gather(&trial, strategy, out);
                require_that(memcmp(out.data, expected.data, size_bytes) == 0, "round %lu", round);
            }
        }
        trial_free(&trial);
    }
}

TEST(the_last_write_of_a_row_wins) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct trial trial = random_trial(round, false);
        uint32_t count = trial.request.count;
        struct embed_buffer values = trial_random_rows(&trial, trial.shard.dtype, count);
        struct embed_shard expected = trial_clone(&trial, &trial.shard);
        for (uint32_t at = 0; at < count; at++)
            if (oracle_row(&trial, at) >= 0)
                memcpy(row_of(&expected, oracle_row(&trial, at)), buffer_row(values, at),
                       embed_row_bytes(&expected));
        trial_check(&trial);
        FOR_EACH_KERNELS (trial.shard) {
            struct embed_shard shard = trial_clone(&trial, &trial.shard);
            struct embed_cursor cursor = {0};
            while (!embed_write_step(&shard, trial.batch.rows, count, values, &cursor,
                                     trial_work(&trial)))
                continue;
            require_that(memcmp(shard.values, expected.values, shard_bytes(&shard)) == 0,
                         "round %lu", round);
        }
        trial_free(&trial);
    }
}

static void pool(struct trial *trial, enum embed_strategy strategy, struct embed_buffer out) {
    struct embed_shard source = trial->shard;
    const int64_t *rows = trial->batch.rows;
    bool stream = one_in(&trial->seed, 2);
    if (strategy == EMBED_UNIQUE) {
        source.stride_bytes = embed_row_bytes(&source);
        source.values = trial_alloc(trial, trial->groups.count * source.stride_bytes);
        require(embed_gather_step(&trial->shard, trial->groups.rows, trial->groups.count,
                                  (struct embed_buffer){source.values, source.stride_bytes}, false,
                                  &(struct embed_cursor){0}, WHOLE));
        rows = trial->groups.group_of;
    }
    uint32_t count = trial->request.count, end = 0;
    int64_t *slots = trial_alloc(trial, count * sizeof *slots);
    struct embed_cursor cursor = {0};
    do {
        end = widen_window(trial, slots, rows, end, count);
        while (!embed_pool_step(&source, &trial->batch, slots, end, out, stream, &cursor,
                                trial_work(trial)))
            continue;
    } while (end < count);
}

static void check_pools(struct trial *trial, uint64_t round) {
    struct embed_buffer expected = trial_random_rows(trial, TARENA_FLOAT32, trial->request.bags);
    uint64_t size_bytes = trial->request.bags * expected.stride_bytes;
    oracle_pool(trial, expected);
    FOR_EACH_KERNELS (trial->shard) {
        trial_check(trial);
        trial_group(trial, EMBED_UNIQUE);
        for (enum embed_strategy strategy = EMBED_DIRECT; strategy <= EMBED_UNIQUE; strategy++) {
            struct embed_buffer out = {trial_alloc(trial, size_bytes), expected.stride_bytes};
            pool(trial, strategy, out);
            require_that(memcmp(out.data, expected.data, size_bytes) == 0, "round %lu", round);
        }
    }
}

TEST(pools_match_the_oracle) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct trial trial = random_trial(round, true);
        check_pools(&trial, round);
        trial_free(&trial);
    }
}

/* They have a loop of their own, which few trials reach by chance. */
TEST(plain_sums_of_short_rows_match_the_oracle) {
    for (uint64_t round = 0, found = 0; found < 200; round++) {
        struct trial trial = random_trial(round, true);
        const struct embed_shard *shard = &trial.shard;
        if (shard->dtype == TARENA_FLOAT32 && (shard->width == 16 || shard->width == 32) &&
            shard->rows == shard->table_rows) {
            trial.request.weights = NULL;
            trial.request.mean = false;
            trial.request.padding_id = EMBED_NO_PADDING;
            check_pools(&trial, round);
            found++;
        }
        trial_free(&trial);
    }
}

TEST(rows_beyond_32_bits_are_reached) {
    const int64_t rows = (INT64_C(1) << 32) + 8, last = rows - 1;
    struct trial trial = {0};
    trial_table(&trial, TARENA_BFLOAT16, 1, 1);
    struct embed_shard *shard = &trial.shard;
    shard->rows = shard->table_rows = rows;
    shard->stride_bytes = 2;
    shard->moments = NULL;
    shard->values = mmap(NULL, shard_bytes(shard), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(shard->values != MAP_FAILED);
    trial_ids(&trial, (int64_t[]){last, 7, last}, 3);
    trial.request.offsets = (int64_t[]){0, 3};
    trial.request.offset_dtype = TARENA_INT64;
    trial.request.bags = 1;
    trial_check(&trial);
    trial_group(&trial, EMBED_UNIQUE);
    FOR_EACH_KERNELS (*shard) {
        embed_fill(shard, last, last, 1, 16, 16);
        embed_fill(shard, 7, 7, 1, 0, 0);
        struct embed_buffer gradients = {(char *)(float[]){1, 2, 4}, sizeof(float)};
        struct embed_update update = trial_update(&trial, gradients, TARENA_FLOAT32, EMBED_SGD);
        require(embed_update_step(&update, trial.groups.count, WHOLE));
        require(load_value(shard->dtype, shard->values, last) == 11);

        uint16_t gathered[3];
        gather(&trial, EMBED_DIRECT, (struct embed_buffer){(char *)gathered, 2});
        require(load_value(shard->dtype, (char *)gathered, 2) == 11);
        float sum = 0;
        pool(&trial, EMBED_DIRECT, (struct embed_buffer){(char *)&sum, sizeof sum});
        require(sum == 11 - 2 + 11);
    }
    munmap(shard->values, shard_bytes(shard));
    trial_free(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gathers_match_the_oracle),
        cmocka_unit_test(the_last_write_of_a_row_wins),
        cmocka_unit_test(pools_match_the_oracle),
        cmocka_unit_test(plain_sums_of_short_rows_match_the_oracle),
        cmocka_unit_test(rows_beyond_32_bits_are_reached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
