/* Joins a grouped bucket. */
#pragma once

#include "shm/python/native/api.h"

/* Writer._bucket(name, names, shapes, dtype, prefix_dims, units, part, zero). The caller makes the
 * array read-only in time. */
PyObject *bucket_join(PyObject *writer, PyObject *args);
