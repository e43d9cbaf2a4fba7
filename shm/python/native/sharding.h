/* Converts the arguments that describe a ragged sharding. The scratch owns the results. */
#pragma once

#include "shm/python/native/scratch.h"

#include <tarena/layout.h>

/* A sequence's entries as a tuple. */
PyObject *sharding_parse_sequence(PyObject *object, const char *what, struct scratch *scratch);

int sharding_parse(PyObject *prefix_dims, PyObject *units, struct scratch *scratch,
                   struct tarena_ragged *sharding);

/* `names` is None, or has an entry for each of `shapes`. Returns how many there are. */
Py_ssize_t sharding_parse_params(PyObject *names, PyObject *shapes, struct scratch *scratch,
                                 struct tarena_param **params);

/* Unlike argument_integer(), this refuses None. */
int sharding_parse_integer(PyObject *object, const char *what, int64_t least, int64_t most,
                           int64_t *value);
