/* Reader.prefetch(). */
#pragma once

#include "shm/python/native/api.h"

PyObject *prefetch_method(PyObject *reader, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords);
