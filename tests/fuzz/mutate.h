/* Changes a stored file field by field and record by record, and makes its checksums right again.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mutant {
    char *data;
    size_t size;
    size_t capacity;
    uint64_t seed;
    /* Optional: libFuzzer's, which knows what the code has compared. */
    size_t (*mutate_bytes)(uint8_t *data, size_t size, size_t capacity);
};

void mutate(struct mutant *mutant);
