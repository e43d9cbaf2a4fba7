#include "shm/client/copy_threads.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shm/base/macros.h"
#include "shm/base/number.h"
#include "shm/client/last_error.h"

#define MOST_THREADS 64
/* Less is copied before a helper has started. */
#define LEAST_BYTES_PER_THREAD (2 * MIB)
#define SHARE_BYTES (256 * KIB)

struct shared_copy {
    const struct copy_plan *plan;
    uint64_t share; /* the elements that a thread takes at a time */
    uint64_t end;
    _Atomic uint64_t next;
};

int copy_threads_wanted(uint32_t *threads) {
    const char *text = getenv("TARENA_COPY_THREADS");
    *threads = 1;
    if (!text || !*text)
        return 0;
    long number;
    if (!is_number(text, MOST_THREADS, &number) || number == 0)
        return fail(EINVAL, "TARENA_COPY_THREADS is \"%.20s\", but must be a number from 1 to %d",
                    text, MOST_THREADS);
    *threads = (uint32_t)number;
    return 0;
}

static void *take_shares(void *argument) {
    struct shared_copy *copy = argument;
    for (uint64_t at; (at = atomic_fetch_add(&copy->next, copy->share)) < copy->end;)
        copy_run(copy->plan, at, MIN(copy->share, copy->end - at));
    return NULL;
}

/* Signals stay with the program's own threads, apart from a helper's own faults. */
static uint32_t start_helpers(pthread_t *helpers, uint32_t wanted, struct shared_copy *copy) {
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    uint32_t started = 0;
    while (started < wanted && pthread_create(&helpers[started], NULL, take_shares, copy) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
}

void copy_threads_run(const struct copy_plan *plan, uint64_t first, uint64_t count,
                      uint64_t element_bytes, uint32_t threads) {
    threads = (uint32_t)MIN(threads, count * element_bytes / LEAST_BYTES_PER_THREAD);
    if (threads <= 1) {
        copy_run(plan, first, count);
        return;
    }
    struct shared_copy copy = {
        .plan = plan,
        .share = copy_chunk_elements(plan, SHARE_BYTES, element_bytes),
        .end = first + count,
        .next = first,
    };
    /* The helpers use this stack. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_t helpers[MOST_THREADS - 1];
    uint32_t started = start_helpers(helpers, threads - 1, &copy);
    take_shares(&copy);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    pthread_setcancelstate(cancel_state, NULL);
}
