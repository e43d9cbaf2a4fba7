#pragma once

#include <stddef.h>

#include "shm/base/error.h"

/* Marks a definition as part of the public API; tarena.map gives it its version. */
#define PUBLIC __attribute__((visibility("default")))

/* What tarena_last_error() gives this thread. */
struct error *last_error(void) __attribute__((const));

#define fail(code, ...) error_set(last_error(), code, __VA_ARGS__)
#define fail_out_of_memory() error_out_of_memory(last_error())
#define fail_null(what) fail(EINVAL, "%s is NULL", what)

/* Checks a struct that starts with its size against the `known_bytes` of this release. One from a
 * later release is fine as long as it leaves what is new at zero. */
int check_sized(const void *sized, size_t known_bytes, const char *type_name);
