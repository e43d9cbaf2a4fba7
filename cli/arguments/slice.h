#pragma once

#include <stdint.h>

#include <tarena/tarena.h>

#include "shm/base/error.h"

struct slice_list {
    struct tarena_slice slices[TARENA_MAX_DIMS + 1]; /* one more for "..." */
    uint32_t count;
};

/* Reads what NumPy takes between brackets, such as "2:6, ::-1, 0, ...". The brackets may be there
 * too. Bounds are not checked here. */
int slice_list_parse(const char *text, struct slice_list *list, struct error *error);
