/* Takes tensors through DLPack. */
#pragma once

#include "shm/python/native/dlpack_abi.h"
#include "shm/python/native/scratch.h"

int dlpack_init(void);

bool dlpack_offered_by(PyObject *object);

/* Calls __dlpack__(). The scratch keeps the tensor's memory alive. */
int dlpack_import(PyObject *object, bool writing, struct scratch *scratch,
                  struct tarena_array *array);

/* Checks a tensor, and copies its geometry into the scratch. */
int dlpack_convert(const struct dlpack_tensor *tensor, struct scratch *scratch,
                   struct tarena_array *array);

/* The type's table of C functions, or NULL, with no exception, if it has none that we can use. */
const struct dlpack_exchange *dlpack_exchange_of(PyObject *type);
