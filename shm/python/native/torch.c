#include "shm/python/native/torch.h"

#include "shm/python/native/dlpack.h"
#include "shm/python/native/errors.h"

enum word {
    TORCH,
    DETACH,
    IS_CONJ,
    IS_NEG,
    RESOLVE_CONJ,
    RESOLVE_NEG,
    STORAGE_OFFSET,
    WORDS
};

static PyObject *words[WORDS];
static PyTypeObject *tensor_type;
static const struct dlpack_exchange *exchange; /* NULL for an older PyTorch */

int torch_init(void) {
    static const char *const texts[WORDS] = {
        "torch", "detach", "is_conj", "is_neg", "resolve_conj", "resolve_neg", "storage_offset",
    };
    for (size_t i = 0; i < WORDS; i++) {
        words[i] = PyUnicode_InternFromString(texts[i]);
        if (words[i] == NULL)
            return -1;
    }
    return 0;
}

static void find_tensor_type(void) {
    PyObject *module = PyDict_GetItem(PyImport_GetModuleDict(), words[TORCH]);
    PyObject *type = module ? PyObject_GetAttrString(module, "Tensor") : NULL;
    if (type != NULL && PyType_Check(type)) {
        exchange = dlpack_exchange_of(type);
        tensor_type = (PyTypeObject *)type;
        return;
    }
    Py_XDECREF(type);
    PyErr_Clear();
}

bool torch_is_tensor(PyObject *object) {
    if (tensor_type == NULL)
        find_tensor_type();
    return tensor_type != NULL && PyObject_TypeCheck(object, tensor_type);
}

/* The result of a method that gives a bool or a count. */
static int64_t ask(PyObject *tensor, enum word method) {
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, words[method]);
    int64_t number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    return number;
}

static PyObject *derive(PyObject *tensor, enum word method, struct scratch *scratch) {
    return tensor ? scratch_own(scratch, PyObject_CallMethodNoArgs(tensor, words[method])) : NULL;
}

static int export_tensor(PyObject *tensor, unsigned flags, struct scratch *scratch,
                         struct tarena_array *array) {
    /* __dlpack__() refuses a parameter. An alias also keeps the storage if `tensor.data` is set. */
    if (exchange == NULL || (flags & OPERAND_ASYNC))
        tensor = derive(tensor, DETACH, scratch);
    if (tensor == NULL)
        return -1;
    if (exchange == NULL)
        return dlpack_import(tensor, flags & OPERAND_DESTINATION, scratch, array);
    struct dlpack_tensor exported;
    if (exchange->export_borrowed(tensor, &exported) == 0)
        return dlpack_convert(&exported, scratch, array);
    errors_wrap(EBADTYPE, "only dense tensors in CPU memory are supported");
    return -1;
}

/* 1 if the tensor's values are the conjugates or the negatives of those in its memory. */
static int64_t is_lazy(PyObject *tensor, bool may_be_complex) {
    int64_t lazy = may_be_complex ? ask(tensor, IS_CONJ) : 0;
    return lazy != 0 ? lazy : ask(tensor, IS_NEG);
}

int torch_import(PyObject *tensor, unsigned flags, struct scratch *scratch,
                 struct tarena_array *array) {
    /* Exporting first saves a question, but __dlpack__() raises for a conjugate. */
    bool exported = exchange != NULL;
    if (exported && export_tensor(tensor, flags, scratch, array) < 0)
        return -1;
    int64_t lazy = is_lazy(tensor, !exported || array->dtype == TARENA_COMPLEX64 ||
                                       array->dtype == TARENA_COMPLEX128);
    if (lazy < 0)
        return -1;
    if (lazy && (flags & OPERAND_DESTINATION))
        return FAIL(EINVAL, "the destination has PyTorch's conjugate or negative bit set; "
                            "use resolve_conj() and resolve_neg() to get one without");
    if (lazy)
        tensor = derive(derive(tensor, RESOLVE_CONJ, scratch), RESOLVE_NEG, scratch);
    if (tensor == NULL || ((lazy || !exported) && export_tensor(tensor, flags, scratch, array) < 0))
        return -1;

    /* PyTorch adds the offset even to a null storage, such as a DTensor's or one FSDP freed. */
    int64_t offset = ask(tensor, STORAGE_OFFSET);
    if (offset < 0)
        return -1;
    if ((uintptr_t)array->data == (uintptr_t)offset * tarena_dtype_size(array->dtype))
        array->data = NULL;
    return 0;
}

/* Stores the words of one tensor at `next`, and returns their end, or NULL if there are none. */
static int64_t *describe_tensor(PyObject *tensor, int64_t *next) {
    struct dlpack_tensor exported;
    if (!torch_is_tensor(tensor) || exchange == NULL ||
        exchange->export_borrowed(tensor, &exported) != 0 || exported.ndim > TARENA_MAX_DIMS)
        return NULL;
    const uint8_t header[sizeof(*next)] = {(uint8_t)exported.device_type, exported.code,
                                           exported.bits, (uint8_t)exported.lanes,
                                           (uint8_t)exported.ndim};
    memcpy(next++, header, sizeof(header));
    for (int32_t i = 0; i < exported.ndim; i++)
        *next++ = exported.shape[i];
    return next;
}

PyObject *torch_describe(PyObject *Py_UNUSED(module), PyObject *tensors) {
    PyObject *fixed = PySequence_Tuple(tensors);
    if (fixed == NULL)
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(fixed);
    int64_t *first = PyMem_Malloc((size_t)count * (1 + TARENA_MAX_DIMS) * sizeof(*first));
    int64_t *next = first;
    for (Py_ssize_t i = 0; next != NULL && i < count; i++)
        next = describe_tensor(PyTuple_GET_ITEM(fixed, i), next);
    PyErr_Clear();
    PyObject *description =
        next ? PyBytes_FromStringAndSize((char *)first, (char *)next - (char *)first)
             : Py_NewRef(Py_None);
    PyMem_Free(first);
    Py_DECREF(fixed);
    return description;
}
