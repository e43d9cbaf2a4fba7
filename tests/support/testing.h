/* cmocka with what it needs before it, a few more assertions, and seeded random numbers. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "shm/base/macros.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Unlike cmocka's assertions, this tells the analyser that a failure does not return. */
#define require_that(condition, format, ...) \
    ((condition) ? (void)0 : (print_error("ERROR: " format "\n", __VA_ARGS__), fail(), abort()))

#define require(condition) require_that(condition, "%s", #condition)

#define assert_contains(string, part) \
    require_that(strstr(string, part), "\"%s\" lacks \"%s\"", string, part)

/* SplitMix64, so that any seed will do. */
static inline uint64_t random_next(uint64_t *seed) {
    uint64_t bits = *seed += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Both ends are included. */
static inline int64_t random_in(uint64_t *seed, int64_t low, int64_t high) {
    return low + (int64_t)(random_next(seed) % (uint64_t)(high - low + 1));
}

static inline bool one_in(uint64_t *seed, uint64_t times) {
    return random_next(seed) % times == 0;
}

static inline void random_fill(uint64_t seed, void *data, size_t size_bytes) {
    for (size_t at = 0; at < size_bytes; at += sizeof seed) {
        uint64_t bits = random_next(&seed);
        if (size_bytes - at >= sizeof bits)
            memcpy((char *)data + at, &bits, sizeof bits);
        else
            memcpy((char *)data + at, &bits, size_bytes - at);
    }
}

/* Whether random_fill() gave these bytes. */
static inline bool random_matches(uint64_t seed, const void *data, size_t size_bytes) {
    for (size_t at = 0; at < size_bytes; at += sizeof seed) {
        uint64_t bits = random_next(&seed);
        if (memcmp((const char *)data + at, &bits, MIN(size_bytes - at, sizeof bits)) != 0)
            return false;
    }
    return true;
}

static inline void *zeroed(size_t size_bytes) {
    void *data = calloc(1, size_bytes + !size_bytes);
    require(data);
    return data;
}
