/* Submit and complete. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/system/harness.h"

static const int64_t small = 64;
static const int64_t large = 24 * MIB;
static const struct tarena_read_options patiently = {.size = sizeof patiently,
                                                     .timeout_ns = TARENA_FOREVER};
static tarena_queue *queue;

static int open_queue(void **state) {
    start_tarenad(state);
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    return 0;
}

static int close_queue(void **state) {
    tarena_queue_close(queue);
    return stop_tarenad(state);
}

static void assert_completes(uint64_t tag) {
    struct tarena_completion completion = next_completion(queue);
    assert_string_equal(completion.message, "");
    assert_int_equal(completion.status, 0);
    assert_int_equal(completion.tag, tag);
}

#define RUN(submit, ...)                                 \
    do {                                                 \
        assert_ok(submit(queue, __LINE__, __VA_ARGS__)); \
        assert_completes(__LINE__);                      \
    } while (0)

static void pause_tarenad(void) {
    require(kill(tarenad.pid, SIGSTOP) == 0 && waitpid(tarenad.pid, NULL, WUNTRACED) > 0);
}

TEST(every_call_can_be_submitted) {
    tarena_buffer *buffers[4];
    tarena_writer *writer;
    tarena_reader *reader;
    uint64_t versions[3];
    RUN(tarena_empty_submit, TARENA_UINT8, 1, &small, &buffers[0]);
    random_fill(1, buffer_data(buffers[0]), small);
    RUN(tarena_write_submit, "set", NULL, &writer);
    struct tarena_put_item puts[] = {put_item("put", buffer_data(buffers[0]), &small),
                                     put_item("reserved", NULL, &small)};
    RUN(tarena_writer_put_submit, writer, &puts[0], 1);
    RUN(tarena_writer_reserve_submit, writer, &puts[1], &buffers[1]);
    random_fill(2, buffer_data(buffers[1]), small);
    RUN(tarena_writer_put_blob_submit, writer, "blob", "words", 6);
    RUN(tarena_writer_commit_submit, writer, &versions[0]);
    RUN(tarena_writer_wait_submit, writer, 0, &versions[1]);
    RUN(tarena_read_submit, "set", NULL, &reader);
    char bytes[2][64];
    struct tarena_get_item gets[] = {get_item("put", bytes[0], &small),
                                     get_item("reserved", bytes[1], &small)};
    RUN(tarena_reader_get_submit, reader, &gets[0], 1);
    RUN(tarena_get_submit, "set", &gets[1], 1, &versions[2]);
    RUN(tarena_reader_view_submit, reader, &gets[0], &buffers[2]);
    RUN(tarena_reader_blob_submit, reader, "blob", &buffers[3]);
    assert_memory_equal(versions, ((uint64_t[]){1, 1, 1}), sizeof versions);
    require(random_matches(1, bytes[0], small) && random_matches(2, bytes[1], small));
    require(random_matches(1, buffer_data(buffers[2]), small));
    assert_string_equal(buffer_data(buffers[3]), "words");
    for (size_t i = 0; i < ARRAY_COUNT(buffers); i++)
        tarena_buffer_release(buffers[i]);
    tarena_reader_close(reader);
    tarena_writer_close(writer);
    assert_int_equal(tarena_queue_complete(queue, &(struct tarena_completion){0}, 1, -1), 0);
}

TEST(a_submit_is_done_with_its_items_when_it_returns) {
    put_pattern("set", 1, small);
    char bytes[64];
    char name[] = "set";
    int64_t length = small;
    struct tarena_get_item item = get_item(name, bytes, &length);
    assert_ok(tarena_get_submit(queue, 1, name, &item, 1, NULL));
    memset(&item, 0xff, sizeof item);
    name[0] = 'x';
    length = 1;
    assert_completes(1);
    require(random_matches(1, bytes, small));
}

TEST(each_failure_has_its_own_message) {
    tarena_reader *reader = NULL;
    assert_ok(tarena_read_submit(queue, 0, "first", NULL, &reader));
    assert_ok(tarena_read_submit(queue, 1, "second", NULL, &reader));
    struct tarena_completion done[2];
    for (int left = 2, count; left > 0; left -= count) {
        count = tarena_queue_complete(queue, done, 2, HANG_GUARD_NS);
        require(count > 0);
        for (int i = 0; i < count; i++) {
            assert_int_equal(done[i].status, -ENOENT);
            assert_contains(done[i].message, done[i].tag == 0 ? "first" : "second");
        }
    }
    assert_null(reader);
}

TEST(the_descriptor_turns_readable_when_there_is_more_to_do) {
    struct pollfd readable = {tarena_queue_fd(queue), POLLIN, 0};
    struct tarena_completion done;
    tarena_reader *reader;
    assert_ok(tarena_read_submit(queue, 1, "set", &patiently, &reader));
    figure("traffic", "requests");
    assert_int_equal(tarena_queue_complete(queue, &done, 1, 0), 0);
    assert_int_equal(tarena_queue_complete(queue, &done, 1, NS_PER_MS), 0);
    put_pattern("set", 1, small);
    assert_int_equal(poll(&readable, 1, HANG_GUARD_NS / NS_PER_MS), 1);
    assert_completes(1);
    assert_int_equal(tarena_queue_complete(queue, &done, 1, 0), 0);
    assert_int_equal(poll(&readable, 1, 0), 0);
    tarena_reader_close(reader);
}

TEST(a_cancel_ends_the_requests_with_that_tag_alone) {
    tarena_reader *readers[3] = {0};
    for (int i = 0; i < 3; i++)
        assert_ok(tarena_read_submit(queue, i % 2, "set", &patiently, &readers[i]));
    assert_fails(tarena_queue_cancel(queue, 2), ENOENT, "tag");
    assert_ok(tarena_queue_cancel(queue, 0));
    for (int i = 0; i < 2; i++) {
        struct tarena_completion done = next_completion(queue);
        require(done.tag == 0 && done.status == -ECANCELED);
    }
    put_pattern("set", 1, small);
    assert_completes(1);
    require(!readers[0] && readers[1] && !readers[2]);
    tarena_reader_close(readers[1]);
}

static void cancel_copies(void) {
    put_pattern("set", 1, large);
    tarena_buffer *buffer = empty_bytes(large);
    char *bytes = buffer_data(buffer);
    int cancelled = 0;
    for (uint64_t seed = 0, round = 0; round < 16 || cancelled == 0; round++) {
        require(round < 1000);
        struct tarena_get_item item = get_item(NULL, bytes, &large);
        item.flags = round % 4 == 3 ? TARENA_COPY_IN_LIBRARY : 0;
        assert_ok(tarena_get_submit(queue, 1, "set", &item, 1, NULL));
        usleep((useconds_t)random_in(&seed, 0, 1000));
        assert_ok(tarena_queue_cancel(queue, 1));
        int status = next_completion(queue).status;
        require(status == -ECANCELED || (status == 0 && random_matches(1, bytes, large)));
        cancelled += status == -ECANCELED && item.flags == 0;
        for (int64_t at = large - 1; at >= 0; at -= 4096)
            bytes[at] = 0;
        usleep(1000);
        assert_int_equal(figure("arena", "pinned_bytes"), large);
        for (int64_t at = large - 1; at >= 0; at -= 4096)
            require(bytes[at] == 0);
    }
    tarena_buffer_release(buffer);
}

TEST(no_copy_goes_on_after_a_cancel) {
    cancel_copies();
}

TEST(nor_does_a_worker_go_on) {
    queue = NULL;
    tarenad_start_with_worker();
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    cancel_copies();
}

TEST(a_cancelled_put_adds_nothing_and_can_be_repeated) {
    tarena_buffer *buffer = empty_bytes(large);
    random_fill(1, buffer_data(buffer), large);
    for (uint32_t flags = 0; flags <= TARENA_COPY_IN_LIBRARY; flags += TARENA_COPY_IN_LIBRARY) {
        tarena_writer *writer;
        struct tarena_put_item item = put_item(NULL, buffer_data(buffer), &large);
        item.flags = flags;
        assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
        pause_tarenad();
        assert_ok(tarena_writer_put_submit(queue, 1, writer, &item, 1));
        assert_ok(tarena_queue_cancel(queue, 1));
        kill(tarenad.pid, SIGCONT);
        assert_int_equal(next_completion(queue).status, -ECANCELED);
        assert_int_equal(figure("arena", "used_bytes"), large);
        assert_ok(tarena_writer_put(writer, &item, 1));
        assert_ok(tarena_writer_commit(writer, NULL));
        tarena_writer_close(writer);
        assert_pattern("set", 1, large);
        assert_ok(tarena_delete(tarenad.client, "set", 0));
    }
    tarena_buffer_release(buffer);
}

/* Long names, so that the ring is full long before the queue is. */
TEST(a_full_ring_and_a_full_queue_only_slow_a_submit) {
    enum {
        COUNT = 5000
    };
    static char bytes[COUNT][64];
    static bool seen[COUNT];
    char name[TARENA_MAX_NAME_BYTES + 1] = "";
    for (size_t length = 1; length <= TARENA_MAX_NAME_BYTES; length *= TARENA_MAX_NAME_BYTES) {
        memset(name, 'n', length);
        memset(seen, 0, sizeof seen);
        put_pattern(name, length, small);
        for (uint64_t tag = 0; tag < COUNT; tag++) {
            struct tarena_get_item item = get_item(name, bytes[tag], &small);
            assert_ok(tarena_get_submit(queue, tag, name, &item, 1, NULL));
        }
        for (int i = 0; i < COUNT; i++) {
            struct tarena_completion done = next_completion(queue);
            require(done.status == 0 && done.tag < COUNT && !seen[done.tag]);
            require(random_matches(length, bytes[done.tag], small));
            seen[done.tag] = true;
        }
    }
}

TEST(a_commit_waits_for_the_puts_before_it) {
    tarena_writer *writer;
    char *bytes = zeroed(large);
    random_fill(1, bytes, large);
    struct tarena_put_item item = put_item(NULL, bytes, &large);
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_ok(tarena_writer_put_submit(queue, 1, writer, &item, 1));
    assert_ok(tarena_writer_commit_submit(queue, 2, writer, NULL));
    assert_completes(1);
    assert_completes(2);
    assert_pattern("set", 1, large);
    tarena_writer_close(writer);
    free(bytes);
}

TEST(a_commit_behind_a_failed_put_fails_and_can_be_repeated) {
    tarena_writer *writer;
    char bytes[64];
    random_fill(1, bytes, sizeof bytes);
    struct tarena_put_item item = put_item(NULL, bytes, &small);
    item.offset = &small;
    assert_ok(tarena_write(tarenad.client, "set", NULL, &writer));
    assert_ok(tarena_writer_put_submit(queue, 1, writer, &item, 1));
    assert_ok(tarena_writer_commit_submit(queue, 2, writer, NULL));
    assert_int_equal(next_completion(queue).status, -ERANGE);
    struct tarena_completion done = next_completion(queue);
    assert_int_equal(done.status, -EINVAL);
    assert_contains(done.message, "one of its puts failed");
    assert_int_equal(tarena_exists(tarenad.client, "set"), 0);
    item.offset = NULL;
    RUN(tarena_writer_put_submit, writer, &item, 1);
    RUN(tarena_writer_commit_submit, writer, NULL);
    assert_pattern("set", 1, small);
    tarena_writer_close(writer);
}

TEST(a_close_ends_what_is_in_flight) {
    put_pattern("set", 1, large);
    tarena_buffer *buffer = empty_bytes(large);
    tarena_buffer *made = NULL;
    tarena_reader *reader = NULL;
    tarena_writer *writer;
    assert_ok(tarena_write(tarenad.client, "other", NULL, &writer));
    struct tarena_get_item get = get_item(NULL, buffer_data(buffer), &large);
    struct tarena_put_item put = put_item(NULL, "some bytes", &(int64_t){9});
    assert_ok(tarena_read_submit(queue, 1, "never", &patiently, &reader));
    assert_ok(tarena_get_submit(queue, 2, "set", &get, 1, NULL));
    assert_ok(tarena_writer_put_submit(queue, 3, writer, &put, 1));
    assert_ok(tarena_empty_submit(queue, 4, TARENA_UINT8, 1, &small, &made));
    tarena_queue_close(queue);
    queue = NULL;
    require(!reader && made);
    tarena_buffer_release(made);
    assert_int_equal(figure("arena", "pinned_bytes"), large);
    tarena_buffer_release(buffer);
    tarena_writer_close(writer);
}

TEST(a_handle_of_another_client_is_refused) {
    tarena_client *other = connect_client(NULL);
    tarena_writer *writer;
    assert_ok(tarena_write(other, "set", NULL, &writer));
    tarena_disconnect(other);
    assert_fails(tarena_writer_commit_submit(queue, 1, writer, NULL), EINVAL, "another client");
    tarena_writer_close(writer);
}

#define QUEUE_TEST(name) cmocka_unit_test_setup_teardown(name, open_queue, close_queue)

int main(void) {
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(every_call_can_be_submitted),
        QUEUE_TEST(a_submit_is_done_with_its_items_when_it_returns),
        QUEUE_TEST(each_failure_has_its_own_message),
        QUEUE_TEST(the_descriptor_turns_readable_when_there_is_more_to_do),
        QUEUE_TEST(a_cancel_ends_the_requests_with_that_tag_alone),
        QUEUE_TEST(no_copy_goes_on_after_a_cancel),
        cmocka_unit_test_teardown(nor_does_a_worker_go_on, close_queue),
        QUEUE_TEST(a_cancelled_put_adds_nothing_and_can_be_repeated),
        QUEUE_TEST(a_full_ring_and_a_full_queue_only_slow_a_submit),
        QUEUE_TEST(a_commit_waits_for_the_puts_before_it),
        QUEUE_TEST(a_commit_behind_a_failed_put_fails_and_can_be_repeated),
        QUEUE_TEST(a_close_ends_what_is_in_flight),
        QUEUE_TEST(a_handle_of_another_client_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
