#include "cli/support/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shm/base/macros.h"

void *memory_checked(void *allocation) {
    if (!allocation) {
        fputs("tarena: error: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return allocation;
}

void *memory_allocate(size_t size_bytes) {
    return memory_checked(malloc(MAX(size_bytes, 1)));
}

void *memory_zeroed(size_t count, size_t item_bytes) {
    return memory_checked(calloc(MAX(count, 1), item_bytes));
}

void *memory_grow(void *items, size_t count, size_t item_bytes) {
    /* The capacity is always the next power of two, so it needs no field of its own. */
    if (count & (count - 1))
        return items;
    return memory_checked(reallocarray(items, MAX(2 * count, 1), item_bytes));
}

char *string_copy(const char *text) {
    return memory_checked(strdup(text));
}

char *string_vformat(const char *format, va_list arguments) {
    char *text;
    return memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *string_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = string_vformat(format, arguments);
    va_end(arguments);
    return text;
}
