#include "shm/python/native/layout.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/sharding.h"

typedef PyObject *geometry(PyObject *const *args, struct scratch *scratch);

static PyObject *with_scratch(geometry *function, Py_ssize_t expected, PyObject *const *args,
                              Py_ssize_t count) {
    if (count != expected) {
        errors_raise(EBADTYPE, "%zd arguments are needed, not %zd", expected, count);
        return NULL;
    }
    struct scratch scratch;
    scratch_init(&scratch);
    PyObject *result = function(args, &scratch);
    scratch_clear(&scratch);
    return result;
}

static int checked(int status) {
    return status < 0 ? FAIL(-status, "%s", tarena_last_error()) : status;
}

/* Takes over `entry`. If that is NULL, the tuple goes too. */
static void set_entry(PyObject **tuple, Py_ssize_t index, PyObject *entry) {
    if (entry == NULL)
        Py_CLEAR(*tuple);
    else
        PyTuple_SET_ITEM(*tuple, index, entry);
}

static int parse_placement(PyObject *entry, struct tarena_placement *placement) {
    static const char *const names[] = {"a mesh's size", "a coordinate", "dim", "split_factor"};
    static const int64_t least[] = {1, 0, TARENA_REPLICATE, 1};
    int64_t fields[4] = {0};
    if (!PyTuple_Check(entry) || PyTuple_GET_SIZE(entry) != 4)
        return FAIL(EBADTYPE, "a placement must be a tuple of 4 integers");
    for (Py_ssize_t i = 0; i < 4; i++) {
        if (sharding_parse_integer(PyTuple_GET_ITEM(entry, i), names[i], least[i], INT32_MAX,
                                   &fields[i]) < 0)
            return -1;
    }
    *placement = (struct tarena_placement){(int32_t)fields[0], (int32_t)fields[1],
                                           (int32_t)fields[2], (int32_t)fields[3]};
    return 0;
}

static PyObject *mesh_boxes_to_tuple(const struct tarena_mesh_box *boxes, int count, int ndim) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple != NULL && i < count; i++)
        set_entry(&tuple, i,
                  Py_BuildValue("NNN", shape_to_tuple(boxes[i].offset, ndim),
                                shape_to_tuple(boxes[i].length, ndim),
                                shape_to_tuple(boxes[i].local_offset, ndim)));
    return tuple;
}

/* (shape, placements) */
static PyObject *mesh(PyObject *const *args, struct scratch *scratch) {
    int64_t shape[TARENA_MAX_DIMS], local_shape[TARENA_MAX_DIMS];
    int ndim = argument_shape(args[0], "the shape", shape);
    PyObject *entries = ndim < 0 ? NULL : sharding_parse_sequence(args[1], "placements", scratch);
    if (entries == NULL)
        return NULL;
    size_t mesh_ndim = (size_t)PyTuple_GET_SIZE(entries);
    struct tarena_placement *placements = scratch_take(scratch, mesh_ndim, sizeof(*placements));
    if (placements == NULL)
        return NULL;
    for (size_t i = 0; i < mesh_ndim; i++) {
        if (parse_placement(PyTuple_GET_ITEM(entries, i), &placements[i]) < 0)
            return NULL;
    }
    int count =
        checked(tarena_layout_mesh(ndim, shape, placements, mesh_ndim, local_shape, NULL, 0));
    struct tarena_mesh_box *boxes =
        count < 0 ? NULL : scratch_take(scratch, (size_t)count, sizeof(*boxes));
    if (boxes == NULL || checked(tarena_layout_mesh(ndim, shape, placements, mesh_ndim, local_shape,
                                                    boxes, (size_t)count)) < 0)
        return NULL;
    return Py_BuildValue("NN", shape_to_tuple(local_shape, ndim),
                         mesh_boxes_to_tuple(boxes, count, ndim));
}

/* (shape, prefix_dims, units) */
static PyObject *ragged(PyObject *const *args, struct scratch *scratch) {
    int64_t shape[TARENA_MAX_DIMS];
    struct tarena_param param = {NULL, argument_shape(args[0], "the shape", shape), shape};
    struct tarena_ragged sharding;
    if (param.ndim < 0 || sharding_parse(args[1], args[2], scratch, &sharding) < 0)
        return NULL;
    int64_t *bounds = scratch_take(scratch, sharding.parts + 1, sizeof(*bounds));
    if (bounds == NULL || checked(tarena_layout_ragged(&param, &sharding, bounds)) < 0)
        return NULL;
    return shape_to_tuple(bounds, (int32_t)sharding.parts + 1);
}

/* (names, shapes, prefix_dims, units) */
static PyObject *grouped(PyObject *const *args, struct scratch *scratch) {
    struct tarena_param *params;
    struct tarena_ragged sharding;
    Py_ssize_t count = sharding_parse_params(args[0], args[1], scratch, &params);
    if (count < 0 || sharding_parse(args[2], args[3], scratch, &sharding) < 0)
        return NULL;
    int64_t *offsets = scratch_take(scratch, (size_t)count + sharding.parts + 1, sizeof(*offsets));
    if (offsets == NULL)
        return NULL;
    int64_t *bounds = offsets + count;
    if (checked(tarena_layout_grouped(params, (size_t)count, &sharding, offsets, bounds)) < 0)
        return NULL;
    PyObject *shapes = PyTuple_New(count);
    for (Py_ssize_t i = 0; shapes != NULL && i < count; i++)
        set_entry(&shapes, i, shape_to_tuple(params[i].shape, params[i].ndim));
    if (shapes == NULL)
        return NULL;
    return Py_BuildValue("NNN", shapes, shape_to_tuple(offsets, (int32_t)count),
                         shape_to_tuple(bounds, (int32_t)sharding.parts + 1));
}

static int parse_position(PyObject *object, const char *what, int64_t *value) {
    return sharding_parse_integer(object, what, INT64_MIN, INT64_MAX, value);
}

/* (shape, prefix_dims, param_offset, start, end) */
static PyObject *share(PyObject *const *args, struct scratch *Py_UNUSED(scratch)) {
    int64_t shape[TARENA_MAX_DIMS], prefix_dims = 0, offset = 0, start = 0, end = 0;
    struct tarena_param param = {NULL, argument_shape(args[0], "the shape", shape), shape};
    struct tarena_share found;
    if (param.ndim < 0 ||
        sharding_parse_integer(args[1], "prefix_dims", 1, TARENA_MAX_DIMS, &prefix_dims) < 0 ||
        parse_position(args[2], "the offset", &offset) < 0 ||
        parse_position(args[3], "start", &start) < 0 || parse_position(args[4], "end", &end) < 0 ||
        checked(tarena_layout_share(&param, (int32_t)prefix_dims, offset, start, end, &found)) < 0)
        return NULL;
    return Py_BuildValue("LLLN", (long long)found.first, (long long)found.count,
                         (long long)found.local_first, shape_to_tuple(found.shape, found.ndim));
}

/* (shape, first, count) */
static PyObject *range(PyObject *const *args, struct scratch *Py_UNUSED(scratch)) {
    int64_t shape[TARENA_MAX_DIMS], first = 0, elements = 0;
    int ndim = argument_shape(args[0], "the shape", shape);
    if (ndim < 0 || parse_position(args[1], "first", &first) < 0 ||
        parse_position(args[2], "count", &elements) < 0)
        return NULL;
    struct tarena_range_box boxes[TARENA_MAX_RANGE_BOXES];
    int count = checked(tarena_layout_range(ndim, shape, first, elements, boxes));
    PyObject *tuple = count < 0 ? NULL : PyTuple_New(count);
    for (int i = 0; tuple != NULL && i < count; i++)
        set_entry(&tuple, i,
                  Py_BuildValue("NNL", shape_to_tuple(boxes[i].offset, ndim),
                                shape_to_tuple(boxes[i].length, ndim),
                                (long long)boxes[i].local_first));
    return tuple;
}

static PyObject *layout_shape(PyObject *Py_UNUSED(module), PyObject *object) {
    int64_t shape[TARENA_MAX_DIMS];
    int ndim = argument_shape(object, "the shape", shape);
    return ndim < 0 ? NULL : shape_to_tuple(shape, ndim);
}

static PyObject *layout_mesh(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    return with_scratch(mesh, 2, args, count);
}

static PyObject *layout_ragged(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    return with_scratch(ragged, 3, args, count);
}

static PyObject *layout_grouped(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count) {
    return with_scratch(grouped, 4, args, count);
}

static PyObject *layout_share(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    return with_scratch(share, 5, args, count);
}

static PyObject *layout_range(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t count) {
    return with_scratch(range, 3, args, count);
}

PyMethodDef layout_functions[] = {
    {"layout_shape", layout_shape, METH_O, NULL},
    {"layout_mesh", METHOD(layout_mesh), METH_FASTCALL, NULL},
    {"layout_ragged", METHOD(layout_ragged), METH_FASTCALL, NULL},
    {"layout_grouped", METHOD(layout_grouped), METH_FASTCALL, NULL},
    {"layout_share", METHOD(layout_share), METH_FASTCALL, NULL},
    {"layout_range", METHOD(layout_range), METH_FASTCALL, NULL},
    {0},
};
