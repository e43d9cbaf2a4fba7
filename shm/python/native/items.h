/* The items of get_many() and put_many(): a mapping of names, or an iterable of tuples. */
#pragma once

#include "shm/python/native/scratch.h"

#define MAX_ITEM_FIELDS 5

struct item_form {
    const char *text;        /* for messages */
    Py_ssize_t least_fields; /* with 1, a bare name is an item too */
    Py_ssize_t most_fields;
    Py_ssize_t value_field; /* which one a mapping's values are */
};

/* A copy that no other thread can change. The scratch owns the lists. */
struct items {
    const struct item_form *form;
    size_t count;
    PyObject *entries; /* the items, or a mapping's keys */
    PyObject *values;  /* NULL unless it was a mapping */
};

int items_open(struct items *items, const struct item_form *form, PyObject *object,
               struct scratch *scratch);

/* Borrows the fields of one item, with NULL for those left out. The first is its name. */
int items_fields(const struct items *items, size_t index, PyObject *fields[MAX_ITEM_FIELDS]);
