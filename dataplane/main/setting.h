/* One option of tarenad's, and what their values are read with. */
#pragma once

#include "dataplane/main/config.h"
#include "shm/base/bytes.h"
#include "shm/base/suggest.h"

/* A table of them ends with one that has no name. */
struct setting {
    const char *name;
    const char *value_name; /* NULL for a switch, whose value is a yes or a no */
    int (*set)(struct config *config, const char *value, struct error *error);
    const char *help;
};

/* Those that a file cannot hold. */
extern const struct setting command_settings[];

const struct setting *setting_find(const struct setting *table, struct text name);
void settings_suggest(struct suggestion *suggestion, const struct setting *table);

/* Sets it, and notes where it came from. */
int setting_apply(struct config *config, struct given given, struct error *error);

/* The last time that it was, or NULL. */
const struct given *setting_given(const struct config *config, const struct setting *setting);

/* Whether a second value adds to the first. */
bool setting_repeats(const struct setting *setting);

/* Moves `*at` past `mark` and the spaces around it, if it is next. */
bool take_mark(const char **at, char mark);

bool is_yes_or_no(const char *text, bool *yes);
int parse_size(const char *text, uint64_t *size_bytes, struct error *error);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Both give -EINVAL, and end the message with the nearest spelling if there is one. */
int refuse_with(const struct suggestion *suggestion, struct error *error);
int refuse_word(const char *value, const char *expected, const char *const *words,
                struct error *error);
