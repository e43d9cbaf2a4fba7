#include "dataplane/main/setting.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "shm/base/size.h"

const struct setting *setting_find(const struct setting *table, struct text name) {
    for (; table->name; table++)
        if (text_equal(name, text_of(table->name)))
            return table;
    return NULL;
}

void settings_suggest(struct suggestion *suggestion, const struct setting *table) {
    for (; table->name; table++)
        suggestion_consider(suggestion, table->name, table->name);
}

int setting_apply(struct config *config, struct given given, struct error *error) {
    if (config->given_count == MAX_GIVEN)
        return error_set(error, E2BIG, "there can be at most %d settings", MAX_GIVEN);
    config->given[config->given_count++] = given;
    return given.setting->set(config, given.value, error);
}

const struct given *setting_given(const struct config *config, const struct setting *setting) {
    for (int i = config->given_count - 1; i >= 0; i--)
        if (config->given[i].setting == setting)
            return &config->given[i];
    return NULL;
}

bool setting_repeats(const struct setting *setting) {
    return strcmp(setting->name, "spill-dir") == 0;
}

bool take_mark(const char **at, char mark) {
    const char *next = *at + strspn(*at, " \t");
    if (*next != mark)
        return false;
    *at = next + 1 + strspn(next + 1, " \t");
    return true;
}

bool is_yes_or_no(const char *text, bool *yes) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *yes = i % 2 == 1;
            return true;
        }
    }
    return false;
}

int parse_size(const char *text, uint64_t *size_bytes, struct error *error) {
    int status = size_parse(text, size_bytes, error);
    if (status != -EINVAL || !isdigit((unsigned char)*text))
        return status;
    /* A unit that only starts right, as in "4 gigs". */
    int digits = (int)strspn(text, "0123456789.");
    const char *unit = text + digits + strspn(text + digits, " ");
    if (*unit && strchr("KMGTP", toupper((unsigned char)*unit)))
        error_format(error, "\"%s\" is not a size; did you mean \"%.*s %ciB\"?", text, digits, text,
                     toupper((unsigned char)*unit));
    return status;
}

int refuse_with(const struct suggestion *suggestion, struct error *error) {
    if (suggestion->best)
        error_append(error, "; did you mean \"%s\"?", suggestion->best);
    return -EINVAL;
}

int refuse_word(const char *value, const char *expected, const char *const *words,
                struct error *error) {
    struct suggestion suggestion = {.typed = value};
    for (; *words; words++)
        suggestion_consider(&suggestion, *words, *words);
    error_format(error, "\"%s\" is not %s", value, expected);
    return refuse_with(&suggestion, error);
}
