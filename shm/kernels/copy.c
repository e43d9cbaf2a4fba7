#include "shm/kernels/copy.h"

#include <string.h>

#include "shm/base/macros.h"
#include "shm/kernels/scalar_cast.h"
#include "shm/layout/dtype.h"

void copy_prepare(struct copy_plan *plan, const struct strided_copy *copy, uint64_t request_bytes) {
    (void)request_bytes;
    plan->copy = *copy;
    plan->grain = 64;
    plan->elements = 1;
    for (int i = 0; i < copy->ndim; i++)
        plan->elements *= (uint64_t)copy->dims[i].count;
}

static void cast(char *to, int32_t to_dtype, const char *from, int32_t from_dtype) {
    uint32_t wide = 0;
    memcpy(&wide, from, (size_t)dtype_size(from_dtype));
    if (from_dtype == TARENA_FLOAT16)
        wide = float16_to_float32((uint16_t)wide);
    else if (from_dtype == TARENA_BFLOAT16)
        wide = bfloat16_to_float32((uint16_t)wide);
    if (to_dtype == TARENA_FLOAT16)
        wide = float32_to_float16(wide);
    else if (to_dtype == TARENA_BFLOAT16)
        wide = float32_to_bfloat16(wide, from_dtype == TARENA_FLOAT32 ? BFLOAT16_NAN_FROM_FLOAT32
                                                                      : BFLOAT16_NAN_FROM_FLOAT16);
    memcpy(to, &wide, (size_t)dtype_size(to_dtype));
}

void copy_run(const struct copy_plan *plan, uint64_t first, uint64_t count) {
    const struct strided_copy *copy = &plan->copy;
    for (uint64_t element = first; element < first + count; element++) {
        char *to = copy->destination;
        const char *from = copy->source;
        int64_t rest = (int64_t)element;
        for (int i = copy->ndim - 1; i >= 0; i--) {
            to += rest % copy->dims[i].count * copy->dims[i].destination_stride;
            from += rest % copy->dims[i].count * copy->dims[i].source_stride;
            rest /= copy->dims[i].count;
        }
        if (copy->source_dtype == copy->destination_dtype)
            memcpy(to, from, (size_t)dtype_size(copy->source_dtype));
        else
            cast(to, copy->destination_dtype, from, copy->source_dtype);
    }
}

const char *copy_kernels_name(void) {
    return "portable";
}
