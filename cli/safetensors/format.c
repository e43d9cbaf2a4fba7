#include "cli/safetensors/format.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cli/support/path.h"
#include "shm/layout/dtype.h"

static const char *const names[DTYPE_LAST + 1] = {
    [TARENA_BOOL] = "BOOL",
    [TARENA_INT8] = "I8",
    [TARENA_INT16] = "I16",
    [TARENA_INT32] = "I32",
    [TARENA_INT64] = "I64",
    [TARENA_UINT8] = "U8",
    [TARENA_UINT16] = "U16",
    [TARENA_UINT32] = "U32",
    [TARENA_UINT64] = "U64",
    [TARENA_FLOAT16] = "F16",
    [TARENA_BFLOAT16] = "BF16",
    [TARENA_FLOAT32] = "F32",
    [TARENA_FLOAT64] = "F64",
    [TARENA_COMPLEX64] = "C64",
    [TARENA_FLOAT8_E4M3FN] = "F8_E4M3",
    [TARENA_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [TARENA_FLOAT8_E5M2] = "F8_E5M2",
    [TARENA_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [TARENA_FLOAT8_E8M0FNU] = "F8_E8M0",
};

int32_t safetensors_dtype_from_name(const char *name) {
    for (int32_t dtype = 1; dtype <= DTYPE_LAST; dtype++) {
        if (names[dtype] && strcmp(names[dtype], name) == 0)
            return dtype;
    }
    return 0;
}

const char *safetensors_dtype_name(int32_t dtype) {
    return dtype_known(dtype) ? names[dtype] : NULL;
}

/* Reads backwards from `end`: a number, and `lead` before it. */
static bool take_last_number(const char *name, size_t *end, const char *lead, unsigned *number) {
    size_t start = *end;
    while (start > 0 && isdigit((unsigned char)name[start - 1]))
        start--;
    size_t lead_bytes = strlen(lead);
    if (start == *end || *end - start > 9 || start < lead_bytes ||
        memcmp(name + start - lead_bytes, lead, lead_bytes) != 0)
        return false;
    *number = (unsigned)strtoul(name + start, NULL, 10);
    *end = start - lead_bytes;
    return true;
}

unsigned safetensors_part_count(const char *name, int *stem_bytes, unsigned *number) {
    if (!path_has_suffix(name, FILE_SUFFIX))
        return 0;
    size_t end = strlen(name) - strlen(FILE_SUFFIX);
    unsigned count;
    if (!take_last_number(name, &end, "-of-", &count) || !take_last_number(name, &end, "-", number))
        return 0;
    *stem_bytes = (int)end;
    return count;
}
