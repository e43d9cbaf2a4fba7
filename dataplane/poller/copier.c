#include "dataplane/poller/copier.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "shm/layout/dtype.h"

#define WORKER_CHUNK_BYTES (256 * KIB)
#define WORKER_SPIN_NS (30 * NS_PER_US)

/* Less than this is done before a worker could be of help. */
#define SHARE_FROM_BYTES (2 * WORKER_CHUNK_BYTES)

/* Takes the next chunk and copies it. Returns its elements, or 0 if none were left. */
static uint64_t copy_chunk(struct copy_job *job, uint64_t chunk_bytes) {
    uint64_t count = copy_chunk_elements(&job->plan, chunk_bytes, job->element_bytes);
    uint64_t first = atomic_fetch_add_explicit(&job->next, count, memory_order_relaxed);
    if (first >= job->plan.elements)
        return 0;
    count = MIN(count, job->plan.elements - first);
    copy_run(&job->plan, first, count);
    return count;
}

static bool has_news(struct copy_worker *worker) {
    return atomic_load(&worker->state) == WORKER_INVITED || atomic_load(&worker->stopping);
}

static void await_news(struct copy_worker *worker) {
    int64_t sleep_at_ns = clock_monotonic_ns() + WORKER_SPIN_NS;
    while (!has_news(worker)) {
        if (worker->busy_poll || clock_monotonic_ns() < sleep_at_ns) {
            cpu_relax();
        } else {
            atomic_store(&worker->asleep, 1);
            if (!has_news(worker))
                syscall(SYS_futex, &worker->asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
            atomic_store(&worker->asleep, 0);
        }
    }
}

static void wake(struct copy_worker *worker) {
    if (atomic_exchange(&worker->asleep, 0))
        syscall(SYS_futex, &worker->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static bool answer_invitation(struct copy_worker *worker, enum worker_state state) {
    int invited = WORKER_INVITED;
    return atomic_compare_exchange_strong(&worker->state, &invited, (int)state);
}

static void *run_worker(void *argument) {
    struct copy_worker *worker = argument;
    while (!atomic_load(&worker->stopping)) {
        await_news(worker);
        if (!answer_invitation(worker, WORKER_COPYING))
            continue;
        while (copy_chunk(worker->job, WORKER_CHUNK_BYTES) > 0)
            continue;
        /* Pairs with the acquire in is_idle(). */
        atomic_store_explicit(&worker->state, WORKER_IDLE, memory_order_release);
    }
    return NULL;
}

int pin_thread(pthread_t thread, int core, struct error *error) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    errno = pthread_setaffinity_np(thread, sizeof cores, &cores);
    if (errno == EINVAL)
        return error_set(error, EINVAL, "core %d does not exist, or is not ours to use", core);
    return errno == 0 ? 0 : error_from_errno(error, "cannot pin a thread to core %d", core);
}

int copier_start(struct copier *copier, const int *cores, int core_count, bool busy_poll,
                 struct error *error) {
    *copier = (struct copier){0};
    if (core_count == 0)
        return 0;
    copier->workers =
        aligned_alloc(alignof(struct copy_worker), (size_t)core_count * sizeof *copier->workers);
    if (!copier->workers)
        return error_out_of_memory(error);
    int status = 0;
    for (int i = 0; i < core_count && status == 0; i++) {
        struct copy_worker *worker = &copier->workers[i];
        *worker = (struct copy_worker){.busy_poll = busy_poll, .core = cores[i]};
        errno = pthread_create(&worker->thread, NULL, run_worker, worker);
        if (errno != 0) {
            status = error_from_errno(error, "cannot start a copy worker");
            break;
        }
        copier->worker_count++;
        pthread_setname_np(worker->thread, "tarenad-copy");
        status = pin_thread(worker->thread, cores[i], error);
    }
    if (status < 0)
        copier_stop(copier);
    return status;
}

void copier_stop(struct copier *copier) {
    for (int i = 0; i < copier->worker_count; i++) {
        atomic_store(&copier->workers[i].stopping, true);
        wake(&copier->workers[i]);
        pthread_join(copier->workers[i].thread, NULL);
    }
    free(copier->workers);
    *copier = (struct copier){0};
}

void copy_job_init(struct copy_job *job, const struct strided_copy *copy, uint64_t request_bytes) {
    copy_prepare(&job->plan, copy, request_bytes);
    job->element_bytes =
        (uint64_t)MAX(dtype_size(copy->source_dtype), dtype_size(copy->destination_dtype));
    atomic_store_explicit(&job->next, 0, memory_order_relaxed);
}

static bool is_idle(struct copy_worker *worker) {
    return atomic_load_explicit(&worker->state, memory_order_acquire) == WORKER_IDLE;
}

static bool workers_have_left(struct copier *copier, const struct copy_job *job) {
    bool left = true;
    for (int i = 0; i < copier->worker_count; i++) {
        struct copy_worker *worker = &copier->workers[i];
        left &= worker->job != job || is_idle(worker) || answer_invitation(worker, WORKER_IDLE);
    }
    return left;
}

static void invite_idle_workers(struct copier *copier, struct copy_job *job) {
    uint64_t next = atomic_load_explicit(&job->next, memory_order_relaxed);
    uint64_t left_bytes = (job->plan.elements - MIN(next, job->plan.elements)) * job->element_bytes;
    uint64_t wanted = left_bytes / SHARE_FROM_BYTES;
    for (int i = 0; i < copier->worker_count && wanted > 0; i++) {
        struct copy_worker *worker = &copier->workers[i];
        if (!is_idle(worker))
            continue;
        worker->job = job;
        atomic_store(&worker->state, WORKER_INVITED);
        wake(worker);
        wanted--;
    }
}

bool copier_advance(struct copier *copier, struct copy_job *job, int64_t *budget_bytes) {
    invite_idle_workers(copier, job);
    uint64_t copied = copy_chunk(job, (uint64_t)*budget_bytes);
    *budget_bytes -= (int64_t)(copied * job->element_bytes);
    if (atomic_load_explicit(&job->next, memory_order_relaxed) < job->plan.elements)
        return false;
    return copier_abandon(copier, job);
}

bool copier_abandon(struct copier *copier, struct copy_job *job) {
    atomic_store_explicit(&job->next, job->plan.elements, memory_order_relaxed);
    return workers_have_left(copier, job);
}
