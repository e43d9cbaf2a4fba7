#include "shm/python/native/operand.h"

#include "shm/python/native/buffer.h"
#include "shm/python/native/dlpack.h"
#include "shm/python/native/dtypes.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/torch.h"

static bool strides_are_whole_elements(PyArrayObject *from) {
    npy_intp below_element = PyArray_ITEMSIZE(from) - 1; /* every size is a power of two */
    for (int i = 0; i < PyArray_NDIM(from); i++) {
        if (PyArray_DIM(from, i) > 1 && (PyArray_STRIDE(from, i) & below_element) != 0)
            return false;
    }
    return true;
}

/* The array itself, or for a source a copy, in native byte order and with usable strides. */
static PyArrayObject *normalise(PyArrayObject *from, unsigned flags, struct scratch *scratch) {
    bool swapped = PyArray_ISBYTESWAPPED(from);
    if (!swapped && strides_are_whole_elements(from))
        return from;
    if (flags & OPERAND_DESTINATION) {
        errors_raise(EINVAL, swapped ? "the destination is not in this machine's byte order"
                                     : "the destination's strides are not multiples of its "
                                       "element size");
        return NULL;
    }
    PyObject *copy = swapped ? PyArray_Byteswap(from, false) : PyArray_NewCopy(from, NPY_CORDER);
    return (PyArrayObject *)scratch_own(scratch, copy);
}

/* Other subclasses of ndarray mean just what their memory holds. */
static bool is_masked(PyArrayObject *from) {
    return !PyArray_CheckExact(from) && PyObject_HasAttrString((PyObject *)from, "_mask");
}

static int import_numpy(PyArrayObject *from, unsigned flags, struct scratch *scratch,
                        struct tarena_array *array) {
    int ndim = PyArray_NDIM(from);
    if (ndim > TARENA_MAX_DIMS)
        return FAIL(E2BIG, "the array has %d dimensions; the limit is %d", ndim, TARENA_MAX_DIMS);
    if (is_masked(from))
        return FAIL(EBADTYPE, "a masked array would lose its mask; pass its filled() or data");
    int dtype = dtypes_from_numpy(PyArray_DESCR(from));
    if (dtype < 0 ||
        buffer_check_access(from, flags & OPERAND_DESTINATION, flags & OPERAND_ASYNC) < 0)
        return -1;
    from = normalise(from, flags, scratch);
    int64_t *shape = from ? scratch_take(scratch, 2 * (size_t)ndim, sizeof(*shape)) : NULL;
    if (shape == NULL)
        return -1;
    for (int i = 0; i < ndim; i++) {
        shape[i] = PyArray_DIM(from, i);
        shape[ndim + i] = PyArray_STRIDE(from, i) / PyArray_ITEMSIZE(from);
    }
    *array = (struct tarena_array){PyArray_DATA(from), dtype, ndim, shape, shape + ndim};
    return 0;
}

static PyObject *buffer_as_numpy(PyObject *object) {
    /* Through a memoryview, NumPy does not take bytes for a string, and the exporter is locked. */
    PyObject *memory = PyMemoryView_FromObject(object);
    PyObject *array = memory ? PyArray_FromAny(memory, NULL, 0, 0, 0, NULL) : NULL;
    Py_XDECREF(memory);
    if (array == NULL)
        errors_wrap(EBADTYPE, "the buffer cannot be used as an array");
    return array;
}

static bool is_literal(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object) ||
           PyLong_Check(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
}

static PyObject *as_numpy(PyObject *object, unsigned flags, int32_t literal_dtype) {
    bool scalar = PyArray_IsScalar(object, Generic);
    if (!scalar && PyObject_CheckBuffer(object))
        return buffer_as_numpy(object);
    if ((flags & OPERAND_DESTINATION) || !(scalar || is_literal(object))) {
        errors_raise(EBADTYPE, "%s must be an array, a DLPack tensor or a buffer, not %s",
                     flags & OPERAND_DESTINATION ? "out" : "data", Py_TYPE(object)->tp_name);
        return NULL;
    }
    PyArray_Descr *descr = literal_dtype && !scalar ? dtypes_to_numpy(literal_dtype) : NULL;
    PyObject *array = PyArray_FromAny(object, descr, 0, 0, 0, NULL);
    if (array == NULL)
        errors_wrap(EINVAL, "the data cannot be made into an array");
    return array;
}

static int import_any(PyObject *object, unsigned flags, int32_t literal_dtype,
                      struct scratch *scratch, struct tarena_array *array) {
    if (PyArray_Check(object))
        return import_numpy((PyArrayObject *)object, flags, scratch, array);
    if (torch_is_tensor(object))
        return torch_import(object, flags, scratch, array);
    if (dlpack_offered_by(object))
        return dlpack_import(object, flags & OPERAND_DESTINATION, scratch, array);
    PyObject *converted = scratch_own(scratch, as_numpy(object, flags, literal_dtype));
    return converted ? import_numpy((PyArrayObject *)converted, flags, scratch, array) : -1;
}

int operand_import(PyObject *object, unsigned flags, int32_t literal_dtype, struct scratch *scratch,
                   struct tarena_array *array) {
    if (import_any(object, flags, literal_dtype, scratch, array) < 0)
        return -1;
    bool broadcast = false;
    for (int32_t i = 0; i < array->ndim; i++) {
        if (array->shape[i] == 0)
            return 0;
        broadcast |= array->strides != NULL && array->strides[i] == 0 && array->shape[i] > 1;
    }
    if (array->data == NULL)
        return FAIL(EINVAL,
                    "the %s has no memory of its own (a null data pointer); "
                    "for a DTensor, pass its to_local()",
                    Py_TYPE(object)->tp_name);
    if (broadcast && (flags & OPERAND_DESTINATION))
        return FAIL(EINVAL, "the destination is broadcast: its elements share memory");
    return 0;
}
