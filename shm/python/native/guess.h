/* Remembers what small tensors looked like, so that a get can allocate its result beforehand and
 * take one round trip in place of four. The daemon checks the guess, so a wrong one does no harm.
 */
#pragma once

#include "shm/python/native/api.h"

/* NULL if there is none. Good until the GIL is released. */
const struct tarena_tensor_info *guess_find(size_t key);

void guess_learn(size_t key, const struct tarena_tensor_info *info);
