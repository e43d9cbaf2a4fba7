#include "shm/python/native/sharding.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/errors.h"

PyObject *sharding_parse_sequence(PyObject *object, const char *what, struct scratch *scratch) {
    if (!PySequence_Check(object)) {
        errors_raise(EBADTYPE, "%s must be a sequence, not %s", what, Py_TYPE(object)->tp_name);
        return NULL;
    }
    PyObject *entries = PySequence_Tuple(object);
    if (entries == NULL)
        errors_wrap(EBADTYPE, what);
    return scratch_own(scratch, entries);
}

int sharding_parse_integer(PyObject *object, const char *what, int64_t least, int64_t most,
                           int64_t *value) {
    if (!given(object))
        return FAIL(EBADTYPE, "%s must be an integer, not None", what);
    return argument_integer(object, what, least, most, value);
}

int sharding_parse(PyObject *prefix_dims, PyObject *units, struct scratch *scratch,
                   struct tarena_ragged *sharding) {
    int64_t prefix = 0;
    if (sharding_parse_integer(prefix_dims, "prefix_dims", 1, TARENA_MAX_DIMS, &prefix) < 0)
        return -1;
    PyObject *entries = sharding_parse_sequence(units, "units", scratch);
    if (entries == NULL)
        return -1;
    Py_ssize_t parts = PyTuple_GET_SIZE(entries);
    if (parts > TARENA_MAX_WORLD)
        return FAIL(E2BIG, "units has %zd entries; the limit is %d", parts, TARENA_MAX_WORLD);
    int64_t *values = scratch_take(scratch, (size_t)parts, sizeof(*values));
    if (values == NULL)
        return -1;
    for (Py_ssize_t i = 0; i < parts; i++) {
        if (sharding_parse_integer(PyTuple_GET_ITEM(entries, i), "an entry of units", 0, INT64_MAX,
                                   &values[i]) < 0)
            return -1;
    }
    *sharding = (struct tarena_ragged){sizeof(*sharding), (int32_t)prefix, (uint32_t)parts, values};
    return 0;
}

static int parse_param(PyObject *name, PyObject *shape, struct scratch *scratch,
                       struct tarena_param *param) {
    int64_t *lengths = scratch_take(scratch, TARENA_MAX_DIMS, sizeof(*lengths));
    if (lengths == NULL)
        return -1;
    *param = (struct tarena_param){.shape = lengths};
    if (name != NULL) {
        param->name = argument_name(name, "a parameter's name");
        if (param->name == NULL)
            return -1;
    }
    param->ndim = argument_shape(shape, "the shape", lengths);
    if (param->ndim < 0 && name != NULL)
        errors_name_item(name);
    return param->ndim < 0 ? -1 : 0;
}

Py_ssize_t sharding_parse_params(PyObject *names, PyObject *shapes, struct scratch *scratch,
                                 struct tarena_param **params) {
    PyObject *entries = sharding_parse_sequence(shapes, "shapes", scratch);
    if (entries == NULL)
        return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(entries);
    if (given(names) && (!PyTuple_Check(names) || PyTuple_GET_SIZE(names) != count))
        return FAIL(EINVAL, "each of the %zd shapes needs a name", count);
    *params = scratch_take(scratch, (size_t)count, sizeof(**params));
    if (*params == NULL)
        return -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = given(names) ? PyTuple_GET_ITEM(names, i) : NULL;
        if (parse_param(name, PyTuple_GET_ITEM(entries, i), scratch, &(*params)[i]) < 0)
            return -1;
    }
    return count;
}
