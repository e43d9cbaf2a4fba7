#include "shm/python/native/bucket.h"

#include "shm/python/native/arguments.h"
#include "shm/python/native/buffer.h"
#include "shm/python/native/dtypes.h"
#include "shm/python/native/handle.h"
#include "shm/python/native/sharding.h"

static int parse_bucket(PyObject *args, struct scratch *scratch, struct tarena_ragged *sharding,
                        struct tarena_bucket *bucket) {
    PyObject *name, *names, *shapes, *dtype, *prefix_dims, *units;
    unsigned part;
    int zero;
    if (!PyArg_ParseTuple(args, "OOOOOOIp:_bucket", &name, &names, &shapes, &dtype, &prefix_dims,
                          &units, &part, &zero))
        return -1;
    *bucket = (struct tarena_bucket){.size = sizeof(*bucket), .sharding = sharding, .part = part};
    bucket->flags = zero ? 0 : TARENA_NO_ZEROING;
    bucket->name = argument_name(name, "the bucket's name");
    if (bucket->name == NULL)
        return -1;
    bucket->dtype = dtypes_from_required_argument(dtype);
    if (bucket->dtype < 0)
        return -1;
    struct tarena_param *params;
    Py_ssize_t count = sharding_parse_params(names, shapes, scratch, &params);
    if (count < 0)
        return -1;
    bucket->params = params;
    bucket->param_count = (size_t)count;
    return sharding_parse(prefix_dims, units, scratch, sharding);
}

static PyObject *join(struct handle *writer, const struct tarena_bucket *bucket) {
    struct call call;
    if (call_enter(&call, writer) < 0)
        return NULL;
    tarena_buffer *range = NULL;
    if (call_leave(&call, tarena_writer_bucket(writer->pointer, bucket, &range)) == 0)
        return buffer_to_array(range, BUFFER_RESERVED);
    call_free(buffer_release, range);
    return NULL;
}

PyObject *bucket_join(PyObject *writer, PyObject *args) {
    struct scratch scratch;
    struct tarena_ragged sharding;
    struct tarena_bucket bucket;
    scratch_init(&scratch);
    PyObject *flat = parse_bucket(args, &scratch, &sharding, &bucket) < 0
                         ? NULL
                         : join((struct handle *)writer, &bucket);
    scratch_clear(&scratch);
    return flat;
}
