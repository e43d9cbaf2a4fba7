/* Sleeping, waking, system calls, and should_stop. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/system/harness.h"

#define WAKE_UPS 3000

static const int64_t small = 64;

/* Mostly near the time after which the poller goes to sleep. */
static void idle_for_a_random_gap(uint64_t *seed) {
    int64_t gap_ns = one_in(seed, 8) ? random_in(seed, 0, 600000) : random_in(seed, 180000, 240000);
    for (int64_t end_ns = clock_monotonic_ns() + gap_ns; clock_monotonic_ns() < end_ns;)
        cpu_relax();
}

/* Without a daemon timeout there is no ping, and no nap ends by itself: a lost wake-up hangs. */
static tarena_client *connect_without_ping(void) {
    put_pattern("set", 1, small);
    return connect_client(&(struct tarena_connect_options){.daemon_timeout_ns = TARENA_FOREVER});
}

TEST(no_blocking_call_loses_its_wake_up) {
    tarena_client *client = connect_without_ping();
    for (uint64_t seed = 1, i = 0; i < WAKE_UPS; i++) {
        char bytes[64] = "";
        struct tarena_get_item item = get_item(NULL, bytes, &small);
        idle_for_a_random_gap(&seed);
        alarm(HANG_GUARD_NS / NS_PER_S);
        assert_ok(tarena_get(client, "set", &item, 1, NULL));
        require(random_matches(1, bytes, sizeof bytes));
    }
    alarm(0);
    assert_true(figure("poller", "sleeps") > 0);
    tarena_disconnect(client);
}

TEST(nor_does_a_polled_queue) {
    tarena_client *client = connect_without_ping();
    tarena_queue *queue;
    tarena_buffer *buffer;
    assert_ok(tarena_queue_open(client, &queue));
    assert_ok(tarena_empty(client, TARENA_UINT8, 1, &small, &buffer));
    struct pollfd readable = {tarena_queue_fd(queue), POLLIN, 0};
    for (uint64_t seed = 2, i = 0; i < WAKE_UPS; i++) {
        struct tarena_get_item item = get_item(NULL, memset(buffer_data(buffer), 0, small), &small);
        item.flags = one_in(&seed, 2) ? TARENA_COPY_IN_LIBRARY : 0;
        idle_for_a_random_gap(&seed);
        assert_ok(tarena_get_submit(queue, i, "set", &item, 1, NULL));
        struct tarena_completion done = {0};
        while (tarena_queue_complete(queue, &done, 1, 0) == 0)
            assert_int_equal(poll(&readable, 1, HANG_GUARD_NS / NS_PER_MS), 1);
        require(done.tag == i && done.status == 0 && random_matches(1, buffer_data(buffer), small));
    }
    assert_true(figure("poller", "sleeps") > 0);
    tarena_buffer_release(buffer);
    tarena_queue_close(queue);
    tarena_disconnect(client);
}

TEST(a_copy_by_the_daemon_needs_no_call_after_its_submit) {
    put_pattern("set", 1, small);
    tarena_buffer *buffer = empty_bytes(small);
    tarena_queue *queue;
    assert_ok(tarena_queue_open(tarenad.client, &queue));
    for (uint64_t seed = 3, i = 0; i < WAKE_UPS / 4; i++) {
        struct tarena_get_item item = get_item(NULL, memset(buffer_data(buffer), 0, small), &small);
        idle_for_a_random_gap(&seed);
        assert_ok(tarena_get_submit(queue, i, "set", &item, 1, NULL));
        for (int64_t deadline_ns = clock_monotonic_ns() + HANG_GUARD_NS;
             !random_matches(1, buffer_data(buffer), small); usleep(1))
            require(clock_monotonic_ns() < deadline_ns);
        assert_int_equal(next_completion(queue).status, 0);
    }
    tarena_queue_close(queue);
    tarena_buffer_release(buffer);
}

#define ALLOW(number) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* The clock and the core's number are system calls only where the vDSO lacks them. A blocking call
 * sleeps when a loaded machine keeps the daemon from answering. */
static bool forbid_system_calls(bool may_sleep) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_exit_group),
        ALLOW(SYS_clock_gettime),
        ALLOW(SYS_getcpu),
        ALLOW(may_sleep ? SYS_ppoll : SYS_exit_group),
        ALLOW(may_sleep ? SYS_recvfrom : SYS_exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {ARRAY_COUNT(filter), filter};
    return prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool get_under_a_filter(bool blocking) {
    tarena_queue *queue;
    if (tarena_queue_open(tarenad.client, &queue) < 0)
        return false;
    for (int i = 0; i < 200; i++) {
        char bytes[64] = "";
        struct tarena_get_item item = get_item(NULL, bytes, &small);
        struct tarena_completion done;
        if (i == 4 && !forbid_system_calls(blocking))
            return false;
        int status = blocking ? tarena_get(tarenad.client, "set", &item, 1, NULL)
                              : tarena_get_submit(queue, 0, "set", &item, 1, NULL);
        while (!blocking && status == 0)
            status = tarena_queue_complete(queue, &done, 1, 0);
        if (status < 0 || !random_matches(1, bytes, sizeof bytes))
            return false;
    }
    return true;
}

TEST(a_small_get_makes_no_system_call) {
    tarenad_start((const char *[]){"--busy-poll", NULL});
    put_pattern("set", 1, small);
    for (int blocking = 0; blocking < 2; blocking++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0)
            syscall(SYS_exit_group, !get_under_a_filter(blocking));
        require(child > 0 && waitpid(child, &status, 0) == child);
        require_that(status == 0, "wait status %d, where SIGSYS is %d", status, SIGSYS);
    }
}

static int calls_left;

static int stop_when_none_are_left(void *context) {
    assert_ptr_equal(context, &calls_left);
    return --calls_left <= 0;
}

static tarena_client *connect_stoppable(void) {
    calls_left = INT32_MAX;
    tarena_client *client = connect_client(&(struct tarena_connect_options){
        .should_stop = stop_when_none_are_left, .context = &calls_left});
    assert_ok(tarena_exists(client, "set"));
    return client;
}

/* So that the next check is due. */
static void stop_at_the_next_check(void) {
    usleep(60000);
    calls_left = 1;
}

TEST(should_stop_ends_a_wait_and_the_client_goes_on) {
    tarena_client *client = connect_stoppable();
    struct tarena_read_options options = {.size = sizeof options, .timeout_ns = HANG_GUARD_NS};
    tarena_reader *reader = NULL;
    tarena_queue *queue;
    assert_ok(tarena_queue_open(client, &queue));
    calls_left = 3;
    assert_fails(tarena_read(client, "set", &options, &reader), EINTR, "interrupted");
    require(calls_left == 0 && !reader);
    assert_ok(tarena_read_submit(queue, 1, "set", &options, &reader));
    struct tarena_completion done;
    assert_fails(tarena_queue_complete(queue, &done, 1, HANG_GUARD_NS), EINTR, "interrupted");
    calls_left = INT32_MAX;
    put_pattern("set", 1, small);
    assert_int_equal(next_completion(queue).status, 0);
    stop_at_the_next_check();
    tarena_reader_close(reader);
    tarena_queue_close(queue);
    tarena_disconnect(client);
    assert_int_equal(calls_left, 1);
}

TEST(should_stop_ends_a_copy_of_few_pieces_or_of_many) {
    enum {
        COUNT = 20000
    };
    static struct tarena_get_item items[COUNT];
    const int64_t large = 20 * MIB;
    char *bytes = zeroed(large);
    put_pattern("large", 1, large);
    put_pattern("small", 2, small);
    tarena_client *client = connect_stoppable();
    struct tarena_put_item put = put_item(NULL, bytes, &large);
    tarena_writer *writer;
    assert_ok(tarena_write(client, "large", NULL, &writer));
    stop_at_the_next_check();
    assert_fails(tarena_writer_put(writer, &put, 1), EINTR, "interrupted");
    tarena_writer_close(writer);
    assert_pattern("large", 1, large);
    items[0] = get_item(NULL, bytes, &large);
    stop_at_the_next_check();
    assert_fails(tarena_get(client, "large", items, 1, NULL), EINTR, "interrupted");
    for (int i = 0; i < COUNT; i++)
        items[i] = get_item(NULL, bytes + i * small, &small);
    stop_at_the_next_check();
    assert_fails(tarena_get(client, "small", items, COUNT, NULL), EINTR, "interrupted");
    tarena_disconnect(client);
    free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(no_blocking_call_loses_its_wake_up),
        DAEMON_TEST(nor_does_a_polled_queue),
        DAEMON_TEST(a_copy_by_the_daemon_needs_no_call_after_its_submit),
        OWN_DAEMON_TEST(a_small_get_makes_no_system_call),
        DAEMON_TEST(should_stop_ends_a_wait_and_the_client_goes_on),
        DAEMON_TEST(should_stop_ends_a_copy_of_few_pieces_or_of_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
