/* Running table calls, and making sure that each change is made once.
 *
 * A request struct is in flight once at a time, so it is what has a sender. A forked child has
 * requests of its own, and so other senders. */
#include <stdlib.h>

#include "shm/base/clock.h"
#include "shm/client/client.h"
#include "shm/client/queue.h"
#include "shm/client/tables/attempt.h"

#define STEPS_ON_STACK 4
#define SPIN_PER_ID_NS 100
#define LONGEST_SPIN_NS (500 * NS_PER_US)
#define OUTCOME_UNKNOWN "the outcome is unknown"
#define MAYBE_CHANGED "; " OUTCOME_UNKNOWN ": only a call with a token is safe to repeat"

static int take_reply(struct request *request, struct cursor *body) {
    return attempt_take_reply(request->subject, body);
}

/* Whether the daemon finds it before it runs any call. */
static bool is_refusal(int status) {
    return status == -EINVAL || status == -ERANGE || status == -ENOENT || status == -EACCES;
}

static void note_ending(struct request *request, int status) {
    struct attempt *attempt = request->subject;
    if (likely(status >= 0) || !request->done)
        return;
    attempt->in_doubt =
        attempt->changes && (request->unanswered || status == -ECONNRESET || status == -ETIMEDOUT);
    if (attempt->in_doubt || status == -EINPROGRESS)
        request->sender = 0;
    if (attempt->writes_in_place && !is_refusal(status))
        request_extend_message(request, PARTLY_WRITTEN);
}

static void clean_up_failure(struct attempt *attempt, int status) {
    /* The daemon may yet read what the attempt used, so none of that may be used again. */
    if (attempt->in_doubt || status == -EINPROGRESS || status == -ENOSPC)
        staging_drain(attempt->link);
    attempt_drop_results(attempt);
}

/* ---- Blocking ---- */

/* Being woken takes tens of microseconds, as long as a thousand rows do. */
static int64_t spin_worth_ns(const struct attempt *attempt) {
    int64_t ids = 0;
    for (uint32_t i = 0; i < attempt->count; i++)
        ids += attempt->steps[i].wire.ids;
    return MIN(ids * SPIN_PER_ID_NS, LONGEST_SPIN_NS);
}

static int send_and_wait(struct attempt *attempt) {
    static const struct request_kind kind = {REQUEST_TABLE_CALLS, take_reply, note_ending, false};
    int status = attempt_prepare(attempt, true);
    if (unlikely(status < 0))
        return status;
    struct request *request;
    status = call_begin(attempt->link, &request);
    if (likely(status == 0)) {
        request_encode(request, &kind, 0, attempt->count);
        request->subject = attempt;
        attempt_encode(attempt, request);
        request->queue->extra_spin_ns = spin_worth_ns(attempt);
        status = call_end(request, 0);
    }
    if (unlikely(status < 0))
        clean_up_failure(attempt, status);
    return status;
}

static void end_attempt(struct attempt *attempt) {
    staging_give(attempt->link, &attempt->staging);
    link_release(attempt->link);
}

/* After an attempt in doubt, most failures of the next say nothing about the changes. */
static int report_doubt(int status) {
    if (status == -EINVAL || status == -ERANGE || status == -EINPROGRESS || status == -EAGAIN)
        return status;
    if (!strstr(last_error()->message, OUTCOME_UNKNOWN))
        error_append(last_error(), MAYBE_CHANGED);
    bool says_more = status == -EINTR || status == -ENOENT || status == -EIDRM ||
                     status == -ENODATA || status == -EBUSY;
    return says_more ? status : -ETIMEDOUT;
}

static bool worth_resending(const struct attempt *attempt, int status) {
    /* A timeout on a link that is whole is the daemon's own, which has lost a host. */
    return status == -ECONNRESET ||
           (status == -ETIMEDOUT && attempt->in_doubt && attempt->link->broken == 0);
}

int steps_run(struct step *steps, uint32_t count) {
    /* Those in doubt last until the end: a new daemon may be finishing a change from them. */
    struct attempt attempts[MAX_RETRIES + 1];
    int doubts = 0;
    int status;
    for (int tries = 0;; tries++) {
        struct attempt *attempt = &attempts[doubts];
        *attempt = (struct attempt){.steps = steps, .count = count};
        status = client_link(steps->table->client, &attempt->link);
        if (unlikely(status < 0))
            break;
        status = send_and_wait(attempt);
        bool again =
            unlikely(status < 0) && tries < MAX_RETRIES && worth_resending(attempt, status);
        if (likely(!attempt->in_doubt))
            end_attempt(attempt);
        else
            doubts++;
        if (likely(!again))
            break;
        for (uint32_t i = 0; i < count && doubts > 0; i++)
            if (step_changes(&steps[i]))
                steps[i].wire.flags |= CALL_RESENT;
    }
    for (int i = 0; i < doubts; i++)
        end_attempt(&attempts[i]);
    return unlikely(status < 0 && doubts > 0) ? report_doubt(status) : status;
}

PUBLIC int tarena_table_run(const struct tarena_table_call *calls, size_t count) {
    int status = steps_check_list(calls, count);
    if (unlikely(status < 0 || count == 0))
        return status;
    struct step few[STEPS_ON_STACK];
    struct step *steps = count <= STEPS_ON_STACK ? few : malloc(count * sizeof *steps);
    if (unlikely(!steps))
        return fail_out_of_memory();
    status = steps_from_calls(steps, calls, count) ?: steps_run(steps, (uint32_t)count);
    if (steps != few)
        free(steps);
    return status;
}

/* ---- Submitting ---- */

static void end_submission(struct request *request, int status) {
    struct attempt *attempt = request->subject;
    note_ending(request, status);
    if (unlikely(attempt->in_doubt) && !strstr(request_message(request), OUTCOME_UNKNOWN))
        request_extend_message(request, MAYBE_CHANGED);
    if (unlikely(status < 0))
        clean_up_failure(attempt, status);
    request->queue->staged -= attempt->staging.size_bytes > 0;
    staging_give(attempt->link, &attempt->staging);
}

/* If the queue's earlier submissions have the room, it comes back as they end. */
static int prepare_patiently(tarena_queue *queue, struct attempt *attempt) {
    int status = attempt_prepare(attempt, false);
    while (unlikely(status == -ENOSPC) && queue->staged > 0) {
        for (uint32_t before = queue->staged; queue->staged == before;)
            if (queue_advance(queue, NEVER, WAIT_STOPPABLE) == -EINTR)
                return fail(EINTR, "the call was interrupted");
        status = attempt_prepare(attempt, false);
    }
    return status;
}

static int encode_submission(struct request *request, const struct tarena_table_call *calls,
                             size_t count) {
    static const struct request_kind kind = {REQUEST_TABLE_CALLS, take_reply, end_submission,
                                             false};
    tarena_queue *queue = request->queue;
    int status = steps_check_list(calls, count);
    if (unlikely(status < 0))
        return status;
    bytes_clear(&request->kept);
    struct attempt *attempt =
        bytes_extend(&request->kept, sizeof *attempt + count * sizeof(struct step));
    if (unlikely(!attempt))
        return fail_out_of_memory();
    *attempt = (struct attempt){
        .link = queue->link, .steps = (struct step *)(attempt + 1), .count = (uint32_t)count};
    status = steps_from_calls(attempt->steps, calls, count);
    if (status == 0 && count > 0 && unlikely(!client_has_link(calls->table->client, queue->link)))
        status = fail(EINVAL, "the queue belongs to another client");
    if (status == 0)
        status = prepare_patiently(queue, attempt);
    if (unlikely(status < 0))
        return status;
    queue->staged += attempt->staging.size_bytes > 0;
    request_encode(request, &kind, 0, attempt->count);
    request->subject = attempt;
    attempt_encode(attempt, request);
    return 0;
}

PUBLIC int tarena_table_run_submit(tarena_queue *queue, uint64_t tag,
                                   const struct tarena_table_call *calls, size_t count) {
    struct request *request;
    int status = submit_begin(queue, tag, NULL, &request);
    return submit_end(request, status ?: encode_submission(request, calls, count));
}
