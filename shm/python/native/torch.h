/* PyTorch's tensors, whose DLPack export is slow and leaves out what changes their meaning.
 * PyTorch is never imported here, nor linked. */
#pragma once

#include "shm/python/native/operand.h"

int torch_init(void);

bool torch_is_tensor(PyObject *object);

/* Like operand_import(). The data pointer is NULL if the tensor has no memory of its own. */
int torch_import(PyObject *tensor, unsigned flags, struct scratch *scratch,
                 struct tarena_array *array);

/* Bytes that are equal for tensors of the same kinds of device, dtypes and shapes. None if PyTorch
 * cannot tell that quickly. */
PyObject *torch_describe(PyObject *module, PyObject *tensors);
