#include "shm/client/last_error.h"

#include <tarena/tarena.h>

#define LARGEST_STRUCT_BYTES 4096

static _Thread_local struct error thread_error;

struct error *last_error(void) {
    return &thread_error;
}

PUBLIC const char *tarena_last_error(void) {
    return thread_error.message;
}

int check_sized(const void *sized, size_t known_bytes, const char *type_name) {
    size_t size = *(const size_t *)sized;
    if (size < known_bytes || size > LARGEST_STRUCT_BYTES || size % sizeof size != 0)
        return fail(EINVAL, "`size` is %zu in a struct %s; set it to the struct's sizeof", size,
                    type_name);
    for (size_t at = known_bytes; at < size; at++)
        if (((const char *)sized)[at] != 0)
            return fail(EINVAL, "a struct %s uses fields that libtarena " TARENA_RELEASE " lacks",
                        type_name);
    return 0;
}
