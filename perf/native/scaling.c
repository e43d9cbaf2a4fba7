/* The cost of an operation on one daemon, and on another with ten times the tensors, shards or
 * idle clients. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "perf/native/harness.h"
#include "shm/base/clock.h"

#define NAME_BYTES 48

/* Rows that are each a tensor, or each a shard of one. */
struct workload {
    tarena_client *client;
    size_t count;
    bool sharded;
    char (*names)[NAME_BYTES];
    uint64_t (*rows)[8];
    int64_t (*offsets)[2];
    int64_t shape[2];
    struct tarena_put_item *puts;
    struct tarena_get_item *gets;
};

static void workload_init(struct workload *work, const char *socket, size_t count, bool sharded) {
    static const int64_t one_row[] = {1, 8};
    *work = (struct workload){
        .client = connect_to(socket),
        .count = count,
        .sharded = sharded,
        .names = allocate(count, sizeof *work->names),
        .rows = allocate(count, sizeof *work->rows),
        .offsets = allocate(count, sizeof *work->offsets),
        .shape = {(int64_t)count, 8},
        .puts = allocate(count, sizeof *work->puts),
        .gets = allocate(count, sizeof *work->gets),
    };
    for (size_t i = 0; i < count; i++) {
        snprintf(work->names[i], NAME_BYTES, "model.layers.%06zu.mlp.weight", sharded ? 0 : i);
        fill_row(work->rows[i], i);
        work->gets[i] = row_item(work->names[i], work->rows[i]);
        struct tarena_put_item *put = &work->puts[i];
        *put = (struct tarena_put_item){
            .size = sizeof *put, .name = work->names[i], .source = work->gets[i].destination};
        if (sharded) {
            work->offsets[i][0] = (int64_t)i;
            put->source = (struct tarena_array){work->rows[i], TARENA_UINT64, 2, one_row, NULL};
            put->shape = work->shape;
            put->offset = work->offsets[i];
        }
    }
}

static void workload_free(struct workload *work) {
    tarena_disconnect(work->client);
    free(work->names);
    free(work->rows);
    free(work->offsets);
    free(work->puts);
    free(work->gets);
}

static size_t repeats(const struct workload *work, size_t rows) {
    return rows / work->count + 1;
}

/* For each row, with its share of the commit and of dropping the version before. */
static double time_publish(struct workload *work, size_t rows) {
    struct tarena_write_options options = {.size = sizeof options, .keep = 1};
    int64_t start_ns = clock_monotonic_ns();
    for (size_t i = 0; i < repeats(work, rows); i++)
        check(tarena_put(work->client, "set", &options, work->puts, work->count, NULL));
    return (double)(clock_monotonic_ns() - start_ns) / (double)(repeats(work, rows) * work->count);
}

/* Of a row chosen at random from all of them. */
static double time_random_get(struct workload *work, size_t rows) {
    int64_t *samples = allocate(rows, sizeof *samples);
    uint64_t random = 1;
    for (size_t i = 0; i < rows; i++) {
        uint64_t number = next_random(&random) % work->count;
        uint64_t row[8] = {0};
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s", work->names[number]);
        struct tarena_slice index = {(int64_t)number, 0, TARENA_SLICE_INDEX};
        struct tarena_get_item item = row_item(name, row);
        item.slices = &index;
        item.slice_count = work->sharded;
        int64_t start_ns = clock_monotonic_ns();
        check(tarena_get(work->client, "set", &item, 1, NULL));
        samples[i] = clock_monotonic_ns() - start_ns;
        require_row(row, number);
    }
    double median_ns = percentile(samples, rows, 0.5);
    free(samples);
    return median_ns;
}

/* For each row, when one call gets them all. */
static double time_get_all(struct workload *work, size_t rows) {
    struct tarena_get_item whole = row_item(work->names[0], NULL);
    whole.destination = (struct tarena_array){work->rows, TARENA_UINT64, 2, work->shape, NULL};
    for (size_t i = 0; i < work->count; i++)
        fill_row(work->rows[i], i + 1);
    int64_t start_ns = clock_monotonic_ns();
    for (size_t i = 0; i < repeats(work, rows); i++)
        check(work->sharded ? tarena_get(work->client, "set", &whole, 1, NULL)
                            : tarena_get(work->client, "set", work->gets, work->count, NULL));
    int64_t elapsed_ns = clock_monotonic_ns() - start_ns;
    for (size_t i = 0; i < work->count; i++)
        require_row(work->rows[i], i);
    return (double)elapsed_ns / (double)(repeats(work, rows) * work->count);
}

static void compare(const struct setup *setup, size_t few, size_t many, bool sharded) {
    static const struct {
        const char *name;
        double (*time)(struct workload *work, size_t rows);
    } operations[] = {{"put", time_publish}, {"get", time_random_get}, {"get_all", time_get_all}};
    struct workload small;
    struct workload large;
    workload_init(&small, setup->sockets[0], few, sharded);
    workload_init(&large, setup->sockets[1], many, sharded);
    size_t rows = 150000 / (size_t)setup->divisor;
    for (int round = 0; round < setup->rounds; round++) {
        for (int i = 0; i < 3; i++) {
            double small_ns = operations[i].time(&small, rows);
            report(operations[i].name, operations[i].time(&large, rows), small_ns);
        }
    }
    workload_free(&small);
    workload_free(&large);
}

void bench_tensors(const struct setup *setup) {
    size_t many = 100000 / (size_t)setup->divisor;
    compare(setup, many / 10, many, false);
}

void bench_shards(const struct setup *setup) {
    compare(setup, 102, 1024, true);
}

void bench_idle_clients(const struct setup *setup) {
    enum {
        few = 50,
        many = 500
    };
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    static tarena_client *idle[few + many];
    for (int i = 0; i < few + many; i++) {
        idle[i] = connect_to(setup->sockets[i >= few]);
        check(tarena_exists(idle[i], "set")); /* so that it has rings */
    }
    compare(setup, 1, 1, false);
    for (int i = 0; i < few + many; i++)
        tarena_disconnect(idle[i]);
}
