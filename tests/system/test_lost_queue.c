/* Queues, which Python does not use, when their daemon goes; and the submits for a disk tier. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/system/harness.h"

enum tag {
    TAG_READ,
    TAG_PERSIST,
    TAG_COMMIT,
    TAGS
};

static void kill_tarenad(void) {
    char lock[64];
    snprintf(lock, sizeof lock, "%s.lock", tarenad.socket);
    require(kill(tarenad.pid, SIGKILL) == 0 && waitpid(tarenad.pid, NULL, 0) > 0);
    tarenad.pid = 0;
    tarena_disconnect(tarenad.client);
    close(tarenad.log_fd);
    require(unlink(lock) == 0 && unlink(tarenad.socket) == 0 && rmdir(tarenad.folder) == 0);
}

/* The harness gives each daemon a socket of its own, so a link stands in for one that stays. */
static void start_successor(const char *socket) {
    tarenad_start(NULL);
    require(unlink(socket) == 0 && symlink(tarenad.socket, socket) == 0);
}

TEST(a_queue_ends_with_its_daemon_and_the_client_opens_another) {
    char socket[64];
    snprintf(socket, sizeof socket, "%s.link", tarenad.folder);
    require(symlink(tarenad.socket, socket) == 0);
    struct tarena_connect_options options = {.size = sizeof options, .socket = socket};
    struct tarena_read_options forever = {.size = sizeof forever, .timeout_ns = TARENA_FOREVER};
    tarena_client *client;
    tarena_queue *queue;
    tarena_writer *writer;
    tarena_reader *reader = NULL;
    assert_ok(tarena_connect(&options, &client));
    assert_ok(tarena_queue_open(client, &queue));
    assert_ok(tarena_write(client, "w", NULL, &writer));
    require(kill(tarenad.pid, SIGSTOP) == 0 && waitpid(tarenad.pid, NULL, WUNTRACED) > 0);
    assert_ok(tarena_read_submit(queue, TAG_READ, "never", &forever, &reader));
    assert_ok(tarena_persist_submit(queue, TAG_PERSIST, "w", 1, NULL));
    assert_ok(tarena_writer_commit_submit(queue, TAG_COMMIT, writer, NULL));
    kill_tarenad();
    start_successor(socket);

    assert_fails(tarena_read_submit(queue, TAGS, "w", NULL, &reader), ECONNRESET, "open a new one");
    for (int i = 0; i < TAGS; i++) {
        struct tarena_completion done = next_completion(queue);
        assert_int_equal(done.status, -ECONNRESET);
        assert_contains(done.message, "it has died");
        assert_int_equal(strstr(done.message, "outcome is unknown") != NULL, done.tag != TAG_READ);
    }
    tarena_queue_close(queue);

    assert_ok(tarena_queue_open(client, &queue));
    assert_fails(tarena_writer_commit_submit(queue, 0, writer, NULL), ECONNRESET, "open a new one");
    put_pattern("w", 1, 100);
    assert_ok(tarena_read_submit(queue, 0, "w", NULL, &reader));
    assert_int_equal(next_completion(queue).status, 0);
    tarena_reader_close(reader);
    tarena_writer_close(writer);
    tarena_queue_close(queue);
    tarena_disconnect(client);
    require(unlink(socket) == 0);
}

TEST(an_answer_that_came_before_the_end_still_counts) {
    tarena_queue *queue;
    tarena_writer *writer;
    uint64_t version = 0;
    struct tarena_put_item item = put_item("w", "abc", &(int64_t){3});
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    assert_ok(tarena_write(tarenad.client, "w", NULL, &writer));
    assert_ok(tarena_writer_put(writer, &item, 1));
    assert_ok(tarena_writer_commit_submit(queue, 0, writer, &version));
    tarena_reader *reader;
    struct tarena_read_options waiting = {.size = sizeof waiting, .timeout_ns = HANG_GUARD_NS};
    assert_ok(tarena_read(tarenad.client, "w", &waiting, &reader));
    json_decref(read_stats()); /* by now the commit has been answered too */
    kill_tarenad();
    tarenad_start(NULL);

    assert_fails(tarena_reader_prefetch(reader, NULL, 0), ECONNRESET, "it has died");
    assert_int_equal(next_completion(queue).status, 0);
    assert_int_equal(version, tarena_reader_version(reader)->version);
    tarena_reader_close(reader);
    tarena_writer_close(writer);
    tarena_queue_close(queue);
}

TEST(persist_and_prefetch_can_be_submitted) {
    put_pattern("w", 1, 100);
    tarena_queue *queue;
    tarena_reader *reader;
    uint64_t persisted = 0;
    struct tarena_get_item absent = {.size = sizeof absent, .name = "absent"};
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    assert_ok(tarena_read(tarenad.client, "w", NULL, &reader));
    assert_ok(tarena_reader_prefetch_submit(queue, 0, reader, NULL, 0));
    assert_int_equal(next_completion(queue).status, 0);
    assert_ok(tarena_reader_prefetch_submit(queue, 0, reader, &absent, 1));
    assert_int_equal(next_completion(queue).status, -ENOENT);
    assert_ok(tarena_persist_submit(queue, 0, "w", 0, &persisted));
    assert_int_equal(next_completion(queue).status, -ENOTSUP);
    assert_int_equal(persisted, 0);
    assert_fails(tarena_reader_prefetch_submit(queue, 0, reader, NULL, 1), EINVAL, "is NULL");
    assert_fails(tarena_reader_prefetch(NULL, NULL, 0), EINVAL, "the reader is NULL");
    assert_fails(tarena_persist_submit(queue, 0, NULL, 0, NULL), EINVAL, "set name is NULL");
    assert_fails(tarena_persist(NULL, "w", 0, NULL), EINVAL, "the client is NULL");
    tarena_reader_close(reader);
    tarena_queue_close(queue);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_queue_ends_with_its_daemon_and_the_client_opens_another),
        DAEMON_TEST(an_answer_that_came_before_the_end_still_counts),
        DAEMON_TEST(persist_and_prefetch_can_be_submitted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
