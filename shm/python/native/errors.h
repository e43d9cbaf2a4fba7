/* Raises the exceptions of tarena._errors, which are chosen by errno. */
#pragma once

#include "shm/python/native/api.h"

/* Stands for ArgumentTypeError, which no status of the library gives. */
#define EBADTYPE EPROTOTYPE

/* Stands for NotViewableError: a view's ENOTSUP. */
#define ENOVIEW EMEDIUMTYPE

/* Stands for TableExistsError: a table's EEXIST. */
#define ETABLEEXISTS ENOTUNIQ

int errors_init(void);

/* Sets the exception for a positive errno. The format is PyUnicode_FromFormat()'s. */
void errors_raise(int code, const char *format, ...);

/* Like errors_raise(), with the exception that is set now as the cause and the end of the text.
 * MemoryError, KeyboardInterrupt and their like are left as they are. */
void errors_wrap(int code, const char *context);

/* Starts the message of the exception that is set, if it is ours, with this and a colon. */
void errors_prefix(const char *format, ...);

/* The same with an item's name. */
void errors_name_item(PyObject *name);

/* For `return FAIL(...)` in a function that returns int. */
#define FAIL(...) (errors_raise(__VA_ARGS__), -1)
