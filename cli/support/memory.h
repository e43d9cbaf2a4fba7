/* Allocations that end the process with status 1 when memory runs out. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* Gives `allocation` back, unless it is NULL. */
NEVER_NULL void *memory_checked(void *allocation);

NEVER_NULL void *memory_allocate(size_t size_bytes);
NEVER_NULL void *memory_zeroed(size_t count, size_t item_bytes);

/* Makes room for one more item in an array of `count` that only this function has sized. */
NEVER_NULL void *memory_grow(void *items, size_t count, size_t item_bytes);

NEVER_NULL char *string_copy(const char *text);
NEVER_NULL char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
NEVER_NULL char *string_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0)));
