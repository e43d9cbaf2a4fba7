#pragma once

#include "shm/client/request.h"

struct tarena_writer {
    struct link *link;
    uint32_t handle;
    _Atomic uint32_t additions;        /* sent, and not known to have failed */
    _Atomic uint32_t reserving;        /* reservations in flight */
    struct revocable_map *_Atomic map; /* for the next reservation */
    char set[];
};

static inline int writer_call_begin(tarena_writer *writer, struct request **request) {
    *request = NULL;
    return writer ? call_begin(writer->link, request) : fail_null("the writer");
}

static inline int writer_submit_begin(tarena_queue *queue, uint64_t tag, tarena_writer *writer,
                                      struct request **request) {
    *request = NULL;
    return writer ? submit_begin(queue, tag, writer->link, request) : fail_null("the writer");
}
