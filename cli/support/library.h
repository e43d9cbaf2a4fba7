#pragma once

#include <tarena/tarena.h>

#include "shm/base/error.h"

/* Passes on the result of a libtarena call, with its message if it failed. */
static inline int library_call(int result, struct error *error) {
    if (result < 0)
        error_format(error, "%s", tarena_last_error());
    return result;
}
