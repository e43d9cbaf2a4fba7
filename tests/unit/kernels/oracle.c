#include "tests/unit/kernels/oracle.h"

#include <math.h>
#include <string.h>

#include "shm/layout/dtype.h"

struct format {
    int exponent_bits;
    int fraction_bits;
    int bias;
};

static struct format format_of(int32_t dtype) {
    if (dtype == TARENA_FLOAT16)
        return (struct format){5, 10, 15};
    return (struct format){8, dtype == TARENA_FLOAT32 ? 23 : 7, 127};
}

static uint32_t infinity_of(struct format format) {
    return ((1U << format.exponent_bits) - 1) << format.fraction_bits;
}

/* A double holds every value of the three formats exactly. */
static double decode(struct format format, uint32_t magnitude) {
    int exponent = (int)(magnitude >> format.fraction_bits);
    double fraction = ldexp(magnitude % (1U << format.fraction_bits), -format.fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - format.bias)
                    : ldexp(fraction, 1 - format.bias);
}

static uint32_t encode(struct format format, double value) {
    int lowest = 1 - format.bias;
    int exponent = value < ldexp(1, lowest) ? lowest : ilogb(value);
    if (exponent > format.bias)
        return infinity_of(format);
    double exact = ldexp(value, format.fraction_bits - exponent);
    uint32_t units = (uint32_t)floor(exact);
    if (exact - units > 0.5 || (exact - units == 0.5 && units % 2))
        units++;
    return ((uint32_t)(exponent - lowest) << format.fraction_bits) + units;
}

uint32_t oracle_cast(int32_t to_dtype, int32_t from_dtype, uint32_t bits) {
    struct format from = format_of(from_dtype);
    struct format to = format_of(to_dtype);
    uint32_t from_sign = 1U << (from.exponent_bits + from.fraction_bits);
    uint32_t sign = bits & from_sign ? 1U << (to.exponent_bits + to.fraction_bits) : 0;
    uint32_t magnitude = bits % from_sign;
    if (magnitude < infinity_of(from))
        return sign | encode(to, decode(from, magnitude));
    if (magnitude == infinity_of(from))
        return sign | infinity_of(to);
    if (to_dtype == TARENA_BFLOAT16)
        return from_dtype == TARENA_FLOAT32 ? 0xffff : 0x7fc0;
    uint32_t payload =
        (uint32_t)ldexp(magnitude - infinity_of(from), to.fraction_bits - from.fraction_bits);
    if (from_dtype == TARENA_FLOAT16 || to_dtype == TARENA_FLOAT16)
        payload |= 1U << (to.fraction_bits - 1);
    return sign | infinity_of(to) | payload;
}

void oracle_copy(const struct strided_copy *copy) {
    int64_t index[TARENA_MAX_DIMS] = {0};
    for (;;) {
        char *to = copy->destination;
        const char *from = copy->source;
        for (int i = 0; i < copy->ndim; i++) {
            to += index[i] * copy->dims[i].destination_stride;
            from += index[i] * copy->dims[i].source_stride;
        }
        if (copy->destination_dtype == copy->source_dtype) {
            memcpy(to, from, (size_t)dtype_size(copy->source_dtype));
        } else {
            uint32_t bits = 0;
            memcpy(&bits, from, (size_t)dtype_size(copy->source_dtype));
            bits = oracle_cast(copy->destination_dtype, copy->source_dtype, bits);
            memcpy(to, &bits, (size_t)dtype_size(copy->destination_dtype));
        }
        int dim = copy->ndim - 1;
        for (; dim >= 0 && ++index[dim] == copy->dims[dim].count; dim--)
            index[dim] = 0;
        if (dim < 0)
            return;
    }
}
