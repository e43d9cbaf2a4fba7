/* Each documented limit can be reached, and not passed. */
#include <stdio.h>

#include "tests/system/harness.h"

static const int64_t one = 1;
static const int64_t none = 0;

TEST(names) {
    char name[TARENA_MAX_NAME_BYTES + 2] = "";
    memset(name, 'n', TARENA_MAX_NAME_BYTES);
    struct tarena_write_options options = {.size = sizeof options, .run = name};
    struct tarena_put_item item = put_item(name, "x", &one);
    tarena_writer *writer;
    tarena_reader *reader;
    assert_ok(tarena_put(tarenad.client, name, &options, &item, 1, NULL));
    assert_ok(tarena_read(tarenad.client, name, NULL, &reader));
    assert_string_equal(tarena_reader_version(reader)->run, name);
    tarena_reader_close(reader);
    name[TARENA_MAX_NAME_BYTES] = 'n';
    assert_fails(tarena_write(tarenad.client, name, NULL, &writer), E2BIG, "1024");
    assert_fails(tarena_write(tarenad.client, "set", &options, &writer), E2BIG, "run token");
    assert_fails(tarena_put(tarenad.client, "set", NULL, &item, 1, NULL), E2BIG, "tensor name");
    assert_fails(tarena_write(tarenad.client, "\xff", NULL, &writer), EINVAL, "UTF-8");
}

TEST(dimensions_and_sizes) {
    const int64_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    struct tarena_put_item item = put_item(NULL, "x", ones);
    tarena_buffer *buffer;
    item.source.ndim = TARENA_MAX_DIMS;
    assert_ok(tarena_put(tarenad.client, "set", NULL, &item, 1, NULL));
    item.source.ndim++;
    assert_fails(tarena_put(tarenad.client, "set", NULL, &item, 1, NULL), E2BIG, "0 to 8");
    item.source.ndim = 2;
    item.shape = (int64_t[]){INT64_MAX, 2};
    assert_fails(tarena_put(tarenad.client, "set", NULL, &item, 1, NULL), EOVERFLOW, "63 bits");
    assert_fails(tarena_empty(tarenad.client, TARENA_UINT8, 1, item.shape, &buffer), ENOSPC,
                 "raise --arena");
}

TEST(world_keep_and_pending_versions) {
    static tarena_writer *writers[TARENA_MAX_VERSIONS + 1];
    struct tarena_write_options options = {
        .size = sizeof options, .flags = TARENA_HAS_STEP, .world = TARENA_MAX_WORLD + 1};
    assert_fails(tarena_write(tarenad.client, "set", &options, writers), E2BIG, "65536");
    options.world = TARENA_MAX_WORLD;
    options.rank = TARENA_MAX_WORLD - 1;
    options.keep = TARENA_MAX_VERSIONS + 1;
    assert_fails(tarena_write(tarenad.client, "set", &options, writers), E2BIG, "4096");
    options.keep--;
    assert_ok(tarena_write(tarenad.client, "set", &options, writers));
    for (int i = 1; i < TARENA_MAX_VERSIONS; i++)
        assert_ok(tarena_write(tarenad.client, "set", NULL, &writers[i]));
    assert_fails(tarena_write(tarenad.client, "set", NULL, &writers[TARENA_MAX_VERSIONS]), E2BIG,
                 "4096 pending");
    for (int i = 0; i < TARENA_MAX_VERSIONS; i++)
        tarena_writer_close(writers[i]);
}

TEST(blob_bytes) {
    tarenad_start((const char *[]){"--arena=66MiB", NULL});
    char *bytes = zeroed(TARENA_MAX_BLOB_BYTES + 1);
    random_fill(1, bytes, TARENA_MAX_BLOB_BYTES);
    tarena_writer *writer;
    tarena_reader *reader;
    tarena_buffer *blob;
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_fails(tarena_writer_put_blob(writer, "blob", bytes, TARENA_MAX_BLOB_BYTES + 1), E2BIG,
                 "as a tensor");
    assert_ok(tarena_writer_put_blob(writer, "blob", bytes, TARENA_MAX_BLOB_BYTES));
    assert_ok(tarena_writer_commit(writer, NULL));
    assert_ok(tarena_read(tarenad.client, "set", NULL, &reader));
    assert_ok(tarena_reader_blob(reader, "blob", &blob));
    require(memcmp(buffer_data(blob), bytes, TARENA_MAX_BLOB_BYTES) == 0);
    tarena_buffer_release(blob);
    tarena_reader_close(reader);
    tarena_writer_close(writer);
    free(bytes);
}

TEST(shards_of_a_tensor) {
    static struct tarena_put_item items[TARENA_MAX_SHARDS + 1];
    static int64_t offsets[TARENA_MAX_SHARDS + 1];
    static char bytes[TARENA_MAX_SHARDS + 1];
    int64_t length = TARENA_MAX_SHARDS;
    random_fill(1, bytes, sizeof bytes);
    for (int64_t i = 0; i <= TARENA_MAX_SHARDS; i++) {
        offsets[i] = i;
        items[i] = put_item(NULL, &bytes[i], &one);
        items[i].shape = &length;
        items[i].offset = &offsets[i];
    }
    assert_ok(tarena_put(tarenad.client, "set", NULL, items, (size_t)length, NULL));
    assert_pattern("set", 1, length++);
    assert_fails(tarena_put(tarenad.client, "set", NULL, items, (size_t)length, NULL), E2BIG,
                 "65536 shards");
}

TEST(tensors_of_a_version_and_items_of_a_call) {
    enum {
        BATCH = 4096
    };
    static struct tarena_put_item items[BATCH];
    static char names[BATCH][12];
    tarena_writer *writer;
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_fails(tarena_writer_put(writer, items, TARENA_MAX_TENSORS + 1), E2BIG, "one call");
    for (int first = 0; first < TARENA_MAX_TENSORS; first += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            snprintf(names[i], sizeof names[i], "%x", (unsigned)(first + i));
            items[i] = put_item(names[i], NULL, &none);
        }
        assert_ok(tarena_writer_put(writer, items, BATCH));
    }
    assert_fails(tarena_writer_put_blob(writer, "blob", "", 0), E2BIG, "at most 1048576");
    tarena_writer_close(writer);
}

TEST(clients) {
    tarenad_start((const char *[]){"--max-clients=2", NULL});
    tarena_client *second = connect_client(NULL);
    struct tarena_connect_options options = {.size = sizeof options, .socket = tarenad.socket};
    tarena_client *third;
    assert_fails(tarena_connect(&options, &third), EUSERS, "--max-clients");
    tarena_disconnect(second);
    await_clients(1);
    tarena_disconnect(connect_client(NULL));
}

/* The limits on sets and handles are in tests/unit. */
int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(names),
        DAEMON_TEST(dimensions_and_sizes),
        DAEMON_TEST(world_keep_and_pending_versions),
        OWN_DAEMON_TEST(blob_bytes),
        DAEMON_TEST(shards_of_a_tensor),
        DAEMON_TEST(tensors_of_a_version_and_items_of_a_call),
        OWN_DAEMON_TEST(clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
