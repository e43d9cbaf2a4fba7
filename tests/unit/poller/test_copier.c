#include <sched.h>
#include <unistd.h>

#include "dataplane/poller/copier.h"
#include "tests/support/testing.h"

#define WORKERS 3
#define JOB_BYTES (3 * MIB + 17)
#define STEP_BYTES (64 * KIB)

static struct copier copier;
static struct error error;
static char source[JOB_BYTES];
static char destinations[2][JOB_BYTES];
static struct copy_job jobs[2];

static int start_workers(void **state) {
    (void)state;
    cpu_set_t allowed;
    int cores[WORKERS];
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int count = 0, core = 0; count < WORKERS; core = (core + 1) % CPU_SETSIZE)
        if (CPU_ISSET(core, &allowed))
            cores[count++] = core;
    random_fill(1, source, sizeof source);
    return copier_start(&copier, cores, WORKERS, false, &error);
}

static int stop_workers(void **state) {
    (void)state;
    copier_stop(&copier);
    return 0;
}

static void begin(int job) {
    struct strided_copy copy = {memset(destinations[job], 0, JOB_BYTES),
                                source,
                                TARENA_UINT8,
                                TARENA_UINT8,
                                1,
                                {{JOB_BYTES, 1, 1}}};
    copy_job_init(&jobs[job], &copy, JOB_BYTES);
}

static bool advance(struct copier *by, int job) {
    int64_t budget = STEP_BYTES;
    return copier_advance(by, &jobs[job], &budget);
}

TEST(alone_it_copies_a_budget_at_a_time) {
    uint64_t steps = 1;
    for (begin(0); !advance(&(struct copier){0}, 0);)
        steps++;
    assert_int_equal(steps, JOB_BYTES / STEP_BYTES + 1);
    require(memcmp(destinations[0], source, JOB_BYTES) == 0);
}

TEST(workers_that_slept_take_all_that_is_left) {
    usleep(20000);
    begin(0);
    advance(&copier, 0);
    while (jobs[0].next < JOB_BYTES)
        usleep(100);
    while (!advance(&copier, 0))
        sched_yield();
    require(memcmp(destinations[0], source, JOB_BYTES) == 0);
}

TEST(two_jobs_share_the_workers) {
    for (int round = 0; round < 12; round++) {
        bool done[2] = {0};
        begin(0);
        begin(1);
        for (int job = 0; !done[0] || !done[1]; job = !job) {
            if (!done[job] && (done[job] = advance(&copier, job)))
                require(memcmp(destinations[job], source, JOB_BYTES) == 0);
            sched_yield();
        }
    }
}

TEST(nobody_writes_to_an_abandoned_job) {
    for (useconds_t round = 0; round < 12; round++) {
        begin(0);
        advance(&copier, 0);
        usleep(round * 5);
        while (!copier_abandon(&copier, &jobs[0]))
            sched_yield();
        memset(destinations[0], 0, JOB_BYTES);
        usleep(500);
        require(destinations[0][0] == 0 &&
                memcmp(destinations[0], destinations[0] + 1, JOB_BYTES - 1) == 0);
    }
}

TEST(a_core_that_is_not_there_is_named) {
    struct copier other;
    assert_int_equal(copier_start(&other, (int[]){CPU_SETSIZE - 1}, 1, false, &error), -EINVAL);
    assert_contains(error.message, "core 1023");
    assert_int_equal(other.worker_count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alone_it_copies_a_budget_at_a_time),
        cmocka_unit_test(workers_that_slept_take_all_that_is_left),
        cmocka_unit_test(two_jobs_share_the_workers),
        cmocka_unit_test(nobody_writes_to_an_abandoned_job),
        cmocka_unit_test(a_core_that_is_not_there_is_named),
    };
    return cmocka_run_group_tests(tests, start_workers, stop_workers);
}
