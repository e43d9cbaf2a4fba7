/* Clients that break the protocol. Meanwhile one that keeps to it has to get the right bytes. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm/channel/control.h"
#include "tests/system/raw_client.h"

#define LENGTH 4096
#define GUARD_MS (HANG_GUARD_NS / NS_PER_MS)

static void assert_still_serving(void) {
    assert_pattern("good", 1, LENGTH);
    put_pattern("more", 2, LENGTH);
    assert_pattern("more", 2, LENGTH);
}

static int start_with_a_set(void **state) {
    start_tarenad(state);
    put_pattern("good", 1, LENGTH);
    return 0;
}

static void assert_refused(int socket, const char *words) {
    struct control_message message;
    require(poll(&(struct pollfd){socket, POLLIN, 0}, 1, GUARD_MS) == 1);
    require(control_receive(socket, &message, NULL) == 0);
    assert_int_equal(message.type, CONTROL_REFUSED);
    assert_contains(message.reason, words);
}

static void begin_get(struct raw_client *raw, const char *set, uint8_t flags) {
    raw_begin(raw, REQUEST_GET, 0, 1);
    raw_add_text(raw, set);
    RAW_ADD(raw, struct wire_pick, 0, 0, flags, TARENA_UINT8, 1);
    RAW_ADD_WORDS(raw, LENGTH);
}

static void begin_put(struct raw_client *raw, uint32_t writer, int64_t length, uint8_t flags) {
    raw_begin(raw, REQUEST_PUT, writer, 1);
    RAW_ADD(raw, struct wire_box, 1, TARENA_UINT8, 1);
    RAW_ADD_WORDS(raw, length, 0, length);
    raw_add(raw, "t", 1);
    RAW_ADD(raw, struct wire_source, TARENA_UINT8, flags);
}

TEST(garbage_in_the_request_ring_drops_the_client_with_a_reason) {
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        struct raw_client raw;
        raw_open(&raw);
        uint32_t remaining = (uint32_t)random_in(&seed, 1, 3000);
        for (uint32_t i = 0; i < RING_CELLS; i++, remaining -= CELL_DATA_BYTES) {
            struct cell *cell = &raw.rings->requests.cells[i];
            random_fill(random_next(&seed), cell->data, sizeof cell->data);
            cell->remaining_bytes = one_in(&seed, 20) ? (uint32_t)random_next(&seed) : remaining;
            cell->stamp = i + 1;
        }
        doorbell_ring(raw.doorbell);
        assert_refused(raw.socket, "garbage");
        assert_still_serving();
        raw_close(&raw);
    }
}

TEST(garbage_in_heads_flags_and_replies_harms_nobody_else) {
    for (uint64_t seed = 0, round = 0; round < 20; round++) {
        struct raw_client raw;
        raw_open(&raw);
        for (uint64_t i = 0; i < 3 * RING_CELLS; i++) {
            begin_get(&raw, "good", 0);
            raw_send(&raw);
            uint64_t nearby = i + (uint64_t)random_in(&seed, -RING_CELLS, 8);
            raw.rings->replies.head = one_in(&seed, 2) ? random_next(&seed) : nearby;
            raw.rings->client_asleep = (uint32_t)random_next(&seed);
            if (round % 2 == 0)
                raw.rings->requests.head = one_in(&seed, 2) ? random_next(&seed) : nearby;
            random_fill(seed, &raw.rings->replies.cells[i % RING_CELLS], sizeof(struct cell));
        }
        assert_still_serving();
        random_fill(seed, raw.rings, sizeof *raw.rings);
        doorbell_ring(raw.doorbell);
        assert_still_serving();
        raw_close(&raw);
    }
}

TEST(garbage_on_the_socket_drops_the_client_with_a_reason) {
    for (uint64_t seed = 0, round = 0; round < 100; round++) {
        char packet[2000];
        struct raw_client raw;
        raw_open(&raw);
        int socket = round % 2 == 0 ? raw_connect() : dup(raw.socket);
        random_fill(random_next(&seed), packet, sizeof packet);
        if (one_in(&seed, 2))
            memcpy(packet, &(uint32_t){PROTOCOL_MAGIC}, sizeof(uint32_t));
        size_t size = (size_t)random_in(&seed, 1, one_in(&seed, 2) ? 40 : sizeof packet);
        require(send(socket, packet, size, MSG_NOSIGNAL) > 0);
        assert_refused(socket, "on the socket");
        close(socket);
        raw_close(&raw);
    }
    assert_still_serving();
}

TEST(a_hello_of_another_protocol_is_refused) {
    int socket = raw_connect();
    struct control_message hello = {
        .magic = PROTOCOL_MAGIC, .version = PROTOCOL_VERSION + 1, .type = CONTROL_HELLO};
    require(send(socket, &hello, sizeof hello, MSG_NOSIGNAL) > 0);
    assert_refused(socket, "upgrade the daemon");
    close(socket);
}

TEST(a_descriptor_sent_to_the_daemon_is_not_kept) {
    struct raw_client raw;
    int ends[2];
    raw_open(&raw);
    require(pipe(ends) == 0);
    struct control_message message = {.type = CONTROL_DETACH};
    require(control_send(raw.socket, &message, &ends[1], 1) == 0);
    close(ends[1]);
    struct pollfd hangup = {ends[0], POLLIN, 0};
    require(poll(&hangup, 1, GUARD_MS) == 1 && hangup.revents & POLLHUP);
    close(ends[0]);
    raw_close(&raw);
}

TEST(an_unknown_request_is_an_error_and_no_more) {
    struct raw_client raw;
    raw_open(&raw);
    static const uint32_t types[] = {0, REQUEST_TYPES, INT32_MAX};
    for (size_t i = 0; i < ARRAY_COUNT(types); i++) {
        raw_begin(&raw, types[i], 0, 0);
        assert_int_equal(raw_call(&raw), -EPROTO);
    }
    raw_read(&raw, "good");
    raw_close(&raw);
}

TEST(a_client_that_never_reads_is_served_no_further) {
    struct raw_client raw;
    raw_open(&raw);
    int64_t before = figure("traffic", "get_bytes");
    for (int i = 0; i < 20 * RING_CELLS; i++) {
        begin_get(&raw, "good", 0);
        raw_send(&raw);
    }
    int64_t deadline_ns = clock_monotonic_ns() + HANG_GUARD_NS;
    while (figure("traffic", "get_bytes") - before <= RING_CELLS * LENGTH) {
        port_flush(&raw.port);
        doorbell_ring(raw.doorbell);
        require(clock_monotonic_ns() < deadline_ns);
    }
    port_flush(&raw.port);
    doorbell_ring(raw.doorbell);
    usleep(10000);
    assert_int_equal(figure("traffic", "get_bytes") - before, (RING_CELLS + 1) * LENGTH);
    assert_still_serving();
    /* What it was lent stays where it is. */
    assert_ok(tarena_delete(tarenad.client, "good", 0));
    assert_int_equal(figure("arena", "pinned_bytes"), LENGTH);
    raw_close(&raw);
}

TEST(a_put_that_is_never_continued_keeps_its_window_until_the_client_goes) {
    struct raw_client raw;
    struct reply_header header = {0};
    raw_open(&raw);
    begin_put(&raw, raw_write(&raw, "stuck"), MIB, 0);
    raw_send(&raw);
    require(raw_receive(&raw, GUARD_MS, &header) == 1 && header.flags & REPLY_MORE);
    assert_still_serving();
    assert_ok(tarena_delete(tarenad.client, "stuck", 0));
    assert_int_equal(figure("arena", "pinned_bytes"), MIB);
    /* Without its ring pair it could still be writing. */
    close_fds(&raw.doorbell, 1);
    assert_still_serving();
    assert_int_equal(figure("arena", "pinned_bytes"), MIB);
    raw_close(&raw);
}

TEST(too_many_requests_in_flight_drop_the_client) {
    struct raw_client raw;
    struct reply_header header;
    raw_open(&raw);
    for (int i = 0; i <= MAX_IN_FLIGHT; i++) {
        raw_begin(&raw, REQUEST_READ, 0, 0);
        RAW_ADD(&raw, struct wire_read, .timeout_ns = TARENA_FOREVER);
        raw_add_text(&raw, "never");
        raw_send(&raw);
    }
    assert_int_equal(raw_receive(&raw, GUARD_MS, &header), RAW_DROPPED);
    assert_still_serving();
    raw_close(&raw);
}

TEST(the_daemon_copies_only_within_the_buffer_that_a_client_owns) {
    struct raw_client raw;
    raw_open(&raw);
    tarena_buffer *below = empty_bytes(LENGTH);
    struct wire_buffer own = raw_empty(&raw, LENGTH);
    tarena_buffer *above = empty_bytes(LENGTH);
    random_fill(3, buffer_data(below), LENGTH);
    random_fill(4, buffer_data(above), LENGTH);
    uint32_t writer = raw_write(&raw, "lies");
    uint32_t hold = raw_read(&raw, "good");
    raw_begin(&raw, REQUEST_VIEW, hold, 1);
    RAW_ADD(&raw, struct wire_pick, 0);
    assert_int_equal(raw_call(&raw), 0);
    struct wire_buffer view;
    cursor_read(&raw.reply, &view, sizeof view);
    uint64_t at = own.offset_bytes;
    const struct {
        uint32_t handle;
        uint64_t offset_bytes;
        int64_t stride;
        int status;
    } cases[] = {
        {own.handle, at + 1, 1, -EINVAL},
        {own.handle, at - 1, 1, -EINVAL},
        {own.handle, at + LENGTH, 1, -EINVAL},
        {own.handle, at, 2, -EINVAL},
        {own.handle, at + LENGTH - 2, -1, -EINVAL},
        {own.handle, UINT64_MAX, 1, -EINVAL},
        {own.handle, at, INT64_MAX, -EINVAL},
        {own.handle, at, INT64_MIN, -EINVAL},
        {view.handle, view.offset_bytes, 1, -EBADF},
        {hold, at, 1, -EBADF},
        {writer, at, 1, -EBADF},
        {0, at, 1, -EBADF},
        {own.handle, at + LENGTH - 1, -1, 0},
    };
    for (size_t i = 0; i < 2 * ARRAY_COUNT(cases); i++) {
        if (i % 2 == 0)
            begin_get(&raw, "good", ARRAY_IN_ARENA);
        else
            begin_put(&raw, writer, LENGTH, ARRAY_IN_ARENA);
        RAW_ADD(&raw, struct wire_place, cases[i / 2].handle, 0, cases[i / 2].offset_bytes);
        RAW_ADD_WORDS(&raw, cases[i / 2].stride);
        assert_int_equal(raw_call(&raw), cases[i / 2].status);
    }
    begin_get(&raw, "good", ARRAY_IN_ARENA);
    RAW_ADD(&raw, struct wire_place, own.handle, 0, at + LENGTH - 1);
    RAW_ADD_WORDS(&raw, 0);
    assert_int_not_equal(raw_call(&raw), RAW_DROPPED);
    require(random_matches(3, buffer_data(below), LENGTH));
    require(random_matches(4, buffer_data(above), LENGTH));
    assert_still_serving();
    tarena_buffer_release(below);
    tarena_buffer_release(above);
    raw_close(&raw);
}

#define BAD_CLIENT_TEST(name) cmocka_unit_test_setup_teardown(name, start_with_a_set, stop_tarenad)

int main(void) {
    const struct CMUnitTest tests[] = {
        BAD_CLIENT_TEST(garbage_in_the_request_ring_drops_the_client_with_a_reason),
        BAD_CLIENT_TEST(garbage_in_heads_flags_and_replies_harms_nobody_else),
        BAD_CLIENT_TEST(garbage_on_the_socket_drops_the_client_with_a_reason),
        BAD_CLIENT_TEST(a_hello_of_another_protocol_is_refused),
        BAD_CLIENT_TEST(a_descriptor_sent_to_the_daemon_is_not_kept),
        BAD_CLIENT_TEST(an_unknown_request_is_an_error_and_no_more),
        BAD_CLIENT_TEST(a_client_that_never_reads_is_served_no_further),
        BAD_CLIENT_TEST(a_put_that_is_never_continued_keeps_its_window_until_the_client_goes),
        BAD_CLIENT_TEST(too_many_requests_in_flight_drop_the_client),
        BAD_CLIENT_TEST(the_daemon_copies_only_within_the_buffer_that_a_client_owns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
