/* The public side of a queue. */
#include "shm/base/clock.h"
#include "shm/client/client.h"
#include "shm/client/queue.h"

PUBLIC int tarena_queue_open(tarena_client *client, tarena_queue **queue) {
    if (!queue)
        return fail_null("the place for the queue");
    int status, retries = 0;
    do {
        struct link *link;
        status = client_link(client, &link);
        if (status < 0)
            return status;
        status = queue_create(link, MAX_IN_FLIGHT, true, queue);
        if (status < 0)
            link_release(link);
    } while (should_retry(status, &retries));
    return status;
}

static int report(tarena_queue *queue, struct tarena_completion *completions, size_t capacity) {
    int count = 0;
    for (; queue->first_done && (size_t)count < capacity && count < MAX_IN_FLIGHT; count++) {
        struct request *request = queue->first_done;
        completions[count] = (struct tarena_completion){request->tag, request->status, 0,
                                                        request_message(request), 0};
        queue->first_done = request->next;
        struct request **list = likely(request->status >= 0) ? &queue->spare : &queue->reported;
        request->next = *list;
        *list = request;
    }
    if (!queue->first_done)
        queue->after_done = &queue->first_done;
    return count;
}

PUBLIC int tarena_queue_complete(tarena_queue *queue, struct tarena_completion *completions,
                                 size_t capacity, int64_t timeout_ns) {
    if (!queue || !completions || capacity == 0)
        return fail(EINVAL, "a queue and room for a completion are needed");
    if (unlikely(queue->link->inherited))
        return link_report(queue->link);
    while (unlikely(queue->reported)) {
        struct request *request = queue->reported;
        queue->reported = request->next;
        queue_give_request(queue, request);
    }
    int64_t deadline_ns = timeout_ns < 0    ? NEVER
                          : timeout_ns == 0 ? 0
                                            : deadline_after(clock_monotonic_ns(), timeout_ns);
    while (!queue->first_done) {
        if (unlikely(queue->in_flight == 0) && link_check(queue->link) < 0)
            return link_report(queue->link);
        /* With nothing in flight, there is nothing to wait for. */
        int status = queue_advance(queue, queue->in_flight > 0 ? deadline_ns : 0, WAIT_STOPPABLE);
        if (status == -ETIMEDOUT)
            break;
        if (status == -EINTR)
            return fail(EINTR, "the call was interrupted");
    }
    return report(queue, completions, capacity);
}

PUBLIC int tarena_queue_fd(tarena_queue *queue) {
    if (!queue)
        return fail_null("the queue");
    if (queue->link->inherited)
        return link_report(queue->link);
    queue->polled = true;
    return queue->doorbell;
}

PUBLIC int tarena_queue_cancel(tarena_queue *queue, uint64_t tag) {
    if (!queue)
        return fail_null("the queue");
    if (queue->link->inherited)
        return link_report(queue->link);
    bool found = false;
    for (uint32_t slot = 0; slot < queue->capacity; slot++) {
        struct request *request = queue->slots[slot].request;
        if (request && request->tag == tag) {
            queue_cancel(request, -ECANCELED);
            found = true;
        }
    }
    return found ? 0 : fail(ENOENT, "no request with that tag is in flight");
}

PUBLIC void tarena_queue_close(tarena_queue *queue) {
    if (!queue)
        return;
    struct link *link = queue->link;
    if (!link->inherited) {
        for (uint32_t slot = 0; slot < queue->capacity; slot++)
            if (queue->slots[slot].request)
                queue_cancel(queue->slots[slot].request, -ECANCELED);
        while (queue->in_flight > 0)
            queue_advance(queue, NEVER, WAIT_PATIENTLY);
    }
    queue_destroy(queue);
    link_release(link);
}
