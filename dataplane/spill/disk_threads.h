/* Threads that run requests with blocking calls. The poller shares no lock with them. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "dataplane/spill/disk.h"

#define DISK_MAX_THREADS 8

STAILQ_HEAD(disk_request_list, disk_request);

struct disk_threads {
    pthread_t threads[DISK_MAX_THREADS];
    int thread_count;
    int event_fd;
    struct disk_request *queue[DISK_MAX_REQUESTS]; /* NULL tells a thread to end */
    sem_t queued;
    unsigned added;         /* the poller's */
    pthread_mutex_t taking; /* among the threads, for `taken` */
    unsigned taken;
    _Atomic(struct disk_request *) finished; /* a stack, which the poller takes whole */
    struct disk_request_list to_reap;
};

/* The cores that the process was started with, less the poller's if that leaves one. */
cpu_set_t disk_helper_cores(int poller_core);

/* Starts a thread on those cores, with every signal blocked. */
int disk_start_helper(pthread_t *thread, void *(*run)(void *), void *argument,
                      const cpu_set_t *cores, struct error *error);

/* Requests start in order, so one thread also ends them in order. Each end signals `event_fd`. */
int disk_threads_start(struct disk_threads *pool, int count, int event_fd, const cpu_set_t *cores,
                       struct error *error);

/* Harmless on a pool that is all zeros, or failed to start. */
void disk_threads_stop(struct disk_threads *pool);

void disk_threads_submit(struct disk_threads *pool, struct disk_request *request);
struct disk_request *disk_threads_reap(struct disk_threads *pool);
