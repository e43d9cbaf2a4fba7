/* Memory and references that last for one request. A small request allocates nothing. */
#pragma once

#include "shm/python/native/api.h"

struct scratch {
    int64_t *next;
    size_t free_words;
    struct scratch_block *blocks;
    struct scratch_reference *references;
    int64_t first_words[96];
};

/* A scratch must not move afterwards. */
void scratch_init(struct scratch *scratch);
void scratch_clear(struct scratch *scratch);

/* Uninitialised memory, aligned to 8 bytes. */
void *scratch_take(struct scratch *scratch, size_t count, size_t size_bytes);

/* Takes over a new reference and returns it, borrowed. NULL is passed through. */
PyObject *scratch_own(struct scratch *scratch, PyObject *object);
