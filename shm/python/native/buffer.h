/* NumPy arrays over pinned bytes of the arena. */
#pragma once

#include "shm/python/native/api.h"

enum buffer_kind {
    BUFFER_VIEW,
    BUFFER_EMPTY,
    BUFFER_RESERVED,
};

/* The base object of such an array. It exports no buffer, so NumPy refuses to set the array
 * writeable once it is not. */
extern PyTypeObject buffer_type;

int buffer_init(void);

/* Takes over `buffer`, also on failure. It is released with the last array derived from this. */
PyObject *buffer_to_array(tarena_buffer *buffer, enum buffer_kind kind);

/* Fails if reading, or writing, the array's bytes would be wrong or fatal. An array's own flag
 * does not tell: a slice of a reservation keeps it after the commit. */
int buffer_check_access(PyArrayObject *array, bool writing, bool later);

/* The address and size of the whole mapping that an array in the arena lies in. */
PyObject *buffer_mapping(PyObject *module, PyObject *array);

/* For call_free(). */
void buffer_release(void *buffer);
