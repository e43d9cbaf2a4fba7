#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <tarena/tarena.h>

#define DTYPE_LAST TARENA_FLOAT8_E8M0FNU

struct dtype_info {
    const char *name;
    uint8_t size_bytes;
};

extern const struct dtype_info dtype_table[DTYPE_LAST + 1];

static inline bool dtype_known(int32_t dtype) {
    return dtype >= 1 && dtype <= DTYPE_LAST;
}

/* These take known dtypes only. */
static inline int64_t dtype_size(int32_t dtype) {
    return dtype_table[dtype].size_bytes;
}

static inline const char *dtype_name(int32_t dtype) {
    return dtype_table[dtype].name;
}

/* Whether the kernels convert it to and from the other dtypes of which this is true. */
static inline bool dtype_castable(int32_t dtype) {
    return dtype == TARENA_FLOAT32 || dtype == TARENA_BFLOAT16 || dtype == TARENA_FLOAT16;
}
