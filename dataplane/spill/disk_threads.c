#include "dataplane/spill/disk_threads.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "dataplane/spill/disk_steps.h"

static cpu_set_t cores_at_start;

/* Before main(), since pinning the poller wipes out what taskset or systemd gave the process. */
__attribute__((constructor)) static void note_cores_at_start(void) {
    sched_getaffinity(0, sizeof cores_at_start, &cores_at_start);
}

cpu_set_t disk_helper_cores(int poller_core) {
    cpu_set_t cores = cores_at_start;
    if (poller_core >= 0 && CPU_COUNT(&cores) > 1)
        CPU_CLR(poller_core, &cores);
    return cores;
}

int disk_start_helper(pthread_t *thread, void *(*run)(void *), void *argument,
                      const cpu_set_t *cores, struct error *error) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        errno = failure;
        return error_from_errno(error, "cannot start a thread for disk I/O");
    }
    pthread_setname_np(*thread, "tarenad-disk");
    /* Refused only if the cores have been taken from us since. It then stays with its parent. */
    pthread_setaffinity_np(*thread, sizeof *cores, cores);
    return 0;
}

static struct disk_request *take(struct disk_threads *pool) {
    while (sem_wait(&pool->queued) < 0)
        continue;
    pthread_mutex_lock(&pool->taking);
    struct disk_request *request = pool->queue[pool->taken++ % DISK_MAX_REQUESTS];
    pthread_mutex_unlock(&pool->taking);
    return request;
}

static void *run_requests(void *argument) {
    struct disk_threads *pool = argument;
    for (struct disk_request *request; (request = take(pool));) {
        disk_perform(request);
        struct disk_request **next = &STAILQ_NEXT(request, link);
        *next = NULL;
        /* Pairs with the acquire in disk_threads_reap(). */
        while (!atomic_compare_exchange_weak_explicit(&pool->finished, next, request,
                                                      memory_order_release, memory_order_relaxed))
            continue;
        eventfd_write(pool->event_fd, 1);
    }
    return NULL;
}

int disk_threads_start(struct disk_threads *pool, int count, int event_fd, const cpu_set_t *cores,
                       struct error *error) {
    *pool = (struct disk_threads){.event_fd = event_fd, .taking = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&pool->queued, 0, 0);
    STAILQ_INIT(&pool->to_reap);
    for (; pool->thread_count < count; pool->thread_count++) {
        int status =
            disk_start_helper(&pool->threads[pool->thread_count], run_requests, pool, cores, error);
        if (status < 0) {
            disk_threads_stop(pool);
            return status;
        }
    }
    return 0;
}

void disk_threads_stop(struct disk_threads *pool) {
    for (int i = 0; i < pool->thread_count; i++)
        disk_threads_submit(pool, NULL);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pool->thread_count = 0;
}

void disk_threads_submit(struct disk_threads *pool, struct disk_request *request) {
    pool->queue[pool->added++ % DISK_MAX_REQUESTS] = request;
    sem_post(&pool->queued);
}

struct disk_request *disk_threads_reap(struct disk_threads *pool) {
    if (STAILQ_EMPTY(&pool->to_reap) &&
        atomic_load_explicit(&pool->finished, memory_order_relaxed)) {
        struct disk_request *newest =
            atomic_exchange_explicit(&pool->finished, NULL, memory_order_acquire);
        for (struct disk_request *older; newest; newest = older) {
            older = STAILQ_NEXT(newest, link);
            STAILQ_INSERT_HEAD(&pool->to_reap, newest, link);
        }
    }
    struct disk_request *request = STAILQ_FIRST(&pool->to_reap);
    if (request)
        STAILQ_REMOVE_HEAD(&pool->to_reap, link);
    return request;
}
