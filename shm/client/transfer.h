/* The library's executor: the caller's arrays in a get or a put, and running the daemon's plan. */
#pragma once

#include "shm/client/request.h"

/* Checks a list of items that start with their size. */
int transfer_check_items(const void *items, size_t count, size_t known_bytes,
                         const char *type_name);

static inline const void *transfer_item(const void *items, size_t index) {
    return (const char *)items + index * *(const size_t *)items;
}

/* Checks an array, and decides who copies it: the daemon if it gives ARRAY_IN_ARENA. */
int transfer_admit(struct request *request, const struct tarena_array *array, uint32_t item_flags,
                   struct wire_place *place);

void transfer_append_place(struct bytes *message, const struct tarena_array *array,
                           const struct wire_place *place);

/* Remembers the admitted arrays, which are `stride` bytes apart. A submit copies them. */
int transfer_keep(struct request *request, const struct tarena_array *first, size_t stride,
                  size_t count);

/* Copies the pieces that make up the rest of a reply. */
int transfer_run(struct request *request, struct cursor *pieces);

/* Puts the item's name or number in front of the last error, and gives `status`. */
int transfer_blame(const char *name, size_t index, int status);

/* Gives the length of a tensor's name that may be NULL, if it can be sent. */
int transfer_measure_name(const char *name, uint16_t *name_bytes);
