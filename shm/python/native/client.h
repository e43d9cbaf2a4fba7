#pragma once

#include "shm/python/native/api.h"

extern PyTypeObject client_type;

/* connect(class, socket, daemon_timeout) */
PyObject *client_connect(PyObject *module, PyObject *args);
