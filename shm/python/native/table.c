#include "shm/python/native/table.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/dtypes.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/listing.h"
#include "shm/python/native/put.h"
#include "shm/python/native/reader.h"
#include "shm/python/native/rows.h"
#include "shm/python/native/table_calls.h"

#include <structmember.h>

const char *const table_optimizers[] = {
    [TARENA_SGD] = "sgd", [TARENA_ROWWISE_ADAGRAD] = "rowwise_adagrad", NULL};

static void free_table(void *table) {
    tarena_table_close(table);
}

static const struct handle_kind table_kind = {"table", NULL, free_table};

PyObject *table_end_open(struct call *call, int status, tarena_table *table, PyObject *class) {
    if (call_leave(call, status == -EEXIST ? -ETABLEEXISTS : status) < 0) {
        call_free(free_table, table);
        return NULL;
    }
    struct tarena_table_info info = *tarena_table_info(table);
    PyObject *name = listing_text(info.name);
    if (name == NULL) {
        call_free(free_table, table);
        return NULL;
    }
    struct table *self =
        (struct table *)handle_new(class, &table_type, &table_kind, table, call->handle);
    if (self != NULL) {
        self->name = Py_NewRef(name);
        self->rows = info.rows;
        self->dim = info.dim;
        self->dtype = info.dtype;
        self->optimizer = info.optimizer;
    }
    Py_DECREF(name);
    return (PyObject *)self;
}

static void table_dealloc(PyObject *self) {
    Py_CLEAR(((struct table *)self)->name);
    handle_dealloc(self);
}

struct table *table_borrow(PyObject *object, struct scratch *scratch) {
    return (struct table *)handle_borrow(object, &table_type, "Table", scratch);
}

static int prepare_put(struct job *job, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    static const struct signature signature = {"put_table", 1, 2, {"table", "name"}};
    PyObject *values[MAX_PARAMETERS];
    job->snapshot.name = NULL;
    if (arguments_bind(&signature, args, count, keywords, values) < 0 ||
        argument_optional_name(values[1], "the name", &job->snapshot.name) < 0)
        return -1;
    job->snapshot.other = (struct handle *)table_borrow(values[0], &job->scratch);
    return job->snapshot.other ? 0 : -1;
}

static PyObject *run_put(struct job *job) {
    struct call call;
    if (call_enter(&call, job->handle) < 0)
        return NULL;
    int status = tarena_writer_put_table(job->handle->pointer, job->snapshot.other->pointer,
                                         job->snapshot.name);
    return call_leave(&call, status) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *table_put(PyObject *writer, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct job_method method = {prepare_put, run_put};
    return job_call(&method, writer, args, count, keywords);
}

static int prepare_snapshot(struct job *job, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    static const struct signature signature = {
        "snapshot", 0, 1, {"set", "step", "run", "keep", "persist", "keep_persisted"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0 ||
        argument_optional_name(values[0], "the set", &job->set) < 0)
        return -1;
    PyObject *options[] = {values[1], NULL, NULL, values[2], values[3], NULL, values[4], values[5]};
    return put_parse_options(options, &job->put.options);
}

static PyObject *run_snapshot(struct job *job) {
    struct call call;
    if (call_enter_cancellable(&call, job->handle, job->cancelled) < 0)
        return NULL;
    uint64_t version = 0;
    int status = tarena_table_snapshot(job->handle->pointer, job->set, &job->put.options, &version);
    return call_leave(&call, status) < 0 ? NULL : PyLong_FromUnsignedLongLong(version);
}

static int prepare_restore(struct job *job, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    static const struct signature signature = {"_restore", 2, 2, {"reader", "name"}};
    PyObject *values[MAX_PARAMETERS];
    job->snapshot.name = NULL;
    if (arguments_bind(&signature, args, count, keywords, values) < 0 ||
        argument_optional_name(values[1], "the name", &job->snapshot.name) < 0)
        return -1;
    job->snapshot.other = handle_borrow(values[0], &reader_type, "Reader", &job->scratch);
    return job->snapshot.other ? 0 : -1;
}

static PyObject *run_restore(struct job *job) {
    struct call call;
    if (call_enter(&call, job->handle) < 0)
        return NULL;
    int status = tarena_table_restore(job->handle->pointer, job->snapshot.other->pointer,
                                      job->snapshot.name);
    return call_leave(&call, status) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *load_array(struct table *self, PyObject *array, struct scratch *scratch) {
    struct tarena_array rows;
    struct call call;
    if (rows_import_operand(array, "source", 0, self->dtype, scratch, &rows) < 0 ||
        call_enter(&call, &self->handle) < 0)
        return NULL;
    int status = tarena_table_load(self->handle.pointer, &rows);
    return call_leave(&call, status) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *call_load(PyObject *self, PyObject *array) {
    struct scratch scratch;
    scratch_init(&scratch);
    PyObject *result = load_array((struct table *)self, array, &scratch);
    scratch_clear(&scratch);
    return result;
}

static const struct job_method snapshot_method = {prepare_snapshot, run_snapshot};
static const struct job_method restore_method = {prepare_restore, run_restore};

#define DEFINE_CALLER(name, start, method)                                         \
    static PyObject *name(PyObject *self, PyObject *const *args, Py_ssize_t count, \
                          PyObject *keywords) {                                    \
        return start(&(method), self, args, count, keywords);                      \
    }

DEFINE_CALLER(call_gather, job_call, table_gather)
DEFINE_CALLER(call_pool, job_call, table_pool)
DEFINE_CALLER(call_write, job_call, table_write)
DEFINE_CALLER(call_update, job_call, table_update)
DEFINE_CALLER(call_prefetch, job_call, table_prefetch)
DEFINE_CALLER(call_snapshot, job_call, snapshot_method)
DEFINE_CALLER(call_restore, job_call, restore_method)
DEFINE_CALLER(defer_call, job_defer, table_one_call)
DEFINE_CALLER(defer_snapshot, job_defer, snapshot_method)

static PyMethodDef table_methods[] = {
    {"gather", METHOD(call_gather), METH_NAMED,
     "gather($self, ids, *, out=None, strategy='auto')\n--\n\n"
     "The rows of `ids`, which may have any shape, in `out` or in a new array in the arena."},
    {"pool", METHOD(call_pool), METH_NAMED,
     "pool($self, ids, offsets, mode='sum', *, weights=None, padding_id=None, out=None, "
     "strategy='auto')\n--\n\n"
     "The sum or mean of each bag's rows, as float32. Bag b has ids[offsets[b]:offsets[b + 1]]."},
    {"write", METHOD(call_write), METH_NAMED,
     "write($self, ids, values, *, token=None)\n--\n\n"
     "Replaces rows with values of the table's dtype. Of a repeated id, the last wins."},
    {"update", METHOD(call_update), METH_NAMED,
     "update($self, ids, grads, *, lr, eps=1e-08, offsets=None, mode='sum', weights=None, "
     "padding_id=None, strategy='auto', token=None)\n--\n\n"
     "One optimizer step, for the gradient of a gather, or with `offsets` for that of a pool.\n"
     "A change with the `token` of one of the table's last 1,000 is passed over."},
    {"prefetch", METHOD(call_prefetch), METH_NAMED,
     "prefetch($self, ids)\n--\n\nBrings rows from the disk into the cache, as far as they fit."},
    {"snapshot", METHOD(call_snapshot), METH_NAMED,
     "snapshot($self, set=None, *, step=None, run=None, keep=None, persist=False, "
     "keep_persisted=None)\n--\n\n"
     "Publishes the rows and the optimizer's state, and returns the version.\n"
     "By default the set is named after the table."},
    {"_restore", METHOD(call_restore), METH_NAMED, NULL},
    {"_load", call_load, METH_O, NULL},
    {"_prepare", METHOD(defer_call), METH_NAMED, NULL},
    {"_prepare_snapshot", METHOD(defer_snapshot), METH_NAMED, NULL},
    {0},
};

static PyObject *table_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return (PyObject *)dtypes_to_numpy(((struct table *)self)->dtype);
}

static PyObject *table_optimizer(PyObject *self, void *Py_UNUSED(closure)) {
    return choice_to_text(table_optimizers, ((struct table *)self)->optimizer);
}

static PyGetSetDef table_properties[] = {
    {.name = "dtype", .get = table_dtype, .doc = "The NumPy dtype of its rows."},
    {.name = "optimizer", .get = table_optimizer, .doc = "'sgd' or 'rowwise_adagrad'."},
    {0},
};

static PyMemberDef table_members[] = {
    {"name", T_OBJECT, offsetof(struct table, name), READONLY, "Its name in the store."},
    {"rows", T_LONGLONG, offsetof(struct table, rows), READONLY, "Ids are below this."},
    {"dim", T_LONGLONG, offsetof(struct table, dim), READONLY, "The elements in a row."},
    {"_client", T_OBJECT, offsetof(struct table, handle.client), READONLY, NULL},
    {0},
};

PyTypeObject table_type = {
    TYPE_HEAD,
    .tp_name = "tarena._native.Table",
    .tp_basicsize = sizeof(struct table),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = table_dealloc,
    .tp_methods = table_methods,
    .tp_members = table_members,
    .tp_getset = table_properties,
};
