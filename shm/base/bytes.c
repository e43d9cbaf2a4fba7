#include "shm/base/bytes.h"

#include <stdlib.h>

bool bytes_grow(struct bytes *bytes, size_t extra) {
    char *data = NULL;
    size_t capacity = 0;
    if (extra < SIZE_MAX / 2 - bytes->size) {
        capacity = MAX(MAX(bytes->capacity * 2, bytes->size + extra), BYTES_LEAST_CAPACITY);
        data = realloc(bytes->data, capacity);
    }
    if (!data) {
        bytes->failed = true;
        return false;
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

void bytes_free(struct bytes *bytes) {
    free(bytes->data);
    *bytes = (struct bytes){0};
}
