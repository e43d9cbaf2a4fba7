/* Ragged shards and grouped buckets. */
#include "tests/unit/layout/sharding_support.h"

#define MOST_PARTS 6
#define MOST_PARAMS 5

#define RAGGED(prefix_dims, parts, units) \
    (&(struct tarena_ragged){sizeof(struct tarena_ragged), prefix_dims, parts, units})

struct bucket {
    struct tarena_ragged sharding;
    int64_t units[MOST_PARTS];
    int64_t unit_sum;
    size_t count;
    struct tarena_param params[MOST_PARAMS];
    int64_t shapes[MOST_PARAMS][4];
    int64_t offsets[MOST_PARAMS];
    int64_t bounds[MOST_PARTS + 1];
};

static void random_bucket(uint64_t seed, struct bucket *bucket) {
    *bucket = (struct bucket){.count = (size_t)random_in(&seed, 1, MOST_PARAMS)};
    int32_t prefix_dims = (int32_t)random_in(&seed, 1, 2);
    uint32_t parts = (uint32_t)random_in(&seed, 1, MOST_PARTS);
    bucket->sharding = *RAGGED(prefix_dims, parts, bucket->units);
    for (uint32_t part = 0; part < parts; part++) {
        bucket->units[part] = random_in(&seed, part == parts - 1 && bucket->unit_sum == 0, 3);
        bucket->unit_sum += bucket->units[part];
    }
    for (size_t i = 0; i < bucket->count; i++) {
        int32_t ndim = (int32_t)random_in(&seed, prefix_dims, 4);
        for (int dim = 0; dim < ndim; dim++)
            bucket->shapes[i][dim] = random_in(&seed, !one_in(&seed, 8), 6);
        bucket->params[i] = (struct tarena_param){NULL, ndim, bucket->shapes[i]};
    }
}

static void check_bounds(const struct bucket *bucket, int64_t total) {
    require(bucket->bounds[0] == 0);
    for (uint32_t part = 0; part < bucket->sharding.parts; part++)
        require((bucket->bounds[part + 1] - bucket->bounds[part]) * bucket->unit_sum ==
                total * bucket->units[part]);
}

/* The parts' shares follow each other, and make up the parameter. Adds them to `held`. */
static void check_shares(const struct bucket *bucket, size_t index, int64_t *held) {
    const struct tarena_param *param = &bucket->params[index];
    int32_t prefix_dims = bucket->sharding.prefix_dims;
    int64_t done = 0;
    for (uint32_t part = 0; part < bucket->sharding.parts; part++) {
        int64_t start = bucket->bounds[part];
        int64_t end = bucket->bounds[part + 1];
        struct tarena_share share;
        require(tarena_layout_share(param, prefix_dims, bucket->offsets[index], start, end,
                                    &share) == 0);
        require(share.first == done && share.ndim == param->ndim - prefix_dims + 1);
        require(share.count == product(share.ndim, share.shape));
        for (int dim = 1; dim < share.ndim; dim++)
            require(share.shape[dim] == param->shape[prefix_dims + dim - 1]);
        require(share.local_first >= 0 && share.local_first + share.count <= end - start);
        require(share.count == 0 || start + share.local_first == bucket->offsets[index] + done);
        done += share.count;
        held[part] += share.count;
    }
    require(done == product(param->ndim, param->shape));
}

TEST(ragged_parts_share_out_whole_rows_in_proportion) {
    int accepted = 0;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        struct bucket bucket;
        random_bucket(seed, &bucket);
        const struct tarena_param *param = &bucket.params[0];
        int status = tarena_layout_ragged(param, &bucket.sharding, bucket.bounds);
        if (product(bucket.sharding.prefix_dims, param->shape) % bucket.unit_sum != 0) {
            assert_refused(status, EINVAL, "rows not divisible");
            continue;
        }
        assert_int_equal(status, 0);
        check_bounds(&bucket, product(param->ndim, param->shape));
        check_shares(&bucket, 0, (int64_t[MOST_PARTS]){0});
        accepted++;
    }
    assert_in_range(accepted, 500, 4500);
}

TEST(a_bucket_is_refused_exactly_when_a_part_is_all_padding) {
    int accepted = 0;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        struct bucket bucket;
        random_bucket(seed, &bucket);
        int status = tarena_layout_grouped(bucket.params, bucket.count, &bucket.sharding,
                                           bucket.offsets, bucket.bounds);
        int64_t held[MOST_PARTS] = {0};
        int64_t end = 0;
        for (size_t i = 0; i < bucket.count; i++) {
            require(bucket.offsets[i] >= end);
            end = bucket.offsets[i] + product(bucket.params[i].ndim, bucket.shapes[i]);
            check_shares(&bucket, i, held);
        }
        check_bounds(&bucket, bucket.bounds[bucket.sharding.parts]);
        bool only_padding = false;
        for (uint32_t part = 0; part < bucket.sharding.parts; part++)
            only_padding |= held[part] == 0 && bucket.bounds[part + 1] > bucket.bounds[part];
        require_that(status == (only_padding ? -EINVAL : 0), "seed %d", (int)seed);
        accepted += status == 0;
    }
    assert_in_range(accepted, 500, 4500);
}

TEST(no_units_means_one_each) {
    int64_t bounds[4];
    struct tarena_param param = {NULL, 2, DIMS(6, 5)};
    assert_int_equal(tarena_layout_ragged(&param, RAGGED(1, 3, NULL), bounds), 0);
    assert_memory_equal(bounds, DIMS(0, 10, 20, 30), sizeof bounds);
}

TEST(bad_ragged_shardings_are_refused) {
    const struct {
        const struct tarena_ragged *sharding;
        int code;
        const char *words;
    } cases[] = {
        {RAGGED(0, 2, NULL), EINVAL, "parameter \"w\": prefix_dims is 0"},
        {RAGGED(3, 2, NULL), EINVAL, "prefix_dims is 3, but the shape is (6, 5)"},
        {RAGGED(1, 0, NULL), EINVAL, "no rank has any units"},
        {RAGGED(1, 2, DIMS(0, 0)), EINVAL, "no rank has any units"},
        {RAGGED(1, 2, DIMS(2, -1)), EINVAL, "rank 1 are negative"},
        {RAGGED(1, 2, DIMS(INT64_MAX, 1)), EOVERFLOW, "sum of the units"},
        {RAGGED(1, TARENA_MAX_WORLD + 1, NULL), E2BIG, "65537 parts"},
        {&(struct tarena_ragged){0, 1, 2, NULL}, EINVAL, "tarena_ragged"},
        {NULL, EINVAL, "NULL"},
    };
    struct tarena_param param = {"w", 2, DIMS(6, 5)};
    int64_t offset, bounds[3];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_refused(tarena_layout_ragged(&param, cases[i].sharding, bounds), cases[i].code,
                       cases[i].words);
        assert_refused(tarena_layout_grouped(&param, 1, cases[i].sharding, &offset, bounds),
                       cases[i].code, cases[i].words);
    }
    const struct tarena_ragged *even = RAGGED(1, 2, NULL);
    assert_refused(tarena_layout_ragged(NULL, even, bounds), EINVAL, "NULL");
    assert_refused(tarena_layout_grouped(&param, 1, even, NULL, bounds), EINVAL, "NULL");
    assert_refused(tarena_layout_grouped(NULL, 0, even, NULL, bounds), EINVAL, "at least one");
    struct tarena_share share;
    assert_refused(tarena_layout_share(&param, 1, 0, 0, 7, &share), EINVAL, "through a row of 5");
    assert_refused(tarena_layout_share(&param, 1, 0, 10, 5, &share), ERANGE, "negative");
    assert_refused(tarena_layout_share(&param, 1, 0, 0, 5, NULL), EINVAL, "NULL");
}

TEST(a_bucket_that_overflows_is_refused_and_nothing_is_stored) {
    const int64_t big = INT64_C(1) << 62;
    const int64_t cases[][5] = {
        /* Two shapes, and the units. */
        {1, big / 2, 1, big / 2 - 1, 1}, /* the common multiple */
        {big, 1, big, 1, 1},             /* the end */
        {INT64_MAX, 1, 1, 2, 1},         /* the start of the second */
        {1, 4, 1, 4, big},               /* a round of all units */
        {INT64_MAX - 1, 1, 1, 1, 2},     /* the padding at the end */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct tarena_param params[] = {{"a", 2, cases[i]}, {"b", 2, cases[i] + 2}};
        int64_t outputs[4] = {-7, -7, -7, -7};
        assert_refused(
            tarena_layout_grouped(params, 2, RAGGED(1, 1, cases[i] + 4), outputs, outputs + 2),
            EOVERFLOW, "padded size of the bucket");
        assert_memory_equal(outputs, DIMS(-7, -7, -7, -7), sizeof outputs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ragged_parts_share_out_whole_rows_in_proportion),
        cmocka_unit_test(a_bucket_is_refused_exactly_when_a_part_is_all_padding),
        cmocka_unit_test(no_units_means_one_each),
        cmocka_unit_test(bad_ragged_shardings_are_refused),
        cmocka_unit_test(a_bucket_that_overflows_is_refused_and_nothing_is_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
