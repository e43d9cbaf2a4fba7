#include "shm/python/native/prefetch.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/errors.h"
#include "shm/python/native/items.h"
#include "shm/python/native/job.h"
#include "shm/python/native/region.h"

enum field {
    NAME,
    REGION,
    FIELDS
};

static int prepare_item(struct job *job, size_t index, PyObject *const *fields) {
    struct tarena_get_item *item = &job->get.items[index];
    *item = (struct tarena_get_item){.size = sizeof(*item)};
    item->name = argument_name(fields[NAME], "the name");
    if (item->name == NULL)
        return -1;
    return given(fields[REGION]) ? region_parse(fields[REGION], &job->scratch, item) : 0;
}

static int prepare_items(struct job *job, PyObject *names) {
    static const struct item_form form = {"(name, region)", 1, FIELDS, REGION};
    if (PyUnicode_Check(names))
        names = scratch_own(&job->scratch, PyTuple_Pack(1, names));
    struct items items;
    if (names == NULL || items_open(&items, &form, names, &job->scratch) < 0)
        return -1;
    job->count = items.count;
    job->get.items = scratch_take(&job->scratch, items.count, sizeof(struct tarena_get_item));
    if (job->get.items == NULL)
        return -1;
    for (size_t i = 0; i < items.count; i++) {
        PyObject *fields[MAX_ITEM_FIELDS];
        if (items_fields(&items, i, fields) < 0)
            return -1;
        if (prepare_item(job, i, fields) < 0) {
            errors_name_item(fields[NAME]);
            return -1;
        }
    }
    return 0;
}

static int prepare(struct job *job, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature signature = {"prefetch", 0, 1, {"names"}};
    PyObject *values[MAX_PARAMETERS];
    if (arguments_bind(&signature, args, count, keywords, values) < 0)
        return -1;
    job->get.items = NULL;
    return given(values[0]) ? prepare_items(job, values[0]) : 0;
}

static PyObject *run(struct job *job) {
    struct call call;
    if (call_enter(&call, job->handle) < 0)
        return NULL;
    /* An empty list asks for nothing, while the library takes no items to mean all. */
    bool nothing = job->get.items != NULL && job->count == 0;
    int status =
        nothing ? 0 : tarena_reader_prefetch(job->handle->pointer, job->get.items, job->count);
    return call_leave(&call, status) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *prefetch_method(PyObject *reader, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    static const struct job_method method = {prepare, run};
    return job_call(&method, reader, args, count, keywords);
}
