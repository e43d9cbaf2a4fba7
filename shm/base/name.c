#include "shm/base/name.h"

#include <errno.h>

#include <tarena/tarena.h>

/* The length of the character at `at`, or 0 if it is invalid or NUL. The C library's decoder is no
 * use here: it follows the locale. */
static size_t character_bytes(const char *at, size_t left) {
    unsigned lead = (unsigned char)at[0];
    if (lead < 0x80)
        return lead != 0;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || length > left)
        return 0;
    uint32_t point = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        unsigned next = (unsigned char)at[i];
        if ((next & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (next & 0x3f);
    }
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < lowest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

/* How many bytes from the start, in whole words, are ASCII without NUL. */
static size_t plain_words_bytes(struct text text) {
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t at = 0;
    for (uint64_t word; text.size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if ((word | (word - ones)) & ones * 0x80)
            break;
    }
    return at;
}

int name_check(struct text name, const char *what, struct error *error) {
    if (name.size == 0)
        return error_set(error, EINVAL, "the %s is empty", what);
    if (name.size > TARENA_MAX_NAME_BYTES)
        return error_set(error, E2BIG, "the %s \"%.40s...\" has %zu bytes; the limit is %d", what,
                         name.data, name.size, TARENA_MAX_NAME_BYTES);
    for (size_t at = plain_words_bytes(name); at < name.size;) {
        size_t length = character_bytes(name.data + at, name.size - at);
        if (length == 0)
            return error_set(error, EINVAL, "the %s is not UTF-8 text: byte %zu is 0x%02x", what,
                             at, (unsigned char)name.data[at]);
        at += length;
    }
    return 0;
}

void utf8_repair(char *string) {
    size_t size = strlen(string);
    for (size_t at = 0; at < size;) {
        size_t length = character_bytes(string + at, size - at);
        if (length == 0)
            string[at] = '?';
        at += MAX(length, 1);
    }
}
