#include <pthread.h>
#include <sched.h>

#include "shm/channel/port.h"
#include "tests/support/testing.h"

#define RING_BYTES (RING_CELLS * CELL_DATA_BYTES)
#define LARGEST_BYTES (3 * RING_BYTES + 1)
#define STRESS_MESSAGES 60000

static struct ring_pair rings;
static struct port client;
static struct port server;

static int connect_ports(void **state) {
    (void)state;
    memset(&rings, 0, sizeof rings);
    port_init(&client, &rings.replies, &rings.requests);
    port_init(&server, &rings.requests, &rings.replies);
    return 0;
}

static int free_ports(void **state) {
    (void)state;
    port_free(&client);
    port_free(&server);
    return 0;
}

static size_t size_of_message(uint64_t number) {
    int64_t most = number % 2000 == 7 ? LARGEST_BYTES : 3 * CELL_DATA_BYTES;
    return (size_t)random_in(&number, 1, most);
}

static void send_message(uint64_t number, size_t size) {
    static char message[LARGEST_BYTES];
    random_fill(number, message, size);
    require(port_send(&client, message, size));
}

static bool holds_message(const struct port *port, uint64_t number, size_t size) {
    return port->inbox.size == size && random_matches(number, port->inbox.data, size);
}

static void receive_message(uint64_t number, size_t size) {
    int status;
    while ((status = port_receive(&server)) == 0)
        require(port_flush(&client) || port_readable(&server));
    require(status == 1 && holds_message(&server, number, size));
    port_acknowledge(&server);
}

TEST(messages_of_every_size_arrive_whole_as_the_ring_wraps) {
    for (size_t size = 1; size <= 1000; size++) {
        send_message(size, size);
        receive_message(size, size);
    }
    for (size_t i = 0; i < 9; i++) {
        size_t size = (1 + i / 3) * RING_BYTES + i % 3 - 1;
        send_message(size, size);
        receive_message(size, size);
    }
    assert_int_equal(port_receive(&server), 0);
}

TEST(stamps_may_wrap_too) {
    uint64_t start = (UINT64_C(1) << 32) - 100;
    client.sent = client.queued = client.known_head = server.received = start;
    rings.requests.head = start;
    for (uint64_t at = start - RING_CELLS; at < start; at++)
        rings.requests.cells[at % RING_CELLS].stamp = (uint32_t)(at + 1);
    for (uint64_t number = 0; number < 2 * RING_CELLS; number++) {
        assert_false(port_readable(&server));
        send_message(number, 1);
        receive_message(number, 1);
    }
}

TEST(a_full_ring_keeps_the_rest_in_order) {
    for (uint64_t number = 0; number < 3 * RING_CELLS; number++) {
        send_message(number, CELL_DATA_BYTES);
        assert_int_equal(port_backlogged(&client), number >= RING_CELLS);
    }
    assert_int_equal(port_receive(&server), 1);
    assert_false(port_can_flush(&client) || port_flush(&client));
    port_acknowledge(&server);
    assert_true(port_can_flush(&client));
    for (uint64_t number = 1; number < 3 * RING_CELLS; number++)
        receive_message(number, CELL_DATA_BYTES);
    assert_false(port_backlogged(&client));
}

TEST(a_head_that_cannot_be_is_ignored) {
    for (uint64_t number = 0; number < 3; number++)
        send_message(number, 1);
    static const uint64_t heads[] = {2, 1, 4, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_COUNT(heads); i++) {
        rings.requests.head = heads[i];
        assert_int_equal(port_acknowledged(&client), 2);
    }
}

TEST(lengths_that_cannot_be_end_the_port) {
    static const uint32_t lengths[][2] = {
        {0, 0}, {MAX_MESSAGE_BYTES + 1, 0}, {UINT32_MAX, 0}, {100, 100}, {100, 43}, {100, 0}};
    for (size_t i = 0; i < ARRAY_COUNT(lengths); i++) {
        free_ports(NULL);
        connect_ports(NULL);
        for (uint32_t cell = 0; cell < 2; cell++) {
            rings.requests.cells[cell].remaining_bytes = lengths[i][cell];
            rings.requests.cells[cell].stamp = cell + 1;
        }
        assert_int_equal(port_receive(&server), -EPROTO);
    }
}

TEST(announcing_a_large_message_costs_no_memory) {
    rings.requests.cells[0].remaining_bytes = MAX_MESSAGE_BYTES;
    rings.requests.cells[0].stamp = 1;
    assert_int_equal(port_receive(&server), 0);
    assert_in_range(server.inbox.capacity, 1, 4 * KIB);
}

static void *echo(void *unused) {
    for (int count = 0; count < STRESS_MESSAGES || port_backlogged(&server);) {
        bool flushed = port_flush(&server);
        int status = port_backlogged(&server) ? 0 : port_receive(&server);
        if (status < 0 ||
            (status == 1 && !port_send(&server, server.inbox.data, server.inbox.size)))
            abort();
        if (status == 1)
            port_acknowledge(&server);
        else if (!flushed)
            sched_yield();
        count += status;
    }
    return unused;
}

TEST(two_threads_lose_and_change_nothing) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, echo, NULL) == 0);
    for (uint64_t sent = 0, received = 0; received < STRESS_MESSAGES;) {
        bool flushed = port_flush(&client);
        for (; sent < STRESS_MESSAGES && !port_backlogged(&client); sent++)
            send_message(sent, size_of_message(sent));
        int status = port_receive(&client);
        require(status >= 0);
        if (status == 1) {
            require(holds_message(&client, received, size_of_message(received)));
            port_acknowledge(&client);
            received++;
        } else if (!flushed) {
            sched_yield();
        }
    }
    pthread_join(thread, NULL);
}

#define PORT_TEST(name) cmocka_unit_test_setup_teardown(name, connect_ports, free_ports)

int main(void) {
    const struct CMUnitTest tests[] = {
        PORT_TEST(messages_of_every_size_arrive_whole_as_the_ring_wraps),
        PORT_TEST(stamps_may_wrap_too),
        PORT_TEST(a_full_ring_keeps_the_rest_in_order),
        PORT_TEST(a_head_that_cannot_be_is_ignored),
        PORT_TEST(lengths_that_cannot_be_end_the_port),
        PORT_TEST(announcing_a_large_message_costs_no_memory),
        PORT_TEST(two_threads_lose_and_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
