/* Handles of embedding tables, and their snapshots. */
#pragma once

#include "shm/python/native/handle.h"
#include "shm/python/native/scratch.h"

#include <tarena/table.h>

/* The definition is a copy, so that it can still be read once the client is closed. */
struct table {
    struct handle handle;
    PyObject *name;
    int64_t rows;
    int64_t dim;
    int32_t dtype;
    int32_t optimizer;
};

extern PyTypeObject table_type;

/* Indexed by enum tarena_optimizer, and ends in NULL. */
extern const char *const table_optimizers[];

/* Ends the call that opened or created `table`, and wraps that in `class`. */
PyObject *table_end_open(struct call *call, int status, tarena_table *table, PyObject *class);

/* Checks that `object` is an open table, and keeps it usable until the scratch is cleared. */
struct table *table_borrow(PyObject *object, struct scratch *scratch);

/* Writer.put_table() */
PyObject *table_put(PyObject *writer, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
