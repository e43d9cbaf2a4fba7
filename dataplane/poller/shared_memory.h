#pragma once

#include <stddef.h>

#include "shm/base/error.h"

enum sharing {
    CLIENT_READS,
    CLIENT_WRITES,
};

/* Maps zeroed memory and returns its descriptor, sealed so that no client can resize it under us.
 */
int shared_memory_create(const char *name, size_t size_bytes, enum sharing sharing, void **memory,
                         struct error *error);
