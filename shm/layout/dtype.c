#include "shm/layout/dtype.h"

const struct dtype_info dtype_table[DTYPE_LAST + 1] = {
    [TARENA_BOOL] = {"bool", 1},
    [TARENA_INT8] = {"int8", 1},
    [TARENA_INT16] = {"int16", 2},
    [TARENA_INT32] = {"int32", 4},
    [TARENA_INT64] = {"int64", 8},
    [TARENA_UINT8] = {"uint8", 1},
    [TARENA_UINT16] = {"uint16", 2},
    [TARENA_UINT32] = {"uint32", 4},
    [TARENA_UINT64] = {"uint64", 8},
    [TARENA_FLOAT16] = {"float16", 2},
    [TARENA_BFLOAT16] = {"bfloat16", 2},
    [TARENA_FLOAT32] = {"float32", 4},
    [TARENA_FLOAT64] = {"float64", 8},
    [TARENA_COMPLEX64] = {"complex64", 8},
    [TARENA_COMPLEX128] = {"complex128", 16},
    [TARENA_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [TARENA_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [TARENA_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [TARENA_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [TARENA_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 1},
};
