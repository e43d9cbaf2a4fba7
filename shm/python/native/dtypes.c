#include "shm/python/native/dtypes.h"

#include "shm/python/native/errors.h"

#define LAST_DTYPE TARENA_FLOAT8_E8M0FNU
#define TORCH_PREFIX "torch."
#define SUPPORTED                                                                         \
    "tarena stores bool, integers of 8 to 64 bits, float16, bfloat16, float32, float64, " \
    "complex64, complex128 and PyTorch's float8 kinds"

static PyArray_Descr *descrs[LAST_DTYPE + 1];

int dtypes_init(void) {
    /* This teaches NumPy the names of bfloat16 and the float8 kinds. */
    PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes");
    if (ml_dtypes == NULL)
        return -1;
    Py_DECREF(ml_dtypes);
    for (int32_t dtype = 1; dtype <= LAST_DTYPE; dtype++) {
        PyObject *name = PyUnicode_FromString(tarena_dtype_name(dtype));
        bool found = name != NULL && PyArray_DescrConverter(name, &descrs[dtype]);
        Py_XDECREF(name);
        if (!found)
            return -1;
    }
    return 0;
}

PyArray_Descr *dtypes_to_numpy(int32_t dtype) {
    if (dtype < 1 || dtype > LAST_DTYPE) {
        errors_raise(EPROTO, "dtype %d is newer than this package; upgrade tarena", dtype);
        return NULL;
    }
    return (PyArray_Descr *)Py_NewRef(descrs[dtype]);
}

int dtypes_from_numpy(PyArray_Descr *descr) {
    if (descr->type_num == NPY_LONGLONG)
        return TARENA_INT64;
    if (descr->type_num == NPY_ULONGLONG)
        return TARENA_UINT64;
    for (int32_t dtype = 1; dtype <= LAST_DTYPE; dtype++) {
        if (descrs[dtype]->type_num == descr->type_num)
            return dtype;
    }
    return FAIL(EBADTYPE, "dtype %S is not supported: " SUPPORTED, descr);
}

static int from_torch(PyObject *object) {
    PyObject *text = PyObject_Str(object);
    const char *name = text ? PyUnicode_AsUTF8(text) : NULL;
    int dtype = -1;
    if (name != NULL && strncmp(name, TORCH_PREFIX, strlen(TORCH_PREFIX)) == 0)
        dtype = tarena_dtype_from_name(name + strlen(TORCH_PREFIX));
    Py_XDECREF(text);
    return dtype > 0 ? dtype : FAIL(EBADTYPE, "dtype %S is not supported: " SUPPORTED, object);
}

int dtypes_from_argument(PyObject *object) {
    if (!given(object))
        return 0;
    if (strcmp(Py_TYPE(object)->tp_name, TORCH_PREFIX "dtype") == 0)
        return from_torch(object);
    PyArray_Descr *descr;
    if (!PyArray_DescrConverter(object, &descr))
        return FAIL(EBADTYPE, "%.200R is not a dtype: " SUPPORTED, object);
    int dtype = dtypes_from_numpy(descr);
    if (dtype > 0 && !PyArray_ISNBO(descr->byteorder))
        dtype = FAIL(EBADTYPE, "dtype %S is not in this machine's byte order", descr);
    Py_DECREF(descr);
    return dtype;
}

int dtypes_from_required_argument(PyObject *object) {
    return given(object) ? dtypes_from_argument(object)
                         : FAIL(EBADTYPE, "a dtype is needed, not None");
}
