/* Holding a version, and mapping parts of it. */
#include "shm/client/reader.h"

#include <stdlib.h>

#include "shm/base/clock.h"
#include "shm/client/buffer.h"
#include "shm/client/client.h"
#include "shm/client/queue.h"

struct text take_version_info(struct cursor *body, struct tarena_version_info *info) {
    struct wire_version entry;
    cursor_read(body, &entry, sizeof entry);
    *info = (struct tarena_version_info){
        .version = entry.number,
        .step = entry.step,
        .flags = entry.flags,
        .world = entry.world,
        .committed = entry.committed,
        .holds = entry.holds,
        .tensors = entry.tensors,
        .blobs = entry.blobs,
        .shards = entry.shards,
        .size_bytes = entry.size_bytes,
        .time_unix_ns = entry.time_unix_ns,
    };
    return cursor_text(body);
}

static int take_hold(struct request *request, struct cursor *body) {
    tarena_reader *reader = request->made;
    cursor_read(body, &reader->handle, sizeof reader->handle);
    struct text run = take_version_info(body, &reader->info);
    run.size = MIN(run.size, TARENA_MAX_NAME_BYTES);
    reader->info.run = text_copy(reader->run, run).data;
    reader->run[run.size] = '\0';
    reader->link = link_retain(request->queue->link);
    return 0;
}

static void end_read(struct request *request, int status) {
    if (status >= 0)
        *(tarena_reader **)request->out = request->made;
    else
        free(request->made);
}

static int take_read_options(const struct tarena_read_options *options, struct wire_read *wanted) {
    *wanted = (struct wire_read){0};
    int status = options ? check_sized(options, sizeof *options, "tarena_read_options") : 0;
    if (options && status == 0)
        *wanted = (struct wire_read){options->flags, options->version, options->after,
                                     options->step, options->timeout_ns};
    return status;
}

static int encode_read(struct request *request, const char *set, const struct wire_read *wanted,
                       tarena_reader **out) {
    static const struct request_kind kind = {REQUEST_READ, take_hold, end_read, false};
    struct bytes *message = request_encode(request, &kind, 0, 0);
    if (!out)
        return fail_null("the place for the reader");
    bytes_append(message, wanted, sizeof *wanted);
    request->out = out;
    request->made = malloc(sizeof(tarena_reader));
    return request->made ? request_append_name(request, set, "set name") : fail_out_of_memory();
}

PUBLIC int tarena_read(tarena_client *client, const char *set,
                       const struct tarena_read_options *options, tarena_reader **reader) {
    struct wire_read wanted;
    int status = take_read_options(options, &wanted);
    if (status < 0)
        return status;
    int64_t deadline_ns =
        wanted.timeout_ns > 0 ? deadline_after(clock_monotonic_ns(), wanted.timeout_ns) : 0;
    for (int retries = 0;;) {
        struct request *request;
        status = client_call_begin(client, &request);
        /* Never 0, which would turn a timeout into "no such version". */
        if (deadline_ns != 0)
            wanted.timeout_ns = MAX(deadline_ns - clock_monotonic_ns(), 1);
        status = client_call_end(request, status ?: encode_read(request, set, &wanted, reader));
        /* While it has time left, a wait outlasts any number of daemons. */
        if (wanted.timeout_ns < 0 || wanted.timeout_ns > 1)
            retries = 0;
        if (!should_retry(status, &retries))
            return status;
    }
}

PUBLIC int tarena_read_submit(tarena_queue *queue, uint64_t tag, const char *set,
                              const struct tarena_read_options *options, tarena_reader **reader) {
    struct request *request;
    struct wire_read wanted;
    int status = take_read_options(options, &wanted);
    if (status < 0)
        return status;
    status = submit_begin(queue, tag, NULL, &request);
    return submit_end(request, status ?: encode_read(request, set, &wanted, reader));
}

PUBLIC const struct tarena_version_info *tarena_reader_version(const tarena_reader *reader) {
    return reader ? &reader->info : NULL;
}

PUBLIC void tarena_reader_close(tarena_reader *reader) {
    if (!reader)
        return;
    release_handle(reader->link, reader->handle);
    link_release(reader->link);
    free(reader);
}

static int encode_view(struct request *request, tarena_reader *reader,
                       const struct tarena_get_item *item, tarena_buffer **view) {
    static const struct request_kind kind = {REQUEST_VIEW, buffer_take_reply, buffer_end, false};
    struct bytes *message = request_encode(request, &kind, reader->handle, 1);
    return append_bare_picks(message, item, 1) ?: buffer_expect(request, view);
}

PUBLIC int tarena_reader_view(tarena_reader *reader, const struct tarena_get_item *item,
                              tarena_buffer **view) {
    struct request *request;
    int status = reader_call_begin(reader, &request);
    return call_end(request, status ?: encode_view(request, reader, item, view));
}

PUBLIC int tarena_reader_view_submit(tarena_queue *queue, uint64_t tag, tarena_reader *reader,
                                     const struct tarena_get_item *item, tarena_buffer **view) {
    struct request *request;
    int status = reader_submit_begin(queue, tag, reader, &request);
    return submit_end(request, status ?: encode_view(request, reader, item, view));
}

static int encode_blob(struct request *request, tarena_reader *reader, const char *name,
                       tarena_buffer **view) {
    static const struct request_kind kind = {REQUEST_VIEW_BLOB, buffer_take_reply, buffer_end,
                                             false};
    request_encode(request, &kind, reader->handle, 0);
    return request_append_name(request, name, "blob name") ?: buffer_expect(request, view);
}

PUBLIC int tarena_reader_blob(tarena_reader *reader, const char *name, tarena_buffer **view) {
    struct request *request;
    int status = reader_call_begin(reader, &request);
    return call_end(request, status ?: encode_blob(request, reader, name, view));
}

PUBLIC int tarena_reader_blob_submit(tarena_queue *queue, uint64_t tag, tarena_reader *reader,
                                     const char *name, tarena_buffer **view) {
    struct request *request;
    int status = reader_submit_begin(queue, tag, reader, &request);
    return submit_end(request, status ?: encode_blob(request, reader, name, view));
}

static int encode_prefetch(struct request *request, tarena_reader *reader,
                           const struct tarena_get_item *items, size_t count) {
    static const struct request_kind kind = {.type = REQUEST_PREFETCH};
    return append_bare_picks(request_encode(request, &kind, reader->handle, (uint32_t)count), items,
                             count);
}

PUBLIC int tarena_reader_prefetch(tarena_reader *reader, const struct tarena_get_item *items,
                                  size_t count) {
    struct request *request;
    int status = reader_call_begin(reader, &request);
    return call_end(request, status ?: encode_prefetch(request, reader, items, count));
}

PUBLIC int tarena_reader_prefetch_submit(tarena_queue *queue, uint64_t tag, tarena_reader *reader,
                                         const struct tarena_get_item *items, size_t count) {
    struct request *request;
    int status = reader_submit_begin(queue, tag, reader, &request);
    return submit_end(request, status ?: encode_prefetch(request, reader, items, count));
}
