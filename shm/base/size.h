/* Byte counts as people read and write them. */
#pragma once

#include <stdint.h>

#include "shm/base/error.h"

struct size_text {
    char text[24];
};

/* "96 B", "512 MiB", "3.4 GiB". Use as size_format(n).text, within one expression. */
struct size_text size_format(uint64_t size_bytes);

/* Reads "4096", "1_000", "1e6", "4G", "1.5 GiB" or "2 TB", in any letter case. A bare letter and
 * the "iB" units are powers of 1024; "KB", "MB" and so on are powers of 1000. */
int size_parse(const char *text, uint64_t *size_bytes, struct error *error);
