/* NULL arguments, structs of other releases, and arrays that cannot be right. */
#include "tests/system/harness.h"

static const int64_t length = 8;

#define assert_refuses_null(call) assert_fails(call, EINVAL, "NULL")

TEST(a_null_handle_is_refused) {
    tarena_buffer *buffer;
    tarena_writer *writer;
    tarena_reader *reader;
    tarena_list *list;
    tarena_queue *queue;
    char *json;
    assert_refuses_null(tarena_empty(NULL, TARENA_UINT8, 1, &length, &buffer));
    assert_refuses_null(tarena_write(NULL, "set", NULL, &writer));
    assert_refuses_null(tarena_writer_put(NULL, NULL, 0));
    assert_refuses_null(tarena_writer_reserve(NULL, NULL, &buffer));
    assert_refuses_null(tarena_writer_put_blob(NULL, "blob", "", 0));
    assert_refuses_null(tarena_writer_commit(NULL, NULL));
    assert_refuses_null(tarena_writer_wait(NULL, 0, NULL));
    assert_refuses_null(tarena_writer_abort(NULL, NULL));
    assert_refuses_null(tarena_put(NULL, "set", NULL, NULL, 0, NULL));
    assert_refuses_null(tarena_read(NULL, "set", NULL, &reader));
    assert_refuses_null(tarena_reader_get(NULL, NULL, 0));
    assert_refuses_null(tarena_reader_view(NULL, NULL, &buffer));
    assert_refuses_null(tarena_reader_blob(NULL, "blob", &buffer));
    assert_refuses_null(tarena_reader_describe(NULL, NULL, 0, &list));
    assert_refuses_null(tarena_get(NULL, "set", NULL, 0, NULL));
    assert_refuses_null(tarena_exists(NULL, "set"));
    assert_refuses_null(tarena_delete(NULL, "set", 0));
    assert_refuses_null(tarena_list_sets(NULL, NULL, &list));
    assert_refuses_null(tarena_list_versions(NULL, "set", &list));
    assert_refuses_null(tarena_list_tensors(NULL, &list));
    assert_refuses_null(tarena_list_blobs(NULL, &list));
    assert_refuses_null(tarena_list_shards(NULL, NULL, &list));
    assert_refuses_null(tarena_stats(NULL, &json));
    assert_refuses_null(tarena_queue_open(NULL, &queue));
    assert_refuses_null(tarena_queue_fd(NULL));
    assert_refuses_null(tarena_queue_cancel(NULL, 0));
    assert_refuses_null(tarena_get_submit(NULL, 0, "set", NULL, 0, NULL));
    assert_refuses_null(tarena_dtype_from_name(NULL));
    assert_fails(tarena_queue_complete(NULL, NULL, 1, 0), EINVAL, "queue");
    require(!tarena_buffer_array(NULL) && !tarena_buffer_writable(NULL));
    require(!tarena_reader_version(NULL) && !tarena_list_count(NULL) &&
            !tarena_list_set_at(NULL, 0));
    tarena_disconnect(NULL);
    tarena_buffer_release(NULL);
    tarena_writer_close(NULL);
    tarena_reader_close(NULL);
    tarena_list_free(NULL);
    tarena_queue_close(NULL);
}

TEST(other_null_arguments_are_refused_and_spoil_nothing) {
    tarena_client *client = tarenad.client;
    tarena_buffer *buffer;
    tarena_writer *writer;
    tarena_reader *reader;
    tarena_queue *queue;
    tarena_list *list;
    struct tarena_connect_options options = {.size = sizeof options, .socket = tarenad.socket};
    struct tarena_put_item put = put_item(NULL, NULL, &length);
    struct tarena_get_item get = get_item(NULL, NULL, &length);
    put_pattern("set", 1, length);
    assert_refuses_null(tarena_connect(&options, NULL));
    assert_refuses_null(tarena_empty(client, TARENA_UINT8, 1, &length, NULL));
    assert_refuses_null(tarena_empty(client, TARENA_UINT8, 1, NULL, &buffer));
    assert_refuses_null(tarena_write(client, NULL, NULL, &writer));
    assert_refuses_null(tarena_write(client, "set", NULL, NULL));
    assert_refuses_null(tarena_read(client, NULL, NULL, &reader));
    assert_refuses_null(tarena_read(client, "set", NULL, NULL));
    assert_refuses_null(tarena_get(client, NULL, NULL, 0, NULL));
    assert_refuses_null(tarena_exists(client, NULL));
    assert_refuses_null(tarena_delete(client, NULL, 0));
    assert_refuses_null(tarena_list_sets(client, NULL, NULL));
    assert_refuses_null(tarena_list_versions(client, NULL, &list));
    assert_refuses_null(tarena_stats(client, NULL));
    assert_refuses_null(tarena_queue_open(client, NULL));

    assert_ok(tarena_write(client, "set", NULL, &writer));
    assert_ok(tarena_read(client, "set", NULL, &reader));
    assert_ok(tarena_queue_open(client, &queue));
    assert_refuses_null(tarena_writer_put(writer, NULL, 1));
    assert_refuses_null(tarena_writer_put(writer, &put, 1));
    assert_refuses_null(tarena_writer_reserve(writer, NULL, &buffer));
    assert_refuses_null(tarena_writer_reserve(writer, &put, NULL));
    assert_refuses_null(tarena_writer_put_blob(writer, NULL, "", 0));
    assert_refuses_null(tarena_writer_put_blob(writer, "blob", NULL, 1));
    assert_refuses_null(tarena_reader_get(reader, NULL, 1));
    assert_refuses_null(tarena_reader_get(reader, &get, 1));
    assert_refuses_null(tarena_reader_view(reader, NULL, &buffer));
    assert_refuses_null(tarena_reader_view(reader, &get, NULL));
    assert_refuses_null(tarena_reader_blob(reader, NULL, &buffer));
    assert_refuses_null(tarena_reader_describe(reader, NULL, 1, &list));
    assert_refuses_null(tarena_list_tensors(reader, NULL));
    assert_refuses_null(tarena_writer_put_submit(queue, 0, NULL, &put, 1));
    assert_refuses_null(tarena_writer_reserve_submit(queue, 0, writer, &put, NULL));
    assert_refuses_null(tarena_reader_get_submit(queue, 0, NULL, &get, 1));
    get.slice_count = 1;
    assert_refuses_null(tarena_reader_view(reader, &get, &buffer));
    assert_ok(tarena_writer_put_blob(writer, "blob", NULL, 0));
    assert_ok(tarena_writer_commit(writer, NULL));
    tarena_queue_close(queue);
    tarena_reader_close(reader);
    tarena_writer_close(writer);
}

static int call_connect(const void *options) {
    tarena_client *client = NULL;
    int status = tarena_connect(options, &client);
    tarena_disconnect(client);
    return status;
}

static int call_write(const void *options) {
    return tarena_put(tarenad.client, "other", options, NULL, 0, NULL);
}

static int call_read(const void *options) {
    tarena_reader *reader = NULL;
    int status = tarena_read(tarenad.client, "set", options, &reader);
    tarena_reader_close(reader);
    return status;
}

static int call_put(const void *items) {
    return tarena_put(tarenad.client, "other", NULL, items, 2, NULL);
}

static int call_get(const void *items) {
    return tarena_get(tarenad.client, "set", items, 2, NULL);
}

/* Calls with `count` structs that claim `size` bytes, the very last of which is `last_byte`. */
static int call_sized(int (*call)(const void *), const void *structs, size_t count, size_t size,
                      char last_byte) {
    size_t known = *(const size_t *)structs;
    char *copies = zeroed(count * size);
    for (size_t i = 0; i < count; i++) {
        memcpy(copies + i * size, (const char *)structs + i * known, MIN(size, known));
        memcpy(copies + i * size, &size, sizeof size);
    }
    if (size > known)
        copies[count * size - 1] = last_byte;
    int status = call(copies);
    free(copies);
    return status;
}

static void check_sizes(int (*call)(const void *), const void *structs, size_t count) {
    size_t known = *(const size_t *)structs;
    assert_fails(call_sized(call, structs, count, sizeof known, 0), EINVAL, "sizeof");
    assert_fails(call_sized(call, structs, count, known - 8, 0), EINVAL, "sizeof");
    assert_fails(call_sized(call, structs, count, known + 24, 1), EINVAL, "lacks");
    assert_ok(call_sized(call, structs, count, known + 24, 0));
}

TEST(a_struct_may_be_larger_if_what_is_new_is_zero) {
    char bytes[2][8] = {0};
    put_pattern("set", 1, length);
    struct tarena_connect_options connect = {.size = sizeof connect, .socket = tarenad.socket};
    struct tarena_write_options write = {.size = sizeof write};
    struct tarena_read_options read = {.size = sizeof read};
    struct tarena_put_item puts[] = {put_item("a", bytes, &length), put_item("b", bytes, &length)};
    struct tarena_get_item gets[] = {get_item(NULL, bytes[0], &length),
                                     get_item(NULL, bytes[1], &length)};
    check_sizes(call_connect, &connect, 1);
    check_sizes(call_write, &write, 1);
    check_sizes(call_read, &read, 1);
    check_sizes(call_put, puts, 2);
    check_sizes(call_get, gets, 2);
    require(random_matches(1, bytes[0], 8) && random_matches(1, bytes[1], 8));
    gets[1].size += 8;
    assert_fails(call_get(gets), EINVAL, "another `size`");
}

TEST(unknown_flags_are_refused) {
    char bytes[8] = "";
    put_pattern("set", 1, length);
    struct tarena_write_options write = {.size = sizeof write, .flags = 0x80};
    struct tarena_read_options read = {.size = sizeof read, .flags = 0x80};
    struct tarena_put_item put = put_item(NULL, bytes, &length);
    struct tarena_get_item get = get_item(NULL, bytes, &length);
    put.flags = get.flags = 0x80;
    assert_fails(call_write(&write), EINVAL, "flags");
    assert_fails(call_read(&read), EINVAL, "flags");
    assert_fails(tarena_put(tarenad.client, "set", NULL, &put, 1, NULL), EINVAL, "flags");
    assert_fails(tarena_get(tarenad.client, "set", &get, 1, NULL), EINVAL, "flags");
}

TEST(one_bad_item_keeps_every_destination_as_it_was) {
    enum {
        COUNT = 1000
    };
    static struct tarena_get_item items[COUNT];
    static const char zeros[64];
    put_pattern("set", 1, length);
    tarena_buffer *buffer = empty_bytes(64);
    char private[64] = "";
    memset(buffer_data(buffer), 0, 64);
    for (int i = 0; i < COUNT; i++)
        items[i] = get_item(NULL, i % 2 ? private : buffer_data(buffer), &length);
    struct tarena_get_item *last = &items[COUNT - 1];
    uint64_t version = 77;
#define ASSERT_REFUSED(change, code, words)                                                   \
    do {                                                                                      \
        *last = items[0];                                                                     \
        change;                                                                               \
        assert_fails(tarena_get(tarenad.client, "set", items, COUNT, &version), code, words); \
        assert_null(strstr(tarena_last_error(), "partly"));                                   \
    } while (0)
    const struct tarena_slice past = {1, 9, 1};
    const int64_t numbers[] = {7, 0, INT64_MAX, 9};
    ASSERT_REFUSED(last->name = "missing", ENOENT, "no tensor \"missing\"");
    ASSERT_REFUSED((last->slices = &past, last->slice_count = 1), ERANGE, "1:9");
    ASSERT_REFUSED(last->destination.shape = &numbers[0], EINVAL, "(7,)");
    ASSERT_REFUSED(last->destination.dtype = TARENA_INT8, EINVAL, "int8");
    ASSERT_REFUSED(last->destination.dtype = 256 + TARENA_UINT8, EINVAL, "not a dtype");
    ASSERT_REFUSED(last->destination.strides = &numbers[1], EINVAL, "one place");
    ASSERT_REFUSED(last->destination.strides = &numbers[2], EOVERFLOW, "overflow");
    ASSERT_REFUSED(last->destination.strides = &numbers[3];
                   last->destination.data = (char *)buffer_data(buffer) + 1, EINVAL,
                   "outside its arena buffer");
    assert_int_equal(version, 77);
    assert_memory_equal(private, zeros, 64);
    assert_memory_equal(buffer_data(buffer), zeros, 64);
    tarena_buffer_release(buffer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_null_handle_is_refused),
        DAEMON_TEST(other_null_arguments_are_refused_and_spoil_nothing),
        DAEMON_TEST(a_struct_may_be_larger_if_what_is_new_is_zero),
        DAEMON_TEST(unknown_flags_are_refused),
        DAEMON_TEST(one_bad_item_keeps_every_destination_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
