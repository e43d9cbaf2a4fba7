#include "shm/base/size.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char unit_letters[] = "KMGTPE";

struct size_text size_format(uint64_t size_bytes) {
    struct size_text out;
    if (size_bytes < 1024) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", size_bytes);
        return out;
    }
    int unit = (63 - __builtin_clzll(size_bytes)) / 10;
    /* Integers only: the host program's locale must not change the decimal point. */
    unsigned __int128 half = UINT64_C(1) << (10 * unit - 1);
    unsigned tenths = (unsigned)(((unsigned __int128)size_bytes * 10 + half) >> (10 * unit));
    char letter = unit_letters[unit - 1];
    if (tenths % 10 == 0)
        snprintf(out.text, sizeof out.text, "%u %ciB", tenths / 10, letter);
    else
        snprintf(out.text, sizeof out.text, "%u.%u %ciB", tenths / 10, tenths % 10, letter);
    return out;
}

static const char *skip_spaces(const char *at) {
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* Reads digits that may be grouped with underscores, and returns how many there were. */
static int read_digits(const char **at, long double *value) {
    int digits = 0;
    for (; isdigit((unsigned char)**at) || (digits > 0 && **at == '_'); (*at)++) {
        if (**at != '_') {
            *value = *value * 10 + (**at - '0');
            digits++;
        }
    }
    return digits;
}

static bool read_unit(const char *at, long double *value) {
    const char *letter = *at ? strchr(unit_letters, toupper((unsigned char)*at)) : NULL;
    if (letter) {
        at++;
        int base = toupper((unsigned char)*at) == 'B' ? 1000 : 1024;
        if (toupper((unsigned char)*at) == 'I')
            at++;
        for (const char *step = unit_letters; step <= letter; step++)
            *value *= base;
    }
    if (toupper((unsigned char)*at) == 'B')
        at++;
    return *skip_spaces(at) == '\0';
}

int size_parse(const char *text, uint64_t *size_bytes, struct error *error) {
    const char *at = skip_spaces(text);
    long double value = 0;
    long double exponent = 0;
    int decimals = 0;
    int digits = read_digits(&at, &value);
    if (*at == '.') {
        at++;
        decimals = read_digits(&at, &value);
    }
    if ((*at == 'e' || *at == 'E') && isdigit((unsigned char)at[1 + (at[1] == '+')])) {
        at += 1 + (at[1] == '+');
        read_digits(&at, &exponent);
    }
    if (digits + decimals == 0 || !read_unit(skip_spaces(at), &value))
        return error_set(error, EINVAL, "\"%s\" is not a size; write it like 512MiB or 1.5G", text);
    for (int power = 0; power < exponent && power < 4096; power++)
        value *= 10;
    while (decimals-- > 0)
        value /= 10;
    if (!(value + 0.5L < 0x1p63L))
        return error_set(error, EOVERFLOW, "the size \"%s\" does not fit in 63 bits", text);
    *size_bytes = (uint64_t)(value + 0.5L);
    return 0;
}
