/* Gets of 64 B from a server that writes to a drive as fast as it can: tarenad, or an echo loop. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/native/echo.h"
#include "perf/native/harness.h"
#include "perf/native/sampler.h"
#include "shm/base/macros.h"

#define THE_ROW 7
#define SHARDS_IN_ARENA 16

struct load {
    tarena_client *small;
    tarena_client *large;
    tarena_queue *queue;
    struct sampler sampler;
};

static void get_row(void *client) {
    uint64_t row[8] = {0};
    struct tarena_get_item item = row_item(NULL, row);
    check(tarena_get(client, "row", &item, 1, NULL));
    require_row(row, THE_ROW);
}

static void sample_until_complete(struct load *load, int submit_status) {
    check(submit_status);
    struct tarena_completion done;
    int count;
    do
        sampler_take(&load->sampler, get_row, load->small);
    while ((count = tarena_queue_complete(load->queue, &done, 1, 0)) == 0);
    check(count);
    require(done.status == 0, done.message);
}

/* A reservation is published as it is, so the client's core does no copying and is free to ask. */
static void add_shard(struct load *load, uint64_t number, int64_t size_bytes) {
    char set[32];
    snprintf(set, sizeof set, "set%" PRIu64, number);
    struct tarena_put_item item = {.size = sizeof item,
                                   .name = "w",
                                   .source = {NULL, TARENA_UINT8, 1, &size_bytes, NULL},
                                   .flags = TARENA_NO_ZEROING};
    tarena_writer *writer = NULL;
    tarena_buffer *buffer = NULL;
    sample_until_complete(load, tarena_write_submit(load->queue, 0, set, NULL, &writer));
    sample_until_complete(load,
                          tarena_writer_reserve_submit(load->queue, 0, writer, &item, &buffer));
    tarena_buffer_release(buffer);
    sample_until_complete(load, tarena_writer_commit_submit(load->queue, 0, writer, NULL));
    tarena_writer_close(writer);
}

static long writes_in_flight(tarena_client *client) {
    static const char key[] = "\"in_flight\":";
    char *json = NULL;
    check(tarena_stats(client, &json));
    const char *found = json ? strstr(json, key) : NULL;
    require(found, "the daemon does not spill");
    long count = found ? strtol(found + strlen(key), NULL, 10) : 0;
    free(json);
    return count;
}

static void bench_tarena(const char *socket, uint64_t arena_bytes, uint64_t total_bytes) {
    struct load load = {.small = connect_to(socket), .large = connect_to(socket)};
    check(tarena_queue_open(load.large, &load.queue));
    uint64_t row[8];
    fill_row(row, THE_ROW);
    struct tarena_put_item item = {.size = sizeof item, .source = row_item(NULL, row).destination};
    check(tarena_put(load.small, "row", NULL, &item, 1, NULL));

    uint64_t shard_bytes = arena_bytes / SHARDS_IN_ARENA;
    long depth = 0;
    sampler_start(&load.sampler);
    for (uint64_t number = 0; number * shard_bytes < total_bytes; number++) {
        add_shard(&load, number, (int64_t)shard_bytes);
        long in_flight = writes_in_flight(load.large);
        depth = MAX(depth, in_flight);
    }
    while (writes_in_flight(load.large) > 0)
        for (int i = 0; i < 32; i++)
            sampler_take(&load.sampler, get_row, load.small);
    sampler_report(&load.sampler);
    printf("depth %ld\n", depth);
    tarena_queue_close(load.queue);
    tarena_disconnect(load.large);
    tarena_disconnect(load.small);
}

static uint64_t number(const char *text) {
    return strtoull(text, NULL, 10);
}

int main(int argc, char **argv) {
    bool echo = argc == 9 && strcmp(argv[1], "echo") == 0;
    require(echo || (argc == 6 && strcmp(argv[1], "tarena") == 0),
            "usage: tarena CLIENT_CORE ARENA_BYTES TOTAL_BYTES SOCKET, or\n"
            "echo CLIENT_CORE ARENA_BYTES TOTAL_BYTES FILE SERVER_CORE WRITE_BYTES DEPTH");
    cpu_set_t cores;
    require(sched_getaffinity(0, sizeof cores, &cores) == 0, "cannot tell which cores are ours");
    pin_to_core((int)number(argv[2]));
    if (!echo) {
        bench_tarena(argv[5], number(argv[3]), number(argv[4]));
        return EXIT_SUCCESS;
    }
    struct echo_setup setup = {.path = argv[5],
                               .core = (int)number(argv[6]),
                               .worker_cores = cores,
                               .memory_bytes = number(argv[3]),
                               .total_bytes = number(argv[4]),
                               .write_bytes = number(argv[7]),
                               .depth = (unsigned)number(argv[8])};
    CPU_CLR(setup.core, &setup.worker_cores);
    bench_echo(&setup);
    return EXIT_SUCCESS;
}
