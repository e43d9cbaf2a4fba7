/* Building and reading byte strings. Both remember a failure, so callers check once at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "shm/base/macros.h"

#define BYTES_LEAST_CAPACITY 256
#define BYTES_KEPT_CAPACITY (128 * KIB)

/* A growing buffer. All zeros is an empty one. */
struct bytes {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for `extra` more bytes, and leaves `data` non-null. */
bool bytes_grow(struct bytes *bytes, size_t extra) __attribute__((noinline));
void bytes_free(struct bytes *bytes);

static inline bool bytes_reserve(struct bytes *bytes, size_t extra) {
    return likely(bytes->data && bytes->capacity - bytes->size >= extra) ||
           bytes_grow(bytes, extra);
}

/* Adds `size` uninitialised bytes, or gives NULL. */
static inline void *bytes_extend(struct bytes *bytes, size_t size) {
    if (!bytes_reserve(bytes, size))
        return NULL;
    bytes->size += size;
    return bytes->data + bytes->size - size;
}

static inline void bytes_append(struct bytes *bytes, const void *data, size_t size) {
    void *end = bytes_extend(bytes, size);
    if (likely(end && size > 0))
        memcpy(end, data, size);
}

/* Empties the buffer. A large one is freed, so that one big message does not cost for ever. */
static inline void bytes_clear(struct bytes *bytes) {
    if (unlikely(bytes->capacity > BYTES_KEPT_CAPACITY))
        bytes_free(bytes);
    bytes->size = 0;
    bytes->failed = false;
}

/* A string that need not end in NUL. Print with "%.*s" and TEXT_ARGS. */
struct text {
    const char *data;
    size_t size;
};

#define TEXT_ARGS(text) (int)(text).size, (text).data

static inline struct text text_of(const char *string) {
    return (struct text){string ? string : "", string ? strlen(string) : 0};
}

static inline bool text_equal(struct text left, struct text right) {
    return left.size == right.size && memcmp(left.data, right.data, left.size) == 0;
}

static inline struct text text_copy(char *to, struct text text) {
    return (struct text){memcpy(to, text.data, text.size), text.size};
}

/* A 32-bit length, and then the bytes. */
static inline void bytes_append_text(struct bytes *bytes, struct text text) {
    uint32_t size = (uint32_t)text.size;
    bytes_append(bytes, &size, sizeof size);
    bytes_append(bytes, text.data, size);
}

/* Reads untrusted bytes. Past the end it gives zeros and empty texts. */
struct cursor {
    const char *at;
    const char *end;
    bool failed;
};

static inline struct cursor cursor_over(const struct bytes *bytes) {
    return (struct cursor){bytes->data, bytes->data + bytes->size, false};
}

static inline size_t cursor_left(const struct cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline struct text cursor_take(struct cursor *cursor, size_t size) {
    if (unlikely(size > cursor_left(cursor))) {
        cursor->failed = true;
        return (struct text){"", 0};
    }
    cursor->at += size;
    return (struct text){cursor->at - size, size};
}

static inline void cursor_read(struct cursor *cursor, void *out, size_t size) {
    if (unlikely(size > cursor_left(cursor))) {
        cursor->failed = true;
        memset(out, 0, size);
        return;
    }
    memcpy(out, cursor->at, size);
    cursor->at += size;
}

static inline struct text cursor_text(struct cursor *cursor) {
    uint32_t size;
    cursor_read(cursor, &size, sizeof size);
    return cursor_take(cursor, size);
}
