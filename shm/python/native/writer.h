#pragma once

#include "shm/python/native/api.h"

extern PyTypeObject writer_type;

/* Client._write(class, name, step, rank, world, run, keep, expiry) */
PyObject *writer_open(PyObject *client, PyObject *args);
