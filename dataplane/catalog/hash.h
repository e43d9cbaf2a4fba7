#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/base/bytes.h"

/* Random, so that no client can choose names that collide. Set before the first table is used. */
extern uint64_t hash_seed;

static inline uint64_t hash_text(struct text text) {
    return XXH3_64bits_withSeed(text.data, text.size, hash_seed);
}
