/* What a copy must produce, worked out the slow way and with none of the kernels' code. */
#pragma once

#include <stdint.h>

#include "shm/layout/strided_copy.h"

/* Casts one value, given as its bits, between two different floating-point dtypes. */
uint32_t oracle_cast(int32_t to_dtype, int32_t from_dtype, uint32_t bits);

void oracle_copy(const struct strided_copy *copy);
