#pragma once

#include "shm/python/native/api.h"

extern PyTypeObject reader_type;

/* Client._read(class, name, version, step, after, timeout) */
PyObject *reader_open(PyObject *client, PyObject *args);
