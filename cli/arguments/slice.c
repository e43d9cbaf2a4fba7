#include "cli/arguments/slice.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "shm/base/macros.h"

/* Steps over `token` and the blanks around it, if it is next. */
static bool take(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    *at += strspn(*at, " \t\r\n");
    return true;
}

static int unexpected(const char *at, struct error *error) {
    if (*at)
        error_format(error, "cannot read \"%s\"", at);
    else
        error_format(error, "it ends too early");
    error_append(error, "; write it like '2:6, ::2' or '..., -1'");
    return -EINVAL;
}

/* Leaves `value` as it is if no number is next. */
static int read_number(const char **at, int64_t *value, struct error *error) {
    take(at, "");
    if (!isdigit((unsigned char)(*at)[**at == '-' || **at == '+']))
        return 0;
    char *end;
    errno = 0;
    long long number = strtoll(*at, &end, 10);
    /* The lowest numbers stand for an open bound, an index and an ellipsis. */
    if (errno == ERANGE || number <= TARENA_SLICE_ELLIPSIS)
        return error_set(error, ERANGE, "%.*s is too large", (int)(end - *at), *at);
    *value = number;
    *at = end;
    return 0;
}

static int read_slice(const char **at, struct tarena_slice *slice, struct error *error) {
    *slice = (struct tarena_slice){.start = TARENA_OPEN, .stop = TARENA_OPEN, .step = 1};
    if (take(at, "...")) {
        slice->step = TARENA_SLICE_ELLIPSIS;
        return 0;
    }
    int result = read_number(at, &slice->start, error);
    if (result < 0)
        return result;
    if (!take(at, ":")) {
        slice->step = TARENA_SLICE_INDEX;
        return slice->start == TARENA_OPEN ? unexpected(*at, error) : 0;
    }
    result = read_number(at, &slice->stop, error);
    if (result == 0 && take(at, ":"))
        result = read_number(at, &slice->step, error);
    if (result == 0 && slice->step == 0)
        return error_set(error, EINVAL, "a step cannot be 0");
    return result;
}

static int read_list(const char *at, struct slice_list *list, struct error *error) {
    bool bracketed = take(&at, "[");
    uint32_t ellipses = 0;
    list->count = 0;
    do {
        struct tarena_slice slice;
        int result = read_slice(&at, &slice, error);
        if (result < 0)
            return result;
        ellipses += slice.step == TARENA_SLICE_ELLIPSIS;
        if (ellipses > 1)
            return error_set(error, EINVAL, "\"...\" may appear only once");
        if (list->count >= TARENA_MAX_DIMS + ellipses)
            return error_set(error, E2BIG, "a tensor has at most %d dimensions", TARENA_MAX_DIMS);
        list->slices[list->count++] = slice;
    } while (take(&at, ",") && *at && *at != ']');
    return (bracketed && !take(&at, "]")) || *at ? unexpected(at, error) : 0;
}

int slice_list_parse(const char *text, struct slice_list *list, struct error *error) {
    int result = read_list(text, list, error);
    if (result < 0)
        error_prefix(error, "\"%s\" is not a slice: ", text);
    return result;
}
