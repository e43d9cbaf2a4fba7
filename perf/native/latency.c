/* Gets of 64 B: one at a time, pipelined, beside a large copy, and from a sleeping daemon. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/native/harness.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"

#define PIPELINE_DEPTH 128
#define THE_ROW 7

static tarena_client *connect_with_row(const struct setup *setup) {
    tarena_client *client = connect_to(setup->sockets[0]);
    uint64_t row[8];
    fill_row(row, THE_ROW);
    struct tarena_put_item item = {.size = sizeof item, .source = row_item(NULL, row).destination};
    check(tarena_put(client, "row", NULL, &item, 1, NULL));
    uint64_t table[2 * THE_ROW][8];
    for (size_t number = 0; number < ARRAY_COUNT(table); number++)
        fill_row(table[number], number);
    item.source =
        (struct tarena_array){table, TARENA_UINT64, 2, (int64_t[]){ARRAY_COUNT(table), 8}, NULL};
    check(tarena_put(client, "model.embed_tokens.weight", NULL, &item, 1, NULL));
    return client;
}

/* The time includes one reading of the clock. */
static int64_t time_get_of(tarena_client *client, bool sliced) {
    uint64_t row[8] = {0};
    struct tarena_get_item item = row_item(NULL, row);
    item.slices = &(struct tarena_slice){THE_ROW, 0, TARENA_SLICE_INDEX};
    item.slice_count = sliced;
    int64_t start_ns = clock_monotonic_ns();
    int status = tarena_get(client, sliced ? "model.embed_tokens.weight" : "row", &item, 1, NULL);
    int64_t elapsed_ns = clock_monotonic_ns() - start_ns;
    check(status);
    require_row(row, THE_ROW);
    return elapsed_ns;
}

static int64_t time_get(tarena_client *client) {
    return time_get_of(client, false);
}

static double median_get_ns(tarena_client *client, size_t count, bool sliced) {
    int64_t *samples = allocate(count, sizeof *samples);
    for (size_t i = 0; i < count; i++)
        samples[i] = time_get_of(client, sliced);
    double result = percentile(samples, count, 0.5);
    free(samples);
    return result;
}

/* Each get is a request of its own, and is checked. */
static double time_pipeline(tarena_queue *queue, size_t count) {
    static uint64_t rows[PIPELINE_DEPTH][8];
    struct tarena_completion done[PIPELINE_DEPTH];
    struct tarena_get_item item = row_item(NULL, NULL);
    uint64_t expected[8];
    fill_row(expected, THE_ROW);
    bool all_right = true;
    int ready = PIPELINE_DEPTH;
    for (int i = 0; i < ready; i++)
        done[i].tag = (uint64_t)i;
    int64_t start_ns = clock_monotonic_ns();
    for (size_t submitted = 0, completed = 0; completed < count; completed += (size_t)ready) {
        for (int i = 0; i < ready && submitted < count; i++, submitted++) {
            item.destination.data = memset(rows[done[i].tag], 0, ROW_BYTES);
            if (tarena_get_submit(queue, done[i].tag, "row", &item, 1, NULL) < 0)
                require(false, tarena_last_error());
        }
        ready = tarena_queue_complete(queue, done, PIPELINE_DEPTH, TARENA_FOREVER);
        check(ready);
        for (int i = 0; i < ready; i++)
            all_right &= done[i].status == 0 && memcmp(rows[done[i].tag], expected, ROW_BYTES) == 0;
        require(all_right, "a pipelined get failed, or gave wrong bytes");
    }
    return (double)(clock_monotonic_ns() - start_ns) / (double)count;
}

/* How many gets in a row a child gets through before its first system call, which kills it. Only
 * a poller that loses its core makes it sleep, so the best of a few tries is what counts. */
static size_t gets_without_system_call(tarena_client *client, size_t count) {
    _Atomic size_t *done =
        mmap(NULL, sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(done != MAP_FAILED, "cannot map a page");
    size_t best = 0;
    for (int attempt = 0; attempt < 50 && best < count; attempt++) {
        *done = 0;
        pid_t child = fork();
        require(child >= 0, "cannot fork");
        if (child == 0) {
            struct sock_filter kill_on_any_call =
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
            struct sock_fprog filter = {1, &kill_on_any_call};
            prctl(PR_SET_DUMPABLE, 0);
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            time_get(client);
            require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "no seccomp here");
            for (; *done < count; ++*done)
                time_get(client);
            _exit(0);
        }
        waitpid(child, NULL, 0);
        best = MAX(best, *done);
    }
    munmap(done, sizeof *done);
    return best;
}

void bench_latency(const struct setup *setup) {
    tarena_client *client = connect_with_row(setup);
    tarena_queue *queue = NULL;
    check(tarena_queue_open(client, &queue));
    size_t count = 100000 / (size_t)setup->divisor;
    for (int round = 0; round < setup->rounds; round++) {
        double trip_ns = cache_line_round_trip_ns(setup);
        report("get", median_get_ns(client, count, false), trip_ns);
        report("slice", median_get_ns(client, count, true), trip_ns);
        report("pipelined", time_pipeline(queue, 4 * count), trip_ns);
    }
    tarena_queue_close(queue);
    tarena_disconnect(client);
}

void bench_system_calls(const struct setup *setup) {
    tarena_client *client = connect_with_row(setup);
    size_t count = 10000 / (size_t)setup->divisor;
    report("gets", (double)gets_without_system_call(client, count), (double)count);
    tarena_disconnect(client);
}

void bench_interference(const struct setup *setup) {
    tarena_client *small = connect_with_row(setup);
    tarena_client *large = connect_to(setup->sockets[0]);
    int64_t words = (int64_t)(GIB / sizeof(uint64_t)) / setup->divisor;
    tarena_buffer *buffer = NULL;
    tarena_queue *queue = NULL;
    check(tarena_empty(large, TARENA_UINT64, 1, &words, &buffer));
    check(tarena_queue_open(large, &queue));
    struct tarena_get_item get = {.size = sizeof get, .destination = *tarena_buffer_array(buffer)};
    struct tarena_put_item put = {.size = sizeof put, .source = get.destination};
    uint64_t *data = get.destination.data;
    for (int64_t word = 0; word < words; word++)
        data[word] = (uint64_t)word;
    check(tarena_put(large, "large", NULL, &put, 1, NULL));

    size_t room = 1 << 22;
    int64_t *samples = allocate(room, sizeof *samples);
    for (int round = 0; round < setup->rounds; round++) {
        memset(data, 0, (size_t)words * sizeof *data);
        double trip_ns = cache_line_round_trip_ns(setup);
        check(tarena_get_submit(queue, 0, "large", &get, 1, NULL));
        struct tarena_completion done = {0};
        size_t count = 0;
        do
            samples[count++ % room] = time_get(small);
        while (tarena_queue_complete(queue, &done, 1, 0) == 0);
        require(done.status == 0, done.message);
        for (int64_t word = 0; word < words; word++)
            require(data[word] == (uint64_t)word, "the large get gave wrong bytes");
        report("p99", percentile(samples, MIN(count, room), 0.99), trip_ns);
    }
    free(samples);
    tarena_queue_close(queue);
    tarena_buffer_release(buffer);
    tarena_disconnect(large);
    tarena_disconnect(small);
}

/* Requests land all round the moment when the poller falls asleep. A wake-up that is lost stays
 * lost until the library's check for life, many seconds later. */
void bench_wakeups(const struct setup *setup) {
    tarena_client *client = connect_with_row(setup);
    uint64_t random = 1;
    int requests = 20000 / setup->divisor;
    int lost = 0;
    for (int i = 0; i < requests; i++) {
        int64_t gap_ns = 150 * NS_PER_US + (int64_t)(next_random(&random) % (100 * NS_PER_US));
        for (int64_t until_ns = clock_monotonic_ns() + gap_ns; clock_monotonic_ns() < until_ns;)
            continue;
        lost += time_get(client) > 5 * NS_PER_S;
    }
    report("lost", lost, requests);
    tarena_disconnect(client);
}
