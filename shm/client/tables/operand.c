#include "shm/client/tables/operand.h"

#include "shm/client/buffer.h"
#include "shm/client/transfer.h"
#include "shm/kernels/block.h"
#include "shm/kernels/copy.h"

/* Up to here, memcpy() is as fast as the kernels, and needs no plan. */
#define MEMCPY_BYTES (256 * KIB)
#define BLOCK_IDS 128
#define IDS_AHEAD_BYTES 4096

static bool is_packed(const struct operand *operand) {
    return operand->column_stride == 1 && operand->row_stride == operand->columns;
}

int operand_admit(struct operand *operand, const struct tarena_array *array, bool written) {
    int last = array->ndim - 1;
    int64_t rows = last == 0 ? 1 : array->shape[0];
    int64_t columns = array->shape[last];
    *operand = (struct operand){array->data, rows, columns, columns, 1, array->dtype, false};
    if (rows == 0 || columns == 0)
        return 0;
    if (unlikely(!array->data))
        return fail_null("the array's data");
    if (!array->strides)
        return 0;
    if (rows > 1)
        operand->row_stride = array->strides[0];
    if (columns > 1)
        operand->column_stride = array->strides[last];
    return is_packed(operand) ? 0 : transfer_check_strides(array, written);
}

static void span_of(const struct operand *operand, uintptr_t *low, uintptr_t *high) {
    int64_t size = dtype_size(operand->dtype);
    int64_t down = (operand->rows - 1) * operand->row_stride * size;
    int64_t across = (operand->columns - 1) * operand->column_stride * size;
    *low = (uintptr_t)operand->data + (uintptr_t)(MIN(down, 0) + MIN(across, 0));
    *high = (uintptr_t)operand->data + (uintptr_t)(MAX(down, 0) + MAX(across, 0) + size);
}

bool operands_meet(const struct operand *left, const struct operand *right) {
    if (!left->data || !right->data || left->rows == 0 || right->rows == 0)
        return false;
    uintptr_t left_low, left_high, right_low, right_high;
    span_of(left, &left_low, &left_high);
    span_of(right, &right_low, &right_high);
    return left_low < right_high && right_low < left_high;
}

bool operand_locate(const struct operand *operand, struct link *link, struct wire_operand *wire) {
    struct wire_place place;
    if (operand->column_stride != 1 || operand->row_stride < 0 ||
        ((uintptr_t)operand->data & (uintptr_t)(dtype_size(operand->dtype) - 1)) != 0 ||
        !buffer_locate(link, operand->data, &place))
        return false;
    wire->handle = place.handle;
    wire->offset_bytes = place.offset_bytes;
    return true;
}

static void copy_between(const struct operand *to, const struct operand *from) {
    int64_t size = dtype_size(to->dtype);
    struct strided_copy copy = {
        .destination = to->data,
        .source = from->data,
        .destination_dtype = to->dtype,
        .source_dtype = to->dtype,
        .ndim = 2,
        .dims = {{to->rows, to->row_stride * size, from->row_stride * size},
                 {to->columns, to->column_stride * size, from->column_stride * size}},
    };
    struct copy_plan plan;
    copy_prepare(&plan, &copy, operand_bytes(to));
    copy_run(&plan, 0, plan.elements);
}

static struct operand packed_like(const struct operand *operand, char *data) {
    return (struct operand){data,           operand->rows, operand->columns, operand->columns, 1,
                            operand->dtype, false};
}

void operand_pack(const struct operand *operand, char *packed) {
    if (is_packed(operand) && operand_bytes(operand) <= MEMCPY_BYTES) {
        memcpy(packed, operand->data, operand_bytes(operand));
    } else {
        struct operand to = packed_like(operand, packed);
        copy_between(&to, operand);
    }
}

/* Gives the bits that any of them has. */
ALWAYS_INLINE uint64_t shorten(uint32_t *restrict to, const char *restrict from, int64_t count) {
    uint64_t all_bits = 0;
    for (int64_t at = 0; at < count; at++) {
        uint64_t value;
        memcpy(&value, from + at * sizeof value, sizeof value);
        all_bits |= value;
        to[at] = (uint32_t)value;
    }
    return all_bits;
}

bool operand_pack_short(const struct operand *operand, char *packed) {
    if (operand->dtype != TARENA_INT64 || !is_packed(operand))
        return false;
    const int64_t block_bytes = BLOCK_IDS * sizeof(int64_t);
    const char *from = operand->data;
    uint32_t *to = (uint32_t *)packed;
    uint64_t all_bits = 0;
    int64_t left = operand->columns;
    for (; left >= BLOCK_IDS; left -= BLOCK_IDS, to += BLOCK_IDS, from += block_bytes) {
        for (int64_t at = 0; at < block_bytes; at += CACHE_LINE_BYTES)
            prefetch_far(from, at + IDS_AHEAD_BYTES);
        all_bits |= shorten(to, from, BLOCK_IDS);
    }
    return (all_bits | shorten(to, from, left)) <= INT32_MAX;
}

void operand_unpack(const struct operand *operand, const char *packed) {
    if (is_packed(operand) && operand_bytes(operand) <= MEMCPY_BYTES) {
        memcpy(operand->data, packed, operand_bytes(operand));
    } else {
        struct operand from = packed_like(operand, (char *)packed);
        copy_between(operand, &from);
    }
}
