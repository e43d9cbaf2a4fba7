/* Fragmentation, a full arena and reservations. */
#include <unistd.h>

#include "tests/system/harness.h"

#define SLOTS 64
#define SLOT_BYTES ((int64_t)(ARENA_BYTES / SLOTS))

static void release_all(tarena_buffer **buffers) {
    for (int i = 0; i < SLOTS; i++)
        tarena_buffer_release(buffers[i]);
}

TEST(a_fragmented_arena_splits_a_put_but_refuses_a_reservation) {
    const int64_t shape[] = {3, 5, 400001};
    const int64_t length = 3 * 5 * 400001;
    tarena_buffer *source = empty_bytes(6 * SLOT_BYTES);
    tarena_buffer *buffers[SLOTS] = {source};
    for (int i = 6; i < SLOTS; i++)
        buffers[i] = empty_bytes(SLOT_BYTES);
    for (int i = 6; i < SLOTS; i += 2) {
        tarena_buffer_release(buffers[i]);
        buffers[i] = NULL;
    }
    random_fill(1, buffer_data(source), length);
    struct tarena_put_item items[] = {put_item("daemon", buffer_data(source), shape),
                                      put_item("library", buffer_data(source), shape)};
    items[0].source.ndim = items[1].source.ndim = 3;
    items[1].flags = TARENA_COPY_IN_LIBRARY;
    tarena_writer *writer;
    tarena_buffer *reserved;
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_fails(tarena_writer_reserve(writer, items, &reserved), ENOSPC, "1 MiB in one piece");
    assert_fails(tarena_empty(tarenad.client, TARENA_UINT8, 3, shape, &reserved), ENOSPC, "piece");
    assert_ok(tarena_writer_put(writer, items, 2));
    assert_ok(tarena_writer_commit(writer, NULL));
    tarena_writer_close(writer);
    assert_true(figure("catalog", "shards") >= 12);
    assert_int_equal(figure("traffic", "put_bytes"), 2 * length);
    for (int i = 0; i < 2; i++) {
        memset(buffer_data(source), 0, length);
        struct tarena_get_item item = get_item(items[i].name, buffer_data(source), shape);
        item.destination.ndim = 3;
        assert_ok(tarena_get(tarenad.client, "set", &item, 1, NULL));
        require(random_matches(1, buffer_data(source), length));
    }
    release_all(buffers);
}

TEST(a_put_can_take_every_last_free_byte) {
    tarena_buffer *buffers[SLOTS];
    tarena_buffer *gaps[SLOTS];
    for (int i = 0; i < SLOTS; i++) {
        gaps[i] = empty_bytes(64 * (1 + 37 * i));
        buffers[i] = empty_bytes(SLOT_BYTES / 2);
    }
    release_all(gaps);
    int64_t length = figure("arena", "free_bytes");
    put_pattern("set", 1, length);
    assert_pattern("set", 1, length);
    assert_int_equal(figure("arena", "free_bytes"), 0);
    release_all(buffers);
}

TEST(a_put_that_does_not_fit_adds_none_of_its_items) {
    const int64_t length = 24 * MIB;
    tarena_buffer *source = empty_bytes(length);
    struct tarena_put_item items[] = {put_item("a", buffer_data(source), &length),
                                      put_item("b", buffer_data(source), &length)};
    tarena_writer *writer;
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_fails(tarena_writer_put(writer, items, 2), ENOSPC, "24 MiB pinned by pid");
    assert_int_equal(figure("arena", "used_bytes"), length);
    assert_ok(tarena_writer_put(writer, items, 1));
    assert_ok(tarena_writer_commit(writer, NULL));
    assert_int_equal(figure("catalog", "tensors"), 1);
    tarena_writer_close(writer);
    tarena_buffer_release(source);
}

TEST(a_view_keeps_its_bytes_while_the_arena_is_reused) {
    const int64_t length = 16 * MIB;
    tarena_reader *reader;
    tarena_buffer *view;
    struct tarena_get_item item = {.size = sizeof item};
    put_pattern("set", 1, length);
    assert_ok(tarena_read(tarenad.client, "set", NULL, &reader));
    assert_ok(tarena_reader_view(reader, &item, &view));
    item = get_item(NULL, buffer_data(view), &length);
    assert_fails(tarena_reader_get(reader, &item, 1), EINVAL, "read-only");
    tarena_reader_close(reader);
    assert_ok(tarena_delete(tarenad.client, "set", 0));
    put_pattern("set", 2, ARENA_BYTES - length);
    require(random_matches(1, buffer_data(view), length));
    tarena_buffer_release(view);
}

/* The kernel does the writing, so that a protected page is an error and not a signal. */
static bool try_to_write(void *address) {
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], "x", 1) == 1);
    bool written = read(ends[0], address, 1) == 1;
    require(written || errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    return written;
}

TEST(a_commit_ends_the_writers_access_to_its_own_reservations) {
    const int64_t length = 1000;
    static const char zeros[1000];
    put_pattern("dirt", 1, 4 * length);
    assert_ok(tarena_delete(tarenad.client, "dirt", 0));
    assert_int_equal(figure("arena", "used_bytes"), 0);
    tarena_writer *writers[2];
    tarena_buffer *reserved[2];
    struct tarena_put_item item = put_item(NULL, NULL, &length);
    for (int i = 0; i < 2; i++) {
        assert_ok(tarena_write(tarenad.client, "set", NULL, &writers[i]));
        assert_ok(tarena_writer_reserve(writers[i], &item, &reserved[i]));
        assert_memory_equal(buffer_data(reserved[i]), zeros, sizeof zeros);
    }
    random_fill(2, buffer_data(reserved[0]), length);
    assert_ok(tarena_writer_commit(writers[0], NULL));
    require(!tarena_buffer_writable(reserved[0]) && !try_to_write(buffer_data(reserved[0])));
    require(tarena_buffer_writable(reserved[1]) && try_to_write(buffer_data(reserved[1])));
    assert_ok(tarena_writer_abort(writers[1], NULL));
    require(!tarena_buffer_writable(reserved[1]) && !try_to_write(buffer_data(reserved[1])));
    assert_pattern("set", 2, length);
    for (int i = 0; i < 2; i++) {
        tarena_writer_close(writers[i]);
        tarena_buffer_release(reserved[i]);
    }
}

TEST(a_get_into_a_committed_reservation_is_refused) {
    const int64_t length = 1000;
    put_pattern("other", 1, length);
    tarena_writer *writer;
    tarena_buffer *reserved;
    struct tarena_put_item put = put_item(NULL, NULL, &length);
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_ok(tarena_writer_reserve(writer, &put, &reserved));
    struct tarena_get_item get = get_item(NULL, buffer_data(reserved), &length);
    assert_ok(tarena_get(tarenad.client, "other", &get, 1, NULL));
    assert_ok(tarena_writer_commit(writer, NULL));
    put_pattern("other", 2, length);
    assert_fails(tarena_get(tarenad.client, "other", &get, 1, NULL), EINVAL, "read-only");
    assert_pattern("set", 1, length);
    tarena_writer_close(writer);
    tarena_buffer_release(reserved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_fragmented_arena_splits_a_put_but_refuses_a_reservation),
        DAEMON_TEST(a_put_can_take_every_last_free_byte),
        DAEMON_TEST(a_put_that_does_not_fit_adds_none_of_its_items),
        DAEMON_TEST(a_view_keeps_its_bytes_while_the_arena_is_reused),
        DAEMON_TEST(a_commit_ends_the_writers_access_to_its_own_reservations),
        DAEMON_TEST(a_get_into_a_committed_reservation_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
