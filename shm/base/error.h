/* A failure's cause, carried to whoever can report it. */
#pragma once

#include <errno.h>

/* Room for three names of the longest kind and the words around them. */
#define ERROR_MESSAGE_BYTES 4096

struct error {
    char message[ERROR_MESSAGE_BYTES];
};

void error_format(struct error *error, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));

/* Puts context in front of the message. */
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));

void error_append(struct error *error, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));

/* Sets the message and gives -code. A macro, so that analysers see that the result is negative. */
#define error_set(error, code, ...) (error_format((error), __VA_ARGS__), -(code))

#define error_out_of_memory(error) \
    error_set(error, ENOMEM, "%s is out of memory", program_invocation_short_name)

/* For a failed system call: appends errno's text, and gives -errno. */
int error_from_errno(struct error *error, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));
