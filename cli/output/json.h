/* What --json output is built with. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A string. If the text is not UTF-8, as a path need not be, it is escaped as for a terminal. */
json_t *json_of_text(const char *text);

/* Each adds one member to an object. */
void json_put_text(json_t *object, const char *key, const char *text);
void json_put_count(json_t *object, const char *key, uint64_t count);
void json_put_flag(json_t *object, const char *key, bool set);
void json_put_optional(json_t *object, const char *key, bool present, int64_t number); /* or null */
void json_put_shape(json_t *object, const char *key, int32_t ndim, const int64_t *shape);

/* Prints one line of ASCII, and frees the value. */
void print_json(json_t *value);
