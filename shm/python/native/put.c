#include "shm/python/native/put.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/dtypes.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/items.h"
#include "shm/python/native/operand.h"

/* The order of put()'s parameters, and of an item's fields. */
enum field {
    NAME,
    DATA,
    SHAPE,
    OFFSET,
    DTYPE,
    FIELDS
};
enum option {
    STEP,
    RANK,
    WORLD,
    RUN,
    KEEP,
    EXPIRY,
    PERSIST,
    KEEP_PERSISTED
};

int put_parse_options(PyObject *const *values, struct tarena_write_options *options) {
    *options = (struct tarena_write_options){.size = sizeof(*options)};
    int64_t rank = 0, world = 1, keep = 0, keep_persisted = 0;
    bool persist = false;
    if (argument_integer(values[STEP], "step", INT64_MIN, INT64_MAX, &options->step) < 0 ||
        argument_integer(values[RANK], "rank", 0, UINT32_MAX, &rank) < 0 ||
        argument_integer(values[WORLD], "world", 1, TARENA_MAX_WORLD, &world) < 0 ||
        argument_integer(values[KEEP], "keep", 1, TARENA_MAX_VERSIONS, &keep) < 0 ||
        argument_seconds(values[EXPIRY], "expiry", &options->expiry_ns) < 0 ||
        argument_flag(values[PERSIST], &persist) < 0 ||
        argument_integer(values[KEEP_PERSISTED], "keep_persisted", 1, TARENA_MAX_VERSIONS,
                         &keep_persisted) < 0)
        return -1;
    options->flags = (given(values[STEP]) ? TARENA_HAS_STEP : 0) | (persist ? TARENA_PERSIST : 0);
    options->rank = (uint32_t)rank;
    options->world = (uint32_t)world;
    options->keep = (uint32_t)keep;
    options->keep_persisted = (uint32_t)keep_persisted;
    if (!given(values[RUN]))
        return 0;
    options->run = argument_name(values[RUN], "run");
    return options->run ? 0 : -1;
}

static int parse_per_dimension(PyObject *object, const char *what, int32_t ndim,
                               struct scratch *scratch, const int64_t **result) {
    if (!given(object))
        return 0;
    int64_t entries[TARENA_MAX_DIMS];
    int count = argument_shape(object, what, entries);
    if (count < 0)
        return -1;
    if (count != ndim)
        return FAIL(EINVAL, "%s has %d entries, but the data has %d dimensions", what, count, ndim);
    int64_t *kept = scratch_take(scratch, (size_t)ndim, sizeof(*kept));
    if (kept == NULL)
        return -1;
    *result = memcpy(kept, entries, (size_t)ndim * sizeof(*kept));
    return 0;
}

int put_parse_box(PyObject *shape, PyObject *offset, struct scratch *scratch,
                  struct tarena_put_item *item) {
    if (parse_per_dimension(shape, "shape", item->source.ndim, scratch, &item->shape) < 0)
        return -1;
    return parse_per_dimension(offset, "offset", item->source.ndim, scratch, &item->offset);
}

PyObject *put_version_or_none(uint64_t version) {
    return version ? PyLong_FromUnsignedLongLong(version) : Py_NewRef(Py_None);
}

static int allocate_items(struct job *job, size_t count) {
    job->count = count;
    job->put.items = scratch_take(&job->scratch, count, sizeof(struct tarena_put_item));
    return job->put.items ? 0 : -1;
}

static int prepare_item(struct job *job, size_t index, PyObject *const *fields, int dtype) {
    struct tarena_put_item *item = &job->put.items[index];
    *item = (struct tarena_put_item){.size = sizeof(*item)};
    item->name = argument_name(fields[NAME], "the name");
    if (item->name == NULL)
        return -1;
    item->dtype = given(fields[DTYPE]) ? dtypes_from_argument(fields[DTYPE]) : dtype;
    if (item->dtype < 0 || operand_import(fields[DATA], job_operand_flags(job), item->dtype,
                                          &job->scratch, &item->source) < 0)
        return -1;
    return put_parse_box(fields[SHAPE], fields[OFFSET], &job->scratch, item);
}

static int prepare_on_client(struct job *job, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    static const struct signature signature = {"put",
                                               2,
                                               2,
                                               {"name", "data", "shape", "offset", "dtype", "step",
                                                "rank", "world", "run", "keep", "expiry", "persist",
                                                "keep_persisted"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0 ||
        allocate_items(job, 1) < 0 || prepare_item(job, 0, values, 0) < 0)
        return -1;
    job->set = job->put.items[0].name;
    return put_parse_options(values + FIELDS, &job->put.options);
}

static PyObject *run_on_client(struct job *job) {
    struct call call;
    if (call_enter_cancellable(&call, job->handle, job->cancelled) < 0)
        return NULL;
    uint64_t version = 0;
    int status = tarena_put(job->handle->pointer, job->set, &job->put.options, job->put.items,
                            job->count, &version);
    return call_leave(&call, status) < 0 ? NULL : put_version_or_none(version);
}

static int prepare_on_writer(struct job *job, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    static const struct signature signature = {
        "put", 2, 2, {"name", "data", "shape", "offset", "dtype"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0 || allocate_items(job, 1) < 0)
        return -1;
    return prepare_item(job, 0, values, 0);
}

static int prepare_many(struct job *job, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    static const struct signature signature = {"put_many", 1, 1, {"items", "dtype"}};
    static const struct item_form form = {"(name, data, shape, offset, dtype)", 2, FIELDS, DATA};
    PyObject *values[MAX_PARAMETERS];
    struct items items;
    if (arguments_bind(&signature, args, count, keywords, values) < 0)
        return -1;
    int dtype = dtypes_from_argument(values[1]);
    if (dtype < 0 || items_open(&items, &form, values[0], &job->scratch) < 0 ||
        allocate_items(job, items.count) < 0)
        return -1;
    for (size_t i = 0; i < items.count; i++) {
        PyObject *fields[MAX_ITEM_FIELDS];
        if (items_fields(&items, i, fields) < 0)
            return -1;
        if (prepare_item(job, i, fields, dtype) < 0) {
            errors_name_item(fields[NAME]);
            return -1;
        }
    }
    return 0;
}

static PyObject *run_on_writer(struct job *job) {
    struct call call;
    if (call_enter(&call, job->handle) < 0 ||
        call_leave(&call, tarena_writer_put(job->handle->pointer, job->put.items, job->count)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

const struct job_method put_on_client = {prepare_on_client, run_on_client};
const struct job_method put_on_writer = {prepare_on_writer, run_on_writer};
const struct job_method put_many_on_writer = {prepare_many, run_on_writer};
