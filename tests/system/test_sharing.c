/* Aliases and buckets from C, blocking and submitted. */
#include <tarena/layout.h>

#include "tests/system/harness.h"

#define WORLD 3

static const int64_t weight_shape[] = {5, 4};
static const int64_t bias_shape[] = {3};
static const struct tarena_param params[] = {{"weight", 2, weight_shape}, {"bias", 1, bias_shape}};
static const int64_t units[WORLD] = {2, 0, 1};
static const struct tarena_ragged sharding = {sizeof sharding, 1, WORLD, units};
static const int64_t bounds[WORLD + 1] = {0, 16, 16, 24};

static struct tarena_bucket bucket_part(uint32_t part) {
    return (struct tarena_bucket){.size = sizeof(struct tarena_bucket),
                                  .name = "bucket",
                                  .dtype = TARENA_INT32,
                                  .params = params,
                                  .param_count = 2,
                                  .sharding = &sharding,
                                  .part = part};
}

static tarena_writer *join(uint32_t rank, uint32_t world) {
    struct tarena_write_options options = {
        .size = sizeof options, .flags = TARENA_HAS_STEP, .rank = rank, .world = world};
    tarena_writer *writer;
    assert_ok(tarena_write(tarenad.client, "set", &options, &writer));
    return writer;
}

/* Gives each element its number in the bucket. */
static void fill(tarena_buffer *range, uint32_t part) {
    const struct tarena_array *array = tarena_buffer_array(range);
    require(array->ndim == 1 && array->dtype == TARENA_INT32 && tarena_buffer_writable(range));
    assert_int_equal(array->shape[0], bounds[part + 1] - bounds[part]);
    for (int64_t i = 0; i < array->shape[0]; i++)
        ((int32_t *)array->data)[i] = (int32_t)(bounds[part] + i);
}

static void assert_published(void) {
    const struct {
        const char *name;
        int32_t first, count;
    } expected[] = {{"weight", 0, 20}, {"bias", 20, 3}, {"tied", 0, 20}};
    tarena_reader *reader;
    tarena_buffer *views[3];
    assert_ok(tarena_read(tarenad.client, "set", NULL, &reader));
    for (int i = 0; i < 3; i++) {
        struct tarena_get_item item = {.size = sizeof item, .name = expected[i].name};
        assert_ok(tarena_reader_view(reader, &item, &views[i]));
        const int32_t *elements = buffer_data(views[i]);
        assert_ptr_equal(elements, (int32_t *)buffer_data(views[0]) + expected[i].first);
        for (int32_t at = 0; at < expected[i].count; at++)
            assert_int_equal(elements[at], expected[i].first + at);
    }
    for (int i = 0; i < 3; i++)
        tarena_buffer_release(views[i]);
    tarena_reader_close(reader);
    assert_int_equal(figure("catalog", "extents"), 1);
    assert_int_equal(figure("traffic", "put_bytes") + figure("traffic", "get_bytes"), 0);
}

TEST(ranks_fill_one_buffer_whose_parameters_are_views) {
    for (uint32_t rank = 0; rank < WORLD; rank++) {
        tarena_writer *writer = join(rank, WORLD);
        struct tarena_bucket bucket = bucket_part(rank);
        tarena_buffer *range;
        assert_ok(tarena_writer_alias(writer, "tied", "weight"));
        assert_ok(tarena_writer_bucket(writer, &bucket, &range));
        fill(range, rank);
        assert_ok(tarena_writer_commit(writer, NULL));
        assert_false(tarena_buffer_writable(range));
        tarena_writer_close(writer);
        tarena_buffer_release(range);
    }
    assert_published();
}

TEST(both_can_be_submitted) {
    tarena_queue *queue;
    tarena_buffer *ranges[WORLD];
    tarena_writer *writer = join(0, 1);
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    for (uint32_t part = 0; part < WORLD; part++) {
        struct tarena_bucket bucket = bucket_part(part);
        assert_ok(tarena_writer_bucket_submit(queue, part, writer, &bucket, &ranges[part]));
        memset(&bucket, 0xEE, sizeof bucket);
    }
    for (int left = WORLD; left > 0; left--) {
        struct tarena_completion done = next_completion(queue);
        require(done.status == 0 && done.tag < WORLD);
        fill(ranges[done.tag], (uint32_t)done.tag);
        tarena_buffer_release(ranges[done.tag]);
    }
    uint64_t version = 0;
    assert_ok(tarena_writer_alias_submit(queue, 0, writer, "tied", "weight"));
    assert_ok(tarena_writer_commit_submit(queue, 1, writer, &version));
    for (int left = 2; left > 0; left--)
        assert_string_equal(next_completion(queue).message, "");
    assert_int_equal(version, 1);
    tarena_queue_close(queue);
    tarena_writer_close(writer);
    assert_published();
}

TEST(a_submitted_failure_comes_as_a_completion) {
    tarena_queue *queue;
    tarena_buffer *range = NULL;
    tarena_writer *writer = join(0, 1);
    struct tarena_bucket bucket = bucket_part(WORLD);
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    assert_ok(tarena_writer_bucket_submit(queue, 7, writer, &bucket, &range));
    struct tarena_completion done = next_completion(queue);
    require(done.tag == 7 && done.status == -EINVAL && !range);
    assert_contains(done.message, "part 3 is outside a bucket of 3 parts");
    assert_ok(tarena_writer_alias_submit(queue, 8, writer, "a", "a"));
    done = next_completion(queue);
    require(done.tag == 8 && done.status == -EINVAL);
    assert_contains(done.message, "alias of itself");
    assert_fails(tarena_writer_bucket_submit(queue, 9, writer, NULL, &range), EINVAL, "NULL");
    assert_fails(tarena_writer_alias_submit(queue, 9, writer, "a", NULL), EINVAL, "target");
    assert_ok(tarena_writer_commit(writer, NULL));
    tarena_queue_close(queue);
    tarena_writer_close(writer);
}

#define assert_refused_with(field, value, code, words)                            \
    do {                                                                          \
        struct tarena_bucket bucket = bucket_part(0);                             \
        bucket.field = (value);                                                   \
        assert_fails(tarena_writer_bucket(writer, &bucket, &range), code, words); \
    } while (0)

#define SHARDING(...) (&(struct tarena_ragged){sizeof(struct tarena_ragged), __VA_ARGS__})
#define PARAMS(...) ((const struct tarena_param[]){params[0], {__VA_ARGS__}})

TEST(a_bad_bucket_is_refused_and_the_writer_goes_on) {
    tarena_buffer *range = NULL;
    tarena_writer *writer = join(0, 1);
    assert_refused_with(size, 8, EINVAL, "tarena_bucket");
    assert_refused_with(name, NULL, EINVAL, "bucket name");
    assert_refused_with(dtype, 99, EINVAL, "99 is not a dtype");
    assert_refused_with(flags, 0x100, EINVAL, "flags");
    assert_refused_with(params, NULL, EINVAL, "at least one parameter");
    assert_refused_with(params, PARAMS(NULL, 1, bias_shape), EINVAL, "parameter 1 of the bucket");
    assert_refused_with(params, PARAMS("b", 1, NULL), EINVAL, "NULL");
    assert_refused_with(params, PARAMS("b", 0, NULL), EINVAL, "prefix_dims is 1");
    assert_refused_with(params, PARAMS("b", 1, (int64_t[]){1 << 30}), ENOSPC, "arena full");
    assert_refused_with(param_count, 0, EINVAL, "at least one parameter");
    assert_refused_with(param_count, TARENA_MAX_BUCKET_PARAMS + 1, E2BIG, "at most 65536");
    assert_refused_with(sharding, NULL, EINVAL, "needs a sharding");
    assert_refused_with(sharding, SHARDING(1, 0, NULL), EINVAL, "no rank has any units");
    assert_refused_with(sharding, SHARDING(1, 7, NULL), EINVAL, "only padding: rank 6");
    assert_refused_with(sharding, SHARDING(1, 1, (int64_t[]){-1}), EINVAL, "negative");
    assert_refused_with(sharding, SHARDING(1, UINT32_MAX, NULL), E2BIG, "65536 parts");
    assert_refused_with(part, UINT32_MAX, EINVAL, "outside a bucket of 3 parts");
    struct tarena_bucket good = bucket_part(0);
    assert_fails(tarena_writer_bucket(writer, &good, NULL), EINVAL, "NULL");
    assert_fails(tarena_writer_bucket(NULL, &good, &range), EINVAL, "NULL");
    assert_fails(tarena_writer_alias(NULL, "a", "b"), EINVAL, "NULL");
    assert_fails(tarena_writer_alias(writer, NULL, "b"), EINVAL, "tensor name");
    require(!range && figure("arena", "used_bytes") == 0);

    assert_ok(tarena_writer_alias(writer, "tied", "weight"));
    for (good.part = 0; good.part < WORLD; good.part++) {
        assert_ok(tarena_writer_bucket(writer, &good, &range));
        fill(range, good.part);
        tarena_buffer_release(range);
    }
    assert_refused_with(part, 2, EEXIST, "already belongs to rank 0");
    assert_ok(tarena_writer_commit(writer, NULL));
    tarena_writer_close(writer);
    assert_published();
}

TEST(a_parameter_named_twice_fails_the_version) {
    tarena_buffer *range = NULL;
    tarena_writer *writer = join(0, 1);
    assert_refused_with(params, PARAMS("weight", 2, weight_shape), ESTALE, "is there already");
    tarena_writer_close(writer);
}

TEST(a_range_lies_in_the_mapping_that_it_reports) {
    tarena_buffer *range;
    tarena_writer *writer = join(0, 1);
    struct tarena_bucket bucket = bucket_part(2);
    assert_ok(tarena_writer_bucket(writer, &bucket, &range));
    uint64_t size_bytes;
    char *start = tarena_buffer_mapping(range, &size_bytes);
    char *data = buffer_data(range);
    assert_int_equal(size_bytes, figure("arena", "size_bytes"));
    require((uintptr_t)start % 4096 == 0 && start < data && data < start + size_bytes);
    tarena_buffer_release(range);
    tarena_writer_close(writer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(ranks_fill_one_buffer_whose_parameters_are_views),
        DAEMON_TEST(both_can_be_submitted),
        DAEMON_TEST(a_submitted_failure_comes_as_a_completion),
        DAEMON_TEST(a_bad_bucket_is_refused_and_the_writer_goes_on),
        DAEMON_TEST(a_parameter_named_twice_fails_the_version),
        DAEMON_TEST(a_range_lies_in_the_mapping_that_it_reports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
