#include "shm/python/native/dlpack.h"

#include "shm/python/native/errors.h"

static const struct {
    uint8_t code;
    uint8_t bits;
    int32_t dtype;
} dtypes[] = {
    {DLPACK_FLOAT, 32, TARENA_FLOAT32},
    {DLPACK_BFLOAT, 16, TARENA_BFLOAT16},
    {DLPACK_FLOAT, 16, TARENA_FLOAT16},
    {DLPACK_FLOAT, 64, TARENA_FLOAT64},
    {DLPACK_INT, 8, TARENA_INT8},
    {DLPACK_INT, 16, TARENA_INT16},
    {DLPACK_INT, 32, TARENA_INT32},
    {DLPACK_INT, 64, TARENA_INT64},
    {DLPACK_UINT, 8, TARENA_UINT8},
    {DLPACK_UINT, 16, TARENA_UINT16},
    {DLPACK_UINT, 32, TARENA_UINT32},
    {DLPACK_UINT, 64, TARENA_UINT64},
    {DLPACK_BOOL, 8, TARENA_BOOL},
    {DLPACK_COMPLEX, 64, TARENA_COMPLEX64},
    {DLPACK_COMPLEX, 128, TARENA_COMPLEX128},
    {DLPACK_FLOAT8_E4M3FN, 8, TARENA_FLOAT8_E4M3FN},
    {DLPACK_FLOAT8_E4M3FNUZ, 8, TARENA_FLOAT8_E4M3FNUZ},
    {DLPACK_FLOAT8_E5M2, 8, TARENA_FLOAT8_E5M2},
    {DLPACK_FLOAT8_E5M2FNUZ, 8, TARENA_FLOAT8_E5M2FNUZ},
    {DLPACK_FLOAT8_E8M0FNU, 8, TARENA_FLOAT8_E8M0FNU},
};

static PyObject *export_method;
static PyObject *version_keyword;
static PyObject *max_version;

int dlpack_init(void) {
    export_method = PyUnicode_InternFromString("__dlpack__");
    version_keyword = Py_BuildValue("(N)", PyUnicode_InternFromString("max_version"));
    max_version = Py_BuildValue("(ii)", DLPACK_MAJOR, 1); /* 1.1 brought the float8 kinds */
    return export_method && version_keyword && max_version ? 0 : -1;
}

bool dlpack_offered_by(PyObject *object) {
    return PyObject_HasAttr(object, export_method);
}

static int dtype_of(const struct dlpack_tensor *tensor) {
    for (size_t i = 0; tensor->lanes == 1 && i < sizeof(dtypes) / sizeof(dtypes[0]); i++) {
        if (dtypes[i].code == tensor->code && dtypes[i].bits == tensor->bits)
            return dtypes[i].dtype;
    }
    return FAIL(EBADTYPE, "the DLPack dtype with code %d, %d bits and %d lanes is not supported",
                tensor->code, tensor->bits, tensor->lanes);
}

int dlpack_convert(const struct dlpack_tensor *tensor, struct scratch *scratch,
                   struct tarena_array *array) {
    int32_t device = tensor->device_type;
    if (device != DLPACK_CPU && device != DLPACK_CUDA_HOST && device != DLPACK_ROCM_HOST)
        return FAIL(EBADTYPE,
                    "the tensor is on a GPU or another device (DLPack device type %d); "
                    "use one in CPU memory",
                    device);
    int32_t ndim = tensor->ndim;
    if (ndim < 0 || ndim > TARENA_MAX_DIMS)
        return FAIL(E2BIG, "the tensor has %d dimensions; the limit is %d", ndim, TARENA_MAX_DIMS);
    int dtype = dtype_of(tensor);
    int64_t *shape = dtype > 0 ? scratch_take(scratch, 2 * (size_t)ndim, sizeof(*shape)) : NULL;
    if (shape == NULL)
        return -1;
    for (int32_t i = 0; i < ndim; i++) {
        shape[i] = tensor->shape[i];
        if (tensor->strides != NULL)
            shape[ndim + i] = tensor->strides[i];
    }
    *array = (struct tarena_array){
        .data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
        .dtype = dtype,
        .ndim = ndim,
        .shape = shape,
        .strides = tensor->strides ? shape + ndim : NULL,
    };
    return 0;
}

static PyObject *export_capsule(PyObject *object) {
    PyObject *args[] = {object, max_version};
    PyObject *capsule = PyObject_VectorcallMethod(export_method, args, 1, version_keyword);
    if (capsule == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* a producer from before 1.0 */
        capsule = PyObject_CallMethodNoArgs(object, export_method);
    }
    if (capsule == NULL)
        errors_wrap(EBADTYPE, "the tensor cannot be exported through DLPack");
    return capsule;
}

int dlpack_import(PyObject *object, bool writing, struct scratch *scratch,
                  struct tarena_array *array) {
    /* The capsule keeps its name, so its destructor calls the deleter when the scratch goes. */
    PyObject *capsule = scratch_own(scratch, export_capsule(object));
    if (capsule == NULL)
        return -1;
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return dlpack_convert(PyCapsule_GetPointer(capsule, "dltensor"), scratch, array);
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return FAIL(EBADTYPE, "__dlpack__() gave %.200R, not an unused DLPack capsule", capsule);
    const struct dlpack_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->major != DLPACK_MAJOR)
        return FAIL(EBADTYPE, "DLPack %u.%u is not supported, only 1.x and earlier", managed->major,
                    managed->minor);
    if (writing && (managed->flags & DLPACK_READ_ONLY))
        return FAIL(EINVAL, "the destination is read-only");
    if (writing && (managed->flags & DLPACK_IS_COPIED))
        return FAIL(EINVAL,
                    "the destination exports only a copy of itself, so it cannot be filled");
    return dlpack_convert(&managed->tensor, scratch, array);
}

const struct dlpack_exchange *dlpack_exchange_of(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const struct dlpack_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* the table lasts as long as the process */
    PyErr_Clear();
    while (exchange != NULL && exchange->major != DLPACK_MAJOR)
        exchange = exchange->older;
    return exchange != NULL && exchange->export_borrowed != NULL ? exchange : NULL;
}
