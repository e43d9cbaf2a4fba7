/* Puts, on a client or a writer. */
#pragma once

#include "shm/python/native/job.h"

extern const struct job_method put_on_client;
extern const struct job_method put_on_writer;
extern const struct job_method put_many_on_writer;

/* Reads step, rank, world, run, keep, expiry, persist and keep_persisted, in that order. */
int put_parse_options(PyObject *const *values, struct tarena_write_options *options);

/* Sets the item's global shape and offset, either of which may be left out. */
int put_parse_box(PyObject *shape, PyObject *offset, struct scratch *scratch,
                  struct tarena_put_item *item);

/* The number, or None for 0. */
PyObject *put_version_or_none(uint64_t version);
