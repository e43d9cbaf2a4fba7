/* Sources and destinations: NumPy arrays, DLPack tensors and buffers, as the library's arrays. */
#pragma once

#include "shm/python/native/scratch.h"

#define OPERAND_DESTINATION 0x1U
#define OPERAND_ASYNC 0x2U /* the caller's code runs on while the memory is in use */

/* Describes `object`, which the caller keeps alive; the scratch keeps whatever else that takes.
 * A source that the library cannot read as it lies is copied. Python's numbers and lists are
 * converted to `literal_dtype`, or with 0 to the dtype that NumPy picks. */
int operand_import(PyObject *object, unsigned flags, int32_t literal_dtype, struct scratch *scratch,
                   struct tarena_array *array);
