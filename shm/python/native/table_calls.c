#include "shm/python/native/table_calls.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/buffer.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/rows.h"
#include "shm/python/native/table.h"

#define DEFAULT_EPSILON 1e-8F

enum field {
    IDS,
    VALUES,
    OFFSETS,
    MODE,
    WEIGHTS,
    PADDING_ID,
    STRATEGY,
    LR,
    EPS,
    TOKEN,
    FIELDS
};

static const struct form {
    struct signature signature;
    const char *values; /* what the parameter of that field is called */
    enum field fields[FIELDS];
} forms[] = {
    [TARENA_GATHER] = {{"gather", 1, 1, {"ids", "out", "strategy"}},
                       "out",
                       {IDS, VALUES, STRATEGY}},
    [TARENA_POOL] =
        {{"pool", 2, 3, {"ids", "offsets", "mode", "weights", "padding_id", "out", "strategy"}},
         "out",
         {IDS, OFFSETS, MODE, WEIGHTS, PADDING_ID, VALUES, STRATEGY}},
    [TARENA_WRITE] = {{"write", 2, 2, {"ids", "values", "token"}}, "values", {IDS, VALUES, TOKEN}},
    [TARENA_UPDATE] = {{"update",
                        3,
                        2,
                        {"ids", "grads", "lr", "eps", "offsets", "mode", "weights", "padding_id",
                         "strategy", "token"}},
                       "grads",
                       {IDS, VALUES, LR, EPS, OFFSETS, MODE, WEIGHTS, PADDING_ID, STRATEGY, TOKEN}},
    [TARENA_PREFETCH] = {{"prefetch", 1, 1, {"ids"}}, NULL, {IDS}},
};

struct table_result {
    PyObject *out;         /* borrowed */
    tarena_buffer *buffer; /* without `out` */
    struct rows_shape shape;
};

static bool gives_rows(int32_t action) {
    return action == TARENA_GATHER || action == TARENA_POOL;
}

static int parse_token(PyObject *object, uint64_t *token) {
    if (argument_unsigned(object, "token", token) < 0)
        return -1;
    return given(object) && *token == 0 ? FAIL(EINVAL, "token must be at least 1, not 0") : 0;
}

static int parse_scalars(PyObject *const *fields, struct tarena_table_call *call) {
    static const char *const modes[] = {"sum", "mean", NULL};
    static const char *const strategies[] = {
        [TARENA_AUTO] = "auto", [TARENA_DIRECT] = "direct", [TARENA_UNIQUE] = "unique", NULL};
    int32_t mean = 0;
    if (call->action == TARENA_UPDATE) {
        call->epsilon = DEFAULT_EPSILON;
        if (!given(fields[LR]))
            return FAIL(EBADTYPE, "lr must be a number, not None");
    }
    if (argument_choice(fields[MODE], "mode", modes, &mean) < 0 ||
        argument_choice(fields[STRATEGY], "strategy", strategies, &call->strategy) < 0 ||
        argument_integer(fields[PADDING_ID], "padding_id", INT64_MIN, INT64_MAX,
                         &call->padding_id) < 0 ||
        argument_float(fields[LR], "lr", &call->learning_rate) < 0 ||
        argument_float(fields[EPS], "eps", &call->epsilon) < 0 ||
        parse_token(fields[TOKEN], &call->token) < 0)
        return -1;
    call->flags = (mean ? TARENA_MEAN : 0) | (given(fields[PADDING_ID]) ? TARENA_HAS_PADDING : 0);
    return 0;
}

/* Turns `shape` from that of the ids into that of the bags. */
static int parse_offsets(struct job *job, PyObject *offsets, struct tarena_table_call *call,
                         struct rows_shape *shape) {
    if (shape->ndim != 1)
        return FAIL(EINVAL, "ids with offsets must have one dimension, not %d", shape->ndim);
    if (rows_import_indexes(offsets, "offsets", job_operand_flags(job), &job->scratch,
                            &call->offsets, shape) < 0)
        return -1;
    if (shape->ndim != 1)
        return FAIL(EINVAL, "offsets must have one dimension, not %d", shape->ndim);
    if (shape->lengths[0] == 0)
        return FAIL(EINVAL, "offsets is empty, but B bags have B + 1 of them, starting with 0");
    shape->lengths[0]--;
    return 0;
}

static int parse_arrays(struct job *job, const struct table *table, PyObject *const *fields,
                        struct tarena_table_call *call, struct table_result *result) {
    struct scratch *scratch = &job->scratch;
    struct rows_shape *shape = &result->shape;
    unsigned flags = job_operand_flags(job);
    if (rows_import_indexes(fields[IDS], "ids", flags, scratch, &call->ids, shape) < 0)
        return -1;
    if ((call->action == TARENA_POOL || given(fields[OFFSETS])) &&
        parse_offsets(job, fields[OFFSETS], call, shape) < 0)
        return -1;
    if (given(fields[WEIGHTS]) && rows_import_operand(fields[WEIGHTS], "weights", flags,
                                                      TARENA_FLOAT32, scratch, &call->weights) < 0)
        return -1;
    shape->lengths[shape->ndim++] = table->dim;
    if (call->action == TARENA_PREFETCH)
        return 0;
    if (gives_rows(call->action) && !given(fields[VALUES])) {
        call->result = &result->buffer;
        return 0;
    }
    if (gives_rows(call->action)) {
        result->out = fields[VALUES];
        flags |= OPERAND_DESTINATION;
    }
    int32_t literal_dtype = call->action == TARENA_WRITE ? table->dtype : TARENA_FLOAT32;
    return rows_import_values(fields[VALUES], forms[call->action].values, flags, literal_dtype,
                              shape, scratch, &call->values);
}

static int allocate_calls(struct job *job, size_t count) {
    job->count = count;
    job->table.calls = scratch_take(&job->scratch, count, sizeof(struct tarena_table_call));
    job->table.results = scratch_take(&job->scratch, count, sizeof(struct table_result));
    return job->table.calls && job->table.results ? 0 : -1;
}

static Py_ssize_t count_parameters(const struct form *form) {
    Py_ssize_t count = 0;
    while (form->signature.names[count] != NULL)
        count++;
    return count;
}

/* `values` are in the order of the action's signature. */
static int prepare_call(struct job *job, size_t index, const struct table *table, int32_t action,
                        PyObject *const *values) {
    const struct form *form = &forms[action];
    PyObject *fields[FIELDS] = {0};
    for (Py_ssize_t i = count_parameters(form) - 1; i >= 0; i--)
        fields[form->fields[i]] = values[i];
    struct tarena_table_call *call = &job->table.calls[index];
    struct table_result *result = &job->table.results[index];
    *call = (struct tarena_table_call){
        .size = sizeof(*call), .table = table->handle.pointer, .action = action};
    result->out = NULL;
    result->buffer = NULL;
    return parse_scalars(fields, call) < 0 ? -1 : parse_arrays(job, table, fields, call, result);
}

static int prepare_method(int32_t action, struct job *job, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&forms[action].signature, args, count, keywords, values) < 0 ||
        allocate_calls(job, 1) < 0)
        return -1;
    return prepare_call(job, 0, (struct table *)job->handle, action, values);
}

static int prepare_named(struct job *job, size_t index, const struct table *table,
                         PyObject *const *args, Py_ssize_t count) {
    const char *method = count > 0 ? argument_name(args[0], "the method") : "";
    if (method == NULL)
        return -1;
    for (int32_t action = TARENA_GATHER; action <= TARENA_PREFETCH; action++) {
        if (strcmp(method, forms[action].signature.function) == 0 &&
            count == 1 + count_parameters(&forms[action]))
            return prepare_call(job, index, table, action, args + 1);
    }
    return FAIL(EBADTYPE, "a table has no method '%s' of %zd parameters", method, count - 1);
}

static int prepare_one(struct job *job, PyObject *const *args, Py_ssize_t count,
                       PyObject *Py_UNUSED(keywords)) {
    if (allocate_calls(job, 1) < 0)
        return -1;
    return prepare_named(job, 0, (struct table *)job->handle, args, count);
}

static int prepare_entry(struct job *job, size_t index, PyObject *entry) {
    if (!PyTuple_Check(entry) || PyTuple_GET_SIZE(entry) == 0)
        return FAIL(EBADTYPE, "a call must be a tuple that starts with a table");
    const struct table *table = table_borrow(PyTuple_GET_ITEM(entry, 0), &job->scratch);
    if (table == NULL)
        return -1;
    if (table->handle.client != job->handle)
        return FAIL(EINVAL, "the table %R was opened through another client", table->name);
    return prepare_named(job, index, table, PySequence_Fast_ITEMS(entry) + 1,
                         PyTuple_GET_SIZE(entry) - 1);
}

static int prepare_many(struct job *job, PyObject *const *args, Py_ssize_t count,
                        PyObject *Py_UNUSED(keywords)) {
    if (allocate_calls(job, (size_t)count) < 0)
        return -1;
    for (size_t i = 0; i < job->count; i++) {
        if (prepare_entry(job, i, args[i]) < 0) {
            errors_prefix("call %zu", i);
            return -1;
        }
    }
    return 0;
}

static int run_calls(struct job *job) {
    struct call call;
    if (call_enter_cancellable(&call, job->handle, job->cancelled) < 0)
        return -1;
    int status = job->count > 0 ? tarena_table_run(job->table.calls, job->count) : 0;
    /* A future that counts as cancelled has changed nothing. */
    if (status == -EINTR && job->cancelled && strstr(tarena_last_error(), "outcome is unknown"))
        status = -ETIMEDOUT;
    return call_leave(&call, status);
}

static PyObject *take_result(struct table_result *result) {
    tarena_buffer *buffer = result->buffer;
    if (buffer == NULL)
        return Py_NewRef(result->out ? result->out : Py_None);
    result->buffer = NULL;
    PyObject *array = buffer_to_array(buffer, BUFFER_EMPTY);
    if (array == NULL || result->shape.ndim == 2)
        return array;
    PyArray_Dims shape = {result->shape.lengths, result->shape.ndim};
    Py_SETREF(array, PyArray_Newshape((PyArrayObject *)array, &shape, NPY_CORDER));
    return array;
}

static void release_results(struct job *job) {
    for (size_t i = 0; i < job->count; i++)
        call_free(buffer_release, job->table.results[i].buffer);
}

static PyObject *run_one(struct job *job) {
    PyObject *result = run_calls(job) < 0 ? NULL : take_result(job->table.results);
    release_results(job);
    return result;
}

static PyObject *run_many(struct job *job) {
    PyObject *results = run_calls(job) < 0 ? NULL : PyList_New((Py_ssize_t)job->count);
    for (size_t i = 0; results != NULL && i < job->count; i++) {
        PyObject *result = take_result(&job->table.results[i]);
        if (result == NULL)
            Py_CLEAR(results);
        else
            PyList_SET_ITEM(results, (Py_ssize_t)i, result);
    }
    release_results(job);
    return results;
}

#define DEFINE_METHOD(name, action)                                                     \
    static int prepare_##name(struct job *job, PyObject *const *args, Py_ssize_t count, \
                              PyObject *keywords) {                                     \
        return prepare_method(action, job, args, count, keywords);                      \
    }                                                                                   \
    const struct job_method table_##name = {prepare_##name, run_one}

DEFINE_METHOD(gather, TARENA_GATHER);
DEFINE_METHOD(pool, TARENA_POOL);
DEFINE_METHOD(write, TARENA_WRITE);
DEFINE_METHOD(update, TARENA_UPDATE);
DEFINE_METHOD(prefetch, TARENA_PREFETCH);

const struct job_method table_one_call = {prepare_one, run_one};
const struct job_method table_many_calls = {prepare_many, run_many};
