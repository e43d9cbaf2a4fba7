#pragma once

#include "shm/client/request.h"

struct tarena_reader {
    struct link *link;
    uint32_t handle;
    struct tarena_version_info info;
    char run[TARENA_MAX_NAME_BYTES + 1];
};

static inline int reader_call_begin(tarena_reader *reader, struct request **request) {
    *request = NULL;
    return reader ? call_begin(reader->link, request) : fail_null("the reader");
}

static inline int reader_submit_begin(tarena_queue *queue, uint64_t tag, tarena_reader *reader,
                                      struct request **request) {
    *request = NULL;
    return reader ? submit_begin(queue, tag, reader->link, request) : fail_null("the reader");
}

/* Takes a version entry, but for its run, which it gives. */
struct text take_version_info(struct cursor *body, struct tarena_version_info *info);

/* Appends the items' names and slices, without their destinations. */
int append_bare_picks(struct bytes *message, const struct tarena_get_item *items, size_t count);
