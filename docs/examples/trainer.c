/* Trains y = weight x + bias on several processes, which share the model through one bucket.
 *
 *     TARENA_SOCKET=/path/to/socket trainer RANKS STEPS
 *
 * In each step a rank views the whole model without a copy, writes its own rows of the next
 * version straight into the arena, and commits. Meanwhile the parent follows the versions in
 * another sharding, by columns, and prints the loss. Run it again with more steps, on any number
 * of ranks, and it resumes from the newest version.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tarena/layout.h>

#define SET "linear"
#define OUTPUTS 6
#define INPUTS 4
#define SAMPLES 8
#define LEARNING_RATE 0.25F
#define MOST_RANKS 16
#define TIMEOUT_NS (60 * INT64_C(1000000000))

enum {
    WEIGHT,
    BIAS,
    PARAMS
};

static const struct tarena_param params[PARAMS] = {
    [WEIGHT] = {"weight", 2, (const int64_t[]){OUTPUTS, INPUTS}},
    [BIAS] = {"bias", 1, (const int64_t[]){OUTPUTS}},
};

struct job {
    tarena_client *client; /* a forked child attaches anew by itself */
    char run[32];
    struct tarena_ragged sharding;
    int64_t offsets[PARAMS];
    int64_t bounds[MOST_RANKS + 1];
    uint64_t version; /* the one to start from, or 0 */
    int64_t step;     /* of that version */
    int64_t last_step;
};

static int check(int status) {
    if (status < 0) {
        fprintf(stderr, "trainer: %s\n", tarena_last_error());
        exit(EXIT_FAILURE);
    }
    return status;
}

static float input(int sample, int64_t column) {
    return (float)((sample * (column + 2) + column) % 5 - 2) / 2;
}

/* What the model should learn: weight[r][c] = r - c, and bias[r] = r. */
static float target(int sample, int64_t row) {
    float sum = (float)row;
    for (int64_t column = 0; column < INPUTS; column++)
        sum += (float)(row - column) * input(sample, column);
    return sum;
}

static float gradient(const float *const model[PARAMS], int param, int64_t element) {
    int64_t row = param == WEIGHT ? element / INPUTS : element;
    float sum = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        float error = model[BIAS][row] - target(sample, row);
        for (int64_t column = 0; column < INPUTS; column++)
            error += model[WEIGHT][row * INPUTS + column] * input(sample, column);
        sum += error * (param == WEIGHT ? input(sample, element % INPUTS) : 1);
    }
    return 2 * sum / SAMPLES;
}

/* The unshard: every parameter is whole, whichever ranks wrote it. */
static void view_model(const struct job *job, tarena_buffer *views[PARAMS],
                       const float *model[PARAMS]) {
    struct tarena_read_options options = {.size = sizeof options, .version = job->version};
    tarena_reader *reader;
    check(tarena_read(job->client, SET, &options, &reader));
    for (int param = 0; param < PARAMS; param++) {
        struct tarena_get_item item = {.size = sizeof item, .name = params[param].name};
        check(tarena_reader_view(reader, &item, &views[param]));
        model[param] = tarena_buffer_array(views[param])->data;
    }
    tarena_reader_close(reader);
}

static void train_step(struct job *job, uint32_t rank) {
    static const float zeros[OUTPUTS * INPUTS];
    const float *model[PARAMS] = {zeros, zeros};
    tarena_buffer *views[PARAMS] = {NULL};
    if (job->version != 0)
        view_model(job, views, model);

    struct tarena_write_options options = {.size = sizeof options,
                                           .flags = TARENA_HAS_STEP,
                                           .rank = rank,
                                           .world = job->sharding.parts,
                                           .step = ++job->step,
                                           .run = job->run};
    struct tarena_bucket bucket = {.size = sizeof bucket,
                                   .name = "all",
                                   .dtype = TARENA_FLOAT32,
                                   .params = params,
                                   .param_count = PARAMS,
                                   .sharding = &job->sharding,
                                   .part = rank};
    tarena_writer *writer;
    tarena_buffer *range;
    check(tarena_write(job->client, SET, &options, &writer));
    check(tarena_writer_bucket(writer, &bucket, &range));

    float *local = tarena_buffer_array(range)->data;
    for (int param = 0; param < PARAMS; param++) {
        struct tarena_share share;
        check(tarena_layout_share(&params[param], job->sharding.prefix_dims, job->offsets[param],
                                  job->bounds[rank], job->bounds[rank + 1], &share));
        for (int64_t i = 0; i < share.count; i++)
            local[share.local_first + i] = model[param][share.first + i] -
                                           LEARNING_RATE * gradient(model, param, share.first + i);
        tarena_buffer_release(views[param]);
    }
    tarena_buffer_release(range);
    check(tarena_writer_commit(writer, NULL));
    check(tarena_writer_wait(writer, TIMEOUT_NS, &job->version));
    tarena_writer_close(writer);
}

/* Adds what one of two tensor-parallel ranks would compute from its columns of the weight. */
static void add_columns(tarena_reader *reader, int32_t half, float outputs[SAMPLES][OUTPUTS]) {
    struct tarena_placement by_columns = {.ranks = 2, .coordinate = half, .dim = 1};
    struct tarena_mesh_box box;
    int64_t shape[2];
    check(tarena_layout_mesh(2, params[WEIGHT].shape, &by_columns, 1, shape, &box, 1));

    float columns[OUTPUTS * INPUTS];
    struct tarena_slice slices[] = {{TARENA_OPEN, TARENA_OPEN, 1},
                                    {box.offset[1], box.offset[1] + box.length[1], 1}};
    struct tarena_get_item item = {.size = sizeof item,
                                   .name = params[WEIGHT].name,
                                   .slices = slices,
                                   .slice_count = 2,
                                   .destination = {columns, TARENA_FLOAT32, 2, shape, NULL}};
    check(tarena_reader_get(reader, &item, 1));
    for (int sample = 0; sample < SAMPLES; sample++)
        for (int64_t i = 0; i < shape[0] * shape[1]; i++)
            outputs[sample][i / shape[1]] +=
                columns[i] * input(sample, box.offset[1] + i % shape[1]);
}

static float loss(tarena_reader *reader) {
    float outputs[SAMPLES][OUTPUTS] = {{0}};
    add_columns(reader, 0, outputs);
    add_columns(reader, 1, outputs);
    float bias[OUTPUTS];
    struct tarena_get_item item = {
        .size = sizeof item,
        .name = params[BIAS].name,
        .destination = {bias, TARENA_FLOAT32, 1, params[BIAS].shape, NULL}};
    check(tarena_reader_get(reader, &item, 1));
    float sum = 0;
    for (int sample = 0; sample < SAMPLES; sample++)
        for (int row = 0; row < OUTPUTS; row++) {
            float error = outputs[sample][row] + bias[row] - target(sample, row);
            sum += error * error;
        }
    return sum / (SAMPLES * OUTPUTS);
}

static void note_version(struct job *job, const tarena_reader *reader) {
    job->version = tarena_reader_version(reader)->version;
    job->step = tarena_reader_version(reader)->step;
}

/* The ranks never wait for this, so it skips the versions that it is too slow for. */
static void follow(struct job *job) {
    while (job->step < job->last_step) {
        struct tarena_read_options options = {
            .size = sizeof options, .after = job->version, .timeout_ns = TIMEOUT_NS};
        tarena_reader *reader;
        check(tarena_read(job->client, SET, &options, &reader));
        note_version(job, reader);
        printf("step %lld: loss %g\n", (long long)job->step, loss(reader));
        tarena_reader_close(reader);
    }
}

static void resume(struct job *job) {
    tarena_reader *reader;
    int status = tarena_read(job->client, SET, NULL, &reader);
    if (status == -ENOENT)
        return;
    check(status);
    note_version(job, reader);
    /* Its gets also refuse a smaller model, past whose end the ranks would read. */
    printf("resuming after step %lld: loss %g\n", (long long)job->step, loss(reader));
    tarena_reader_close(reader);
}

static int64_t parse_count(const char *text) {
    char *end;
    int64_t count = strtoll(text, &end, 10);
    return *end == '\0' ? count : 0;
}

int main(int argc, char **argv) {
    int64_t ranks = argc == 3 ? parse_count(argv[1]) : 0;
    struct job job = {
        .sharding = {.size = sizeof job.sharding, .prefix_dims = 1, .parts = (uint32_t)ranks},
        .last_step = argc == 3 ? parse_count(argv[2]) : 0,
    };
    if (ranks < 1 || ranks > MOST_RANKS || job.last_step < 1) {
        fprintf(stderr, "usage: trainer RANKS STEPS, with 1 to %d ranks\n", MOST_RANKS);
        return 2;
    }
    check(tarena_layout_grouped(params, PARAMS, &job.sharding, job.offsets, job.bounds));
    /* A token of its own keeps this launch out of a version that a killed one left pending. */
    snprintf(job.run, sizeof job.run, "pid-%d", (int)getpid());
    check(tarena_connect(NULL, &job.client));
    resume(&job);

    fflush(stdout);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        pid_t pid = fork();
        if (pid < 0) {
            perror("trainer: fork");
            return EXIT_FAILURE;
        }
        if (pid > 0)
            continue;
        while (job.step < job.last_step)
            train_step(&job, rank);
        tarena_disconnect(job.client);
        return EXIT_SUCCESS;
    }
    follow(&job);
    tarena_disconnect(job.client);

    int failures = 0;
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
