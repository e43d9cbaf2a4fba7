/* The library's lists as Python's. */
#pragma once

#include "shm/python/native/handle.h"

/* A new reference to what stands for one entry, or to None to leave it out. */
typedef PyObject *listing_entry(const tarena_list *list, size_t index);

/* Ends the call that gave `list`, converts it and frees it. */
PyObject *listing_end(struct call *call, int status, tarena_list *list, listing_entry *entry);

/* A name from the daemon. */
PyObject *listing_text(const char *text);
