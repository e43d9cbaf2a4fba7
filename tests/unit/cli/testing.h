#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "shm/base/error.h"
#include "shm/base/macros.h"

static inline void assert_refused(int result, const struct error *error, const char *words) {
    if (result >= 0)
        fail_msg("accepted, but expected: %s", words);
    else if (!strstr(error->message, words))
        fail_msg("\"%s\" lacks \"%s\"", error->message, words);
}
