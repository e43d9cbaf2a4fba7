/* Checking and grouping, neither of which touches a row. */
#include "shm/kernels/embedding/choice.h"
#include "tests/unit/kernels/embedding/oracle.h"

static struct embed_shard rows_only(int64_t rows) {
    return (struct embed_shard){.kernels = kernels_at(0), .table_rows = rows, .rows = rows};
}

static void expect_refusal(struct trial *trial, int code, uint32_t position, const char *message) {
    void *scratch = trial_alloc(trial, embed_batch_scratch_bytes(&trial->request));
    FOR_EACH_KERNELS (trial->shard) {
        embed_batch_begin(&trial->batch, &trial->request, scratch);
        struct error error;
        int status = 0;
        while (status == 0)
            status = embed_batch_step(&trial->batch, &trial->shard, trial_work(trial), &error);
        assert_int_equal(status, -code);
        assert_int_equal(trial->batch.bad_position, position);
        assert_contains(error.message, message);
    }
    trial_free(trial);
}

TEST(the_first_bad_id_is_named) {
    const int64_t bad_ids[] = {-1, -2, 10, INT64_C(1) << 32, INT64_MAX, INT64_MIN};
    struct trial trial = {.shard = rows_only(10)};
    trial.shard.rows = 4;
    for (uint32_t position = 0; position < 299; position++) {
        int64_t ids[300] = {[299] = -7};
        ids[position] = bad_ids[position % ARRAY_COUNT(bad_ids)];
        trial_ids(&trial, ids, 300);
        expect_refusal(&trial, ERANGE, position, "the table has 10 rows");

        int32_t short_ids[300] = {0};
        short_ids[position] = (int32_t[]){-1, 10, INT32_MAX, INT32_MIN}[position % 4];
        trial.request = (struct embed_request){short_ids, TARENA_INT32, .count = 300};
        expect_refusal(&trial, ERANGE, position, "the table has 10 rows");
    }
    trial.request = (struct embed_request){(int32_t[]){9, 0, -3}, TARENA_INT32, .count = 3};
    expect_refusal(&trial, ERANGE, 2, "ids[2] is -3, but the table has 10 rows");
    trial.shard = rows_only(0);
    expect_refusal(&trial, ERANGE, 0, "ids[0] is 9, but the table has 0 rows");
}

TEST(the_first_bad_offset_is_named) {
    static const struct {
        int64_t offsets[4];
        uint32_t bags;
        uint32_t position;
        const char *message;
    } cases[] = {
        {{1, 2, 3, 5}, 3, 0, "offsets[0] is 1, but must be 0"},
        {{0, 3, 2, 5}, 3, 2, "offsets[2] goes backwards, from 3 to 2"},
        {{0, -1, 2, 5}, 3, 1, "offsets[1] goes backwards, from 0 to -1"},
        {{0, INT64_C(1) << 32, 2, 5}, 3, 1, "offsets[1] is 4294967296, but"},
        {{0, 2, 3, 4}, 3, 3, "offsets[3] is 4, but offsets must end at the number of ids, 5"},
        {{0, 2, 3, 6}, 3, 3, "offsets[3] is 6, but"},
        {{0}, 0, 0, "offsets[0] is 0, but offsets must end"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct trial trial = {.seed = i, .shard = rows_only(10)};
        trial_ids(&trial, (int64_t[]){1, 2, 3, 4, 5}, 5);
        trial.request.offsets = cases[i].offsets;
        trial.request.offset_dtype = TARENA_INT64;
        trial.request.bags = cases[i].bags;
        expect_refusal(&trial, EINVAL, cases[i].position, cases[i].message);
    }
}

TEST(a_row_shard_keeps_its_own_copy_and_the_lengths_of_whole_bags) {
    struct trial trial = {.shard = rows_only(10)};
    trial.shard.first_row = 4;
    trial.shard.rows = 3;
    int32_t offsets[] = {0, 4, 4, 6};
    trial_ids(&trial, (int64_t[]){3, 4, 9, 6, 7, 9}, 6);
    trial.request.offsets = offsets;
    trial.request.offset_dtype = TARENA_INT32;
    trial.request.bags = 3;
    trial.request.padding_id = 9;
    trial.request.mean = true;
    trial_check(&trial);
    memset(trial.ids, 0x55, 6 * sizeof *trial.ids);
    memset(offsets, 0x55, sizeof offsets);

    const int64_t rows[] = {EMBED_ELSEWHERE, 0, EMBED_PADDING, 2, EMBED_ELSEWHERE, EMBED_PADDING};
    const uint32_t copied[] = {0, 4, 4, 6}, lengths[] = {3, 0, 1};
    assert_memory_equal(trial.batch.rows, rows, sizeof rows);
    assert_memory_equal(trial.batch.offsets, copied, sizeof copied);
    assert_memory_equal(trial.batch.lengths, lengths, sizeof lengths);
    trial_free(&trial);
}

static int compare_rows(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void verify_groups(struct trial *trial, enum embed_strategy strategy) {
    const struct embed_groups *groups = &trial->groups;
    uint32_t *seen = zeroed(groups->count * sizeof *seen), appeared = 0;
    for (uint32_t at = 0; at < trial->request.count; at++) {
        int64_t row = oracle_row(trial, at), group = groups->group_of[at];
        require(row < 0 ? group == row : group < groups->count && groups->rows[group] == row);
        if (row < 0)
            continue;
        if (strategy == EMBED_DIRECT && !seen[group])
            require(group == appeared++);
        require(groups->terms[groups->starts[group] + seen[group]++].source == at);
    }
    int64_t *sorted = trial_copy(trial, groups->rows, groups->count * sizeof *sorted);
    if (strategy == EMBED_DIRECT)
        qsort(sorted, groups->count, sizeof *sorted, compare_rows);
    for (uint32_t group = 0; group < groups->count; group++) {
        require(seen[group] && seen[group] == groups->starts[group + 1] - groups->starts[group]);
        require(group == 0 || sorted[group - 1] < sorted[group]);
    }
    free(seen);
}

TEST(each_row_has_one_group_with_its_ids_in_order) {
    static int64_t ids[10000];
    for (uint64_t round = 0; round < 222; round++) {
        struct trial trial = {.seed = round};
        int64_t most_rows = EMBED_MAX_SHARD_ROWS >> round % 37;
        trial.shard = rows_only(random_in(&trial.seed, most_rows / 2, most_rows) + 2);
        trial.shard.first_row = 1;
        trial.shard.rows -= 2;
        uint32_t count = (uint32_t)random_in(&trial.seed, 0, round % 20 ? 300 : 10000);
        for (uint32_t at = 0; at < count; at++)
            ids[at] = at && one_in(&trial.seed, 3)
                          ? ids[random_in(&trial.seed, 0, at - 1)]
                          : random_in(&trial.seed, 0, trial.shard.rows + 1);
        trial_ids(&trial, ids, count);
        trial.request.padding_id = ids[0];
        trial_check(&trial);
        for (enum embed_strategy strategy = EMBED_DIRECT; strategy <= EMBED_UNIQUE; strategy++) {
            trial_group(&trial, strategy);
            verify_groups(&trial, strategy);
        }
        trial_free(&trial);
    }
}

TEST(a_huge_bag_of_one_id_takes_many_steps_at_every_stage) {
    enum {
        IDS = 50000,
        WORK_BYTES = 4096,
        LEAST_STEPS = IDS * 8 / WORK_BYTES
    };
    static const int64_t ids[IDS];
    struct trial trial = {0};
    trial_table(&trial, TARENA_FLOAT32, 1, 1);
    trial_ids(&trial, ids, IDS);
    trial.request.offsets = (int64_t[]){0, IDS};
    trial.request.offset_dtype = TARENA_INT64;
    trial.request.bags = 1;
    trial.request.updates = true;

    struct error error;
    int steps = 0;
    embed_batch_begin(&trial.batch, &trial.request,
                      trial_alloc(&trial, embed_batch_scratch_bytes(&trial.request)));
    while (embed_batch_step(&trial.batch, &trial.shard, WORK_BYTES, &error) == 0)
        steps++;
    assert_in_range(steps, LEAST_STEPS, IDS / 10);

    float value = 1;
    struct embed_buffer buffer = {(char *)&value, sizeof value};
    for (enum embed_strategy strategy = EMBED_DIRECT; strategy <= EMBED_UNIQUE; strategy++) {
        void *scratch =
            trial_alloc(&trial, embed_groups_scratch_bytes(&trial.shard, IDS, strategy));
        embed_groups_begin(&trial.groups, &trial.shard, &trial.batch,
                           (struct embed_grouping){.strategy = strategy}, scratch);
        for (steps = 0; !embed_groups_step(&trial.groups, WORK_BYTES);)
            steps++;
        assert_in_range(steps, LEAST_STEPS, IDS / 10);

        struct embed_update update = trial_update(&trial, buffer, TARENA_FLOAT32, EMBED_SGD);
        float before = *(float *)trial.shard.values;
        for (steps = 0; !embed_update_step(&update, 1, WORK_BYTES); steps++)
            require(*(float *)trial.shard.values == before);
        assert_in_range(steps, LEAST_STEPS, IDS / 10);
        require(*(float *)trial.shard.values == before - IDS);
    }

    *(float *)trial.shard.values = 2;
    struct embed_cursor cursor = {0};
    for (steps = 0; !embed_pool_step(&trial.shard, &trial.batch, trial.batch.rows, IDS, buffer,
                                     false, &cursor, WORK_BYTES);)
        steps++;
    assert_in_range(steps, LEAST_STEPS, IDS / 10);
    require(value == 2 * IDS);
    trial_free(&trial);
}

static enum embed_strategy choice(enum embed_work work, int64_t rows, uint32_t width, uint32_t ids,
                                  int64_t distinct) {
    struct trial trial = {.shard = rows_only(rows)};
    trial.shard.dtype = TARENA_FLOAT32;
    trial.shard.width = width;
    int64_t *values = trial_alloc(&trial, ids * sizeof *values);
    for (uint32_t at = 0; at < ids; at++)
        values[at] = random_in(&trial.seed, 0, distinct - 1) * (rows / distinct);
    trial_ids(&trial, values, ids);
    enum embed_strategy strategy = embed_choose(&trial.shard, work, &trial.request);
    trial_free(&trial);
    return strategy;
}

TEST(auto_sorts_where_that_is_cheap_or_rows_are_dear_to_read_again) {
    const int64_t small = 1000, large = 100000000;
    assert_int_equal(choice(EMBED_UPDATE, small, 16, 0, small), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_UPDATE, small, 16, 200, small), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_UPDATE, small, 16, 1000, small), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_UPDATE, small, 16, 100000, small), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_UPDATE, large, 16, 100000, large), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_UPDATE, large, 16, 100000, 5000), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_UPDATE, 1000000, 64, 100000, 1000000), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_UPDATE, 1000000, 256, 100000, 1000000), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_UPDATE, 1000000, 256, 100000, 500), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_UPDATE, 1000000, 256, 100000, 10000), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_GATHER, large, 16, 100000, large), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_GATHER, small, 256, 100000, small), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_GATHER, large, 256, 2000, large), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_GATHER, large, 256, 10000, 400), EMBED_DIRECT);
    assert_int_equal(choice(EMBED_GATHER, large, 256, 10000, 5000), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_GATHER, large, 256, 100000, large), EMBED_UNIQUE);
    assert_int_equal(choice(EMBED_POOL, large, 256, 100000, large), EMBED_DIRECT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_bad_id_is_named),
        cmocka_unit_test(the_first_bad_offset_is_named),
        cmocka_unit_test(a_row_shard_keeps_its_own_copy_and_the_lengths_of_whole_bags),
        cmocka_unit_test(each_row_has_one_group_with_its_ids_in_order),
        cmocka_unit_test(a_huge_bag_of_one_id_takes_many_steps_at_every_stage),
        cmocka_unit_test(auto_sorts_where_that_is_cheap_or_rows_are_dear_to_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
