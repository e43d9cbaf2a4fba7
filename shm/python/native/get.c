#include "shm/python/native/get.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/buffer.h"
#include "shm/python/native/dtypes.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/guess.h"
#include "shm/python/native/items.h"
#include "shm/python/native/job.h"
#include "shm/python/native/operand.h"
#include "shm/python/native/region.h"

/* The order of get()'s parameters, and of an item's fields. */
enum field {
    NAME,
    REGION,
    OUT,
    DTYPE,
    FIELDS
};

#define MAX_RETRIES 3

void get_close_reader(void *reader) {
    tarena_reader_close(reader);
}

static int allocate_items(struct job *job, size_t count) {
    job->count = count;
    job->get.guess_key = 0;
    job->get.items = scratch_take(&job->scratch, count, sizeof(struct tarena_get_item));
    job->get.results = scratch_take(&job->scratch, count, sizeof(PyObject *));
    return job->get.items && job->get.results ? 0 : -1;
}

static int prepare_item(struct job *job, size_t index, PyObject *const *fields, int dtype) {
    struct tarena_get_item *item = &job->get.items[index];
    *item = (struct tarena_get_item){.size = sizeof(*item)};
    job->get.results[index] = given(fields[OUT]) ? fields[OUT] : NULL;
    item->name = argument_name(fields[NAME], "the name");
    if (item->name == NULL || region_parse(fields[REGION], &job->scratch, item) < 0)
        return -1;
    if (given(fields[DTYPE]))
        dtype = dtypes_from_argument(fields[DTYPE]);
    if (dtype < 0)
        return -1;
    item->flags = dtype ? TARENA_CAST : 0;
    item->destination.dtype = dtype;
    if (!given(fields[OUT]))
        return 0;
    if (operand_import(fields[OUT], OPERAND_DESTINATION | job_operand_flags(job), 0, &job->scratch,
                       &item->destination) < 0)
        return -1;
    if (dtype != 0 && dtype != item->destination.dtype)
        return FAIL(EINVAL, "dtype is %s, but out is %s; they must be the same",
                    tarena_dtype_name(dtype), tarena_dtype_name(item->destination.dtype));
    return 0;
}

static int prepare_single(struct job *job, PyObject *const *fields) {
    if (allocate_items(job, 1) < 0 || prepare_item(job, 0, fields, 0) < 0)
        return -1;
    const struct tarena_get_item *item = job->get.items;
    if (job->get.results[0] == NULL && item->slice_count == 0 && item->flags == 0)
        job->get.guess_key = (size_t)PyUnicode_Type.tp_hash(fields[NAME]) ^ (size_t)job->handle;
    if (job->handle->client == NULL) {
        job->set = job->get.items[0].name;
        job->get.items[0].name = NULL;
    }
    return 0;
}

static int make_result(struct job *job, size_t index, const struct tarena_tensor_info *info) {
    struct tarena_array *destination = &job->get.items[index].destination;
    int32_t dtype = destination->dtype ? destination->dtype : info->dtype;
    PyArray_Descr *descr = dtypes_to_numpy(dtype);
    if (descr == NULL)
        return -1;
    PyObject *result =
        scratch_own(&job->scratch, PyArray_NewFromDescr(&PyArray_Type, descr, info->ndim,
                                                        info->shape, NULL, NULL, 0, NULL));
    if (result == NULL)
        return -1;
    job->get.results[index] = result;
    *destination = (struct tarena_array){PyArray_DATA((PyArrayObject *)result), dtype, info->ndim,
                                         info->shape, NULL};
    return 0;
}

/* On a client, what takes a reader of its own starts over if the daemon goes away under that. */
static bool should_retry(const struct job *job, const struct call *call, int *retries) {
    if (job->set == NULL || !call->lost || (*retries)++ == MAX_RETRIES)
        return false;
    PyErr_Clear();
    return true;
}

/* The next attempt may find a version with other shapes. */
static void forget_results(struct job *job, const tarena_list *infos) {
    for (size_t i = 0; i < tarena_list_count(infos); i++) {
        struct tarena_get_item *item = &job->get.items[i];
        if (item->destination.shape != tarena_list_tensor_at(infos, i)->shape)
            continue; /* the caller's */
        job->get.results[i] = NULL;
        item->destination =
            (struct tarena_array){.dtype = item->flags & TARENA_CAST ? item->destination.dtype : 0};
    }
}

/* Holds one version from learning the shapes to the end of the copy. */
static int try_into_new_arrays(struct job *job, struct call *call) {
    if (call_enter_cancellable(call, job->handle, job->cancelled) < 0)
        return -1;
    tarena_reader *own_reader = NULL;
    tarena_list *infos = NULL;
    int status = job->set ? tarena_read(job->handle->pointer, job->set, NULL, &own_reader) : 0;
    tarena_reader *reader = job->set ? own_reader : job->handle->pointer;
    if (status == 0)
        status = tarena_reader_describe(reader, job->get.items, job->count, &infos);
    status = call_leave(call, status);

    if (status == 0 && job->get.guess_key != 0)
        guess_learn(job->get.guess_key, tarena_list_tensor_at(infos, 0));
    for (size_t i = 0; i < job->count && status == 0; i++) {
        if (job->get.results[i] == NULL)
            status = make_result(job, i, tarena_list_tensor_at(infos, i));
    }
    /* This fails if the handle was closed, and so perhaps freed, in between. */
    if (status == 0)
        status = call_enter_cancellable(call, job->handle, job->cancelled);
    if (status == 0)
        status = call_leave(call, tarena_reader_get(reader, job->get.items, job->count));
    if (status < 0)
        forget_results(job, infos);
    tarena_list_free(infos);
    call_free(get_close_reader, own_reader);
    return status;
}

static int run_into_new_arrays(struct job *job) {
    struct call call;
    int status, retries = 0;
    do
        status = try_into_new_arrays(job, &call);
    while (should_retry(job, &call, &retries));
    return status;
}

/* Runs without the GIL. */
static int copy_items(const struct job *job) {
    void *source = job->handle->pointer;
    return job->set ? tarena_get(source, job->set, job->get.items, job->count, NULL)
                    : tarena_reader_get(source, job->get.items, job->count);
}

static int run_into_guess(struct job *job, struct tarena_tensor_info guess) {
    struct call call;
    if (make_result(job, 0, &guess) < 0 ||
        call_enter_cancellable(&call, job->handle, job->cancelled) < 0)
        return -1;
    int status = copy_items(job);
    job->get.items[0].destination = (struct tarena_array){0};
    if (status != -EINVAL)
        return call_leave(&call, status);
    job->get.results[0] = NULL;
    return call_leave(&call, 0) < 0 ? -1 : run_into_new_arrays(job);
}

static int run_items(struct job *job) {
    const struct tarena_tensor_info *guess =
        job->get.guess_key != 0 ? guess_find(job->get.guess_key) : NULL;
    if (guess != NULL)
        return run_into_guess(job, *guess);
    for (size_t i = 0; i < job->count; i++) {
        if (job->get.results[i] == NULL)
            return run_into_new_arrays(job);
    }
    struct call call;
    if (call_enter_cancellable(&call, job->handle, job->cancelled) < 0)
        return -1;
    return call_leave(&call, copy_items(job));
}

static PyObject *collect_results(const struct job *job, const struct items *items) {
    PyObject *results = items->values ? PyDict_New() : PyList_New((Py_ssize_t)job->count);
    for (size_t i = 0; results != NULL && i < job->count; i++) {
        PyObject *result = job->get.results[i];
        if (items->values == NULL)
            PyList_SET_ITEM(results, (Py_ssize_t)i, Py_NewRef(result));
        else if (PyDict_SetItem(results, PyList_GET_ITEM(items->entries, i), result) < 0)
            Py_CLEAR(results);
    }
    return results;
}

static int prepare_many(struct job *job, const struct items *items, int dtype) {
    if (dtype < 0 || allocate_items(job, items->count) < 0)
        return -1;
    for (size_t i = 0; i < items->count; i++) {
        PyObject *fields[MAX_ITEM_FIELDS];
        if (items_fields(items, i, fields) < 0)
            return -1;
        if (prepare_item(job, i, fields, dtype) < 0) {
            errors_name_item(fields[NAME]);
            return -1;
        }
    }
    return 0;
}

PyObject *get_many(PyObject *handle, const char *set, PyObject *items, PyObject *dtype) {
    static const struct item_form form = {"(name, region, out, dtype)", 1, FIELDS, OUT};
    struct job job;
    job_init(&job, handle);
    job.set = set;
    struct items copy;
    PyObject *results = NULL;
    if (items_open(&copy, &form, items, &job.scratch) == 0 &&
        prepare_many(&job, &copy, dtypes_from_argument(dtype)) == 0 && run_items(&job) == 0)
        results = collect_results(&job, &copy);
    scratch_clear(&job.scratch);
    return results;
}

static int prepare_get(struct job *job, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    static const struct signature signature = {"get", 1, 2, {"name", "region", "out", "dtype"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0)
        return -1;
    return prepare_single(job, values);
}

static PyObject *run_get(struct job *job) {
    return run_items(job) < 0 ? NULL : Py_XNewRef(job->get.results[0]);
}

static int prepare_view(struct job *job, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    static const struct signature signature = {"view", 1, 2, {"name", "region"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0)
        return -1;
    return prepare_single(job, values);
}

static PyObject *try_view(struct job *job, struct call *call) {
    if (call_enter(call, job->handle) < 0)
        return NULL;
    void *source = job->handle->pointer;
    tarena_reader *own_reader = NULL;
    tarena_buffer *view = NULL;
    int status = job->set ? tarena_read(source, job->set, NULL, &own_reader) : 0;
    if (status == 0)
        status = tarena_reader_view(job->set ? own_reader : source, job->get.items, &view);
    status = call_leave(call, status == -ENOTSUP ? -ENOVIEW : status);
    call_free(get_close_reader, own_reader);
    if (status == 0)
        return buffer_to_array(view, BUFFER_VIEW);
    call_free(buffer_release, view);
    return NULL;
}

static PyObject *run_view(struct job *job) {
    struct call call;
    PyObject *view;
    int retries = 0;
    do
        view = try_view(job, &call);
    while (should_retry(job, &call, &retries));
    return view;
}

static const struct job_method get_method = {prepare_get, run_get};
static const struct job_method view_method = {prepare_view, run_view};

static PyObject *source_get(PyObject *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    return job_call(&get_method, self, args, count, keywords);
}

static PyObject *source_prepare_get(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                    PyObject *keywords) {
    return job_defer(&get_method, self, args, count, keywords);
}

static PyObject *source_view(PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    return job_call(&view_method, self, args, count, keywords);
}

static PyMethodDef source_methods[] = {
    {"get", METHOD(source_get), METH_NAMED,
     "get($self, name, region=..., *, out=None, dtype=None)\n--\n\n"
     "Copies a region, such as np.s_[2:6, ::2], into `out` or a new array, and returns that.\n"
     "Only `dtype` makes it cast."},
    {"view", METHOD(source_view), METH_NAMED,
     "view($self, name, region=...)\n--\n\n"
     "Maps a region of one shard as a read-only array. It raises rather than copy."},
    {"_prepare_get", METHOD(source_prepare_get), METH_NAMED, NULL},
    {0},
};

PyTypeObject source_type = {
    TYPE_HEAD,
    .tp_name = "tarena._native._Source",
    .tp_basicsize = sizeof(struct handle),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = handle_dealloc,
    .tp_methods = source_methods,
};
