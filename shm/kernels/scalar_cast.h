/* The casts of copy.h on one value, in integer arithmetic so that no floating-point mode counts. */
#pragma once

#include <stdint.h>

#define FLOAT32_MAGNITUDE 0x7fffffffU
#define FLOAT32_INFINITY 0x7f800000U
#define BFLOAT16_NAN_FROM_FLOAT32 0xffffU
#define BFLOAT16_NAN_FROM_FLOAT16 0x7fc0U

/* value / 2^bits to nearest, ties to even. */
static inline uint32_t shift_right_rounding(uint32_t value, uint32_t bits) {
    return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits;
}

static inline uint16_t float32_to_bfloat16(uint32_t value, uint16_t nan) {
    uint16_t rounded = (uint16_t)shift_right_rounding(value, 16);
    return (int32_t)(value & FLOAT32_MAGNITUDE) > (int32_t)FLOAT32_INFINITY ? nan : rounded;
}

static inline uint32_t bfloat16_to_float32(uint16_t value) {
    return (uint32_t)value << 16;
}

static inline uint16_t float32_to_float16(uint32_t value) {
    uint32_t magnitude = value & FLOAT32_MAGNITUDE;
    uint32_t exponent = magnitude >> 23; /* 127 more than the power of two; float16's is 15 more */
    uint32_t half = 0;
    if (magnitude > FLOAT32_INFINITY)
        half = 0x7e00 | ((magnitude >> 13) & 0x3ff);
    else if (exponent > 127 + 15)
        half = 0x7c00;
    else if (exponent >= 127 - 14)
        half = shift_right_rounding(magnitude - ((127 - 15) << 23), 13);
    else if (exponent >= 127 - 25)
        half = shift_right_rounding((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
    return (uint16_t)(((value >> 16) & 0x8000) | half);
}

static inline uint32_t float16_to_float32(uint16_t value) {
    uint32_t sign = (uint32_t)(value & 0x8000) << 16;
    uint32_t magnitude = value & 0x7fffU;
    if (magnitude >= 0x7c00)
        return sign | FLOAT32_INFINITY | (magnitude << 13) | (magnitude > 0x7c00 ? 0x400000 : 0);
    if (magnitude >= 0x400)
        return sign | ((magnitude << 13) + ((127 - 15) << 23));
    if (magnitude == 0)
        return sign;
    uint32_t shift = (uint32_t)__builtin_clz(magnitude) - 21; /* makes the denormal normal */
    return sign | ((magnitude << (13 + shift)) + ((127 - 15 - shift) << 23));
}
