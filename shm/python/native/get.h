/* Gets and views, which clients and readers have in common. On a client, the name is a set's. */
#pragma once

#include "shm/python/native/api.h"

/* The base of both types: get() and view(). */
extern PyTypeObject source_type;

/* `set` is NULL on a reader. */
PyObject *get_many(PyObject *handle, const char *set, PyObject *items, PyObject *dtype);

/* For call_free(). */
void get_close_reader(void *reader);
