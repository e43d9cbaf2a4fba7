#include "shm/python/native/region.h"

#include "shm/python/native/errors.h"

/* Keeps clear of TARENA_OPEN and the special steps, which are the two lowest values. */
#define LARGEST_MAGNITUDE (INT64_MAX - 1)

/* To NumPy, a bool is a mask and an array is a list of positions, even with one element. */
static bool is_integer(PyObject *object) {
    if (PyLong_Check(object))
        return !PyBool_Check(object);
    if (PyArray_Check(object))
        return PyArray_NDIM((PyArrayObject *)object) == 0 &&
               PyArray_ISINTEGER((PyArrayObject *)object);
    return PyIndex_Check(object) && !PyArray_IsScalar(object, Bool) &&
           !PyObject_HasAttrString(object, "__len__");
}

/* Returns 1 if the value had to be clamped. */
static int read_clamped(PyObject *object, int64_t *value) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (number == -1 && PyErr_Occurred()) {
        errors_wrap(EBADTYPE, "a slice takes integers");
        return -1;
    }
    if (overflow != 0)
        number = overflow > 0 ? INT64_MAX : INT64_MIN;
    *value = Py_MAX(-LARGEST_MAGNITUDE, Py_MIN(number, LARGEST_MAGNITUDE));
    return *value != number;
}

static int read_position(PyObject *object, int64_t *position) {
    int clamped = read_clamped(object, position);
    if (clamped > 0)
        return FAIL(ERANGE, "an index of magnitude 2**63 - 1 or more is outside any tensor");
    return clamped;
}

static int parse_slice(const PySliceObject *from, struct tarena_slice *slice) {
    *slice = (struct tarena_slice){TARENA_OPEN, TARENA_OPEN, 1};
    if (given(from->start) && read_position(from->start, &slice->start) < 0)
        return -1;
    if (given(from->stop) && read_position(from->stop, &slice->stop) < 0)
        return -1;
    /* Every step that is longer than the dimension takes the same one element. */
    if (given(from->step) && read_clamped(from->step, &slice->step) < 0)
        return -1;
    return slice->step == 0 ? FAIL(EINVAL, "a slice's step cannot be 0") : 0;
}

static int parse_index(PyObject *index, struct tarena_slice *slice) {
    if (PySlice_Check(index))
        return parse_slice((PySliceObject *)index, slice);
    if (index == Py_Ellipsis) {
        *slice = (struct tarena_slice){TARENA_OPEN, TARENA_OPEN, TARENA_SLICE_ELLIPSIS};
        return 0;
    }
    if (index == Py_None)
        return FAIL(EBADTYPE, "None (np.newaxis) is not supported in a region: add the dimension "
                              "to the result, or write ... for the whole tensor");
    if (!is_integer(index))
        return FAIL(EBADTYPE,
                    "a region takes integers, slices and ..., not %s: fancy indices and masks "
                    "are not supported",
                    Py_TYPE(index)->tp_name);
    *slice = (struct tarena_slice){0, TARENA_OPEN, TARENA_SLICE_INDEX};
    return read_position(index, &slice->start);
}

int region_parse(PyObject *region, struct scratch *scratch, struct tarena_get_item *item) {
    if (region == NULL || region == Py_Ellipsis)
        return 0;
    bool several = PyTuple_Check(region);
    Py_ssize_t count = several ? PyTuple_GET_SIZE(region) : 1;
    if (count > TARENA_MAX_DIMS + 1)
        return FAIL(ERANGE, "%zd indices, but a tensor has at most %d dimensions", count,
                    TARENA_MAX_DIMS);
    struct tarena_slice *slices = scratch_take(scratch, (size_t)count, sizeof(*slices));
    if (slices == NULL)
        return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (parse_index(several ? PyTuple_GET_ITEM(region, i) : region, &slices[i]) < 0)
            return -1;
    }
    item->slices = slices;
    item->slice_count = (uint32_t)count;
    return 0;
}
