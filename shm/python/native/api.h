/* The three APIs that the extension joins. Python's header has to come before any other. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tarena_numpy_api
#ifndef DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <errno.h>
#include <stdbool.h>

#include <tarena/tarena.h>

/* Unless it says otherwise, a function here needs the GIL, and fails with -1 or NULL and an
 * exception set. */

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define METH_NAMED (METH_FASTCALL | METH_KEYWORDS)

/* PyVarObject_HEAD_INIT ends in a comma, which formatters cannot see. */
#define TYPE_HEAD .ob_base = {PyObject_HEAD_INIT(NULL) 0}

static inline bool given(const PyObject *argument) {
    return argument != NULL && argument != Py_None;
}
