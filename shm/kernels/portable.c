/* Plain C, in loops of fixed length that the compiler turns into NEON or SSE2. */
#define TARGET

#include "shm/kernels/runs.h"
#include "shm/kernels/scalar_cast.h"

ALWAYS_INLINE uint32_t load_as_float32(enum conversion conversion, const char *from) {
    if (narrows(conversion)) {
        uint32_t value;
        memcpy(&value, from, sizeof value);
        return value;
    }
    uint16_t value;
    memcpy(&value, from, sizeof value);
    if (conversion == BFLOAT16_TO_FLOAT32 || conversion == BFLOAT16_TO_FLOAT16)
        return bfloat16_to_float32(value);
    return float16_to_float32(value);
}

ALWAYS_INLINE uint16_t narrow(enum conversion conversion, uint32_t value) {
    if (conversion == FLOAT32_TO_BFLOAT16)
        return float32_to_bfloat16(value, BFLOAT16_NAN_FROM_FLOAT32);
    if (conversion == FLOAT16_TO_BFLOAT16)
        return float32_to_bfloat16(value, BFLOAT16_NAN_FROM_FLOAT16);
    return float32_to_float16(value);
}

ALWAYS_INLINE void cast_values(enum conversion conversion, char *restrict to,
                               const char *restrict from, int64_t bytes) {
    for (int64_t i = 0; i < bytes / output_size(conversion); i++) {
        uint32_t wide = load_as_float32(conversion, from + i * (narrows(conversion) ? 4 : 2));
        if (widens(conversion)) {
            memcpy(to + i * 4, &wide, sizeof wide);
        } else {
            uint16_t half = narrow(conversion, wide);
            memcpy(to + i * 2, &half, sizeof half);
        }
    }
}

ALWAYS_INLINE void convert_line(enum conversion conversion, char *to, const char *from,
                                bool stream) {
    (void)stream;
    if (conversion == MOVE_BYTES)
        memcpy(to, from, LINE);
    else
        cast_values(conversion, to, from, LINE);
}

ALWAYS_INLINE void convert_part(enum conversion conversion, char *to, const char *from,
                                int64_t bytes) {
    if (conversion == MOVE_BYTES)
        move_short(to, from, bytes);
    else
        cast_values(conversion, to, from, bytes);
}

DEFINE_KERNELS(portable, false)

const struct copy_variant copy_portable = {.name = "portable", .cached = {KERNEL_TABLE(portable)}};
