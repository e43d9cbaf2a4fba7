/* The library's dtypes, as NumPy and PyTorch know them. */
#pragma once

#include "shm/python/native/api.h"

int dtypes_init(void);

/* A new reference. */
PyArray_Descr *dtypes_to_numpy(int32_t dtype);

/* Takes no notice of byte order. */
int dtypes_from_numpy(PyArray_Descr *descr);

/* A `dtype=` argument: a name, or a dtype of NumPy's or PyTorch's. 0 for NULL and None. */
int dtypes_from_argument(PyObject *object);

/* The same where a dtype has to be given. */
int dtypes_from_required_argument(PyObject *object);
