/* Runs strided copies, with casts fused in, on the best instruction set that the CPU has.
 *
 * Casts round to nearest even, keep denormals and overflow to infinity, whatever the caller's
 * floating-point modes, and raise no floating-point exception. Every instruction set gives the bits
 * of PyTorch's vectorised CPU copy_ of a contiguous tensor, so a NaN becomes:
 *
 *   float32  to bfloat16   0xffff
 *   float16  to bfloat16   0x7fc0
 *   bfloat16 to float32    the same bits, followed by zeros
 *   otherwise              a quiet NaN with the same sign and leading payload bits
 *
 * PyTorch's scalar paths (strided tensors, the last few elements) differ in NaN payloads alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shm/layout/strided_copy.h"

struct copy_block;
typedef void copy_kernel(const struct copy_block *block);

struct copy_dim {
    int64_t count;
    int64_t to_stride; /* in bytes, and never negative */
    int64_t from_stride;
};

/* A copy with its dimensions ordered and coalesced and its kernel chosen. It holds no pointer to
 * itself, so it can be moved, and several threads may run parts of it at once. */
struct copy_plan {
    uint64_t elements;
    /* Best cut into ranges that are multiples of this many elements; never above 16384. */
    uint64_t grain;

    /* The rest belongs to the kernels. */
    char *to;
    const char *from;
    copy_kernel *kernel;
    uint8_t shape; /* enum copy_shape */
    uint8_t ndim;  /* at least 2 */
    uint8_t to_size;
    uint8_t from_size;
    bool casts;
    bool uses_float16;
    bool streams;
    bool far_rows;          /* prefetching goes no nearer than L2 */
    bool interleaves;       /* see INTERLEAVED_PAGES */
    uint8_t rows_ahead;     /* how far prefetching leads the copy, if a row is short, */
    uint16_t columns_ahead; /* and otherwise */
    uint16_t tile_rows;
    uint16_t tile_columns;
    struct copy_dim dims[TARENA_MAX_DIMS]; /* innermost first: a row's columns, rows, planes... */
};

/* `request_bytes` is the output of the whole request that this copy is part of. It decides
 * whether stores go past the cache. */
void copy_prepare(struct copy_plan *plan, const struct strided_copy *copy, uint64_t request_bytes);

/* Copies elements [first, first + count) in an order of the plan's own. Any cut is correct. A
 * release store after this call publishes the bytes, streamed or not. */
void copy_run(const struct copy_plan *plan, uint64_t first, uint64_t count);

/* The elements in a chunk of about that many bytes, for threads that share a plan. */
static inline uint64_t copy_chunk_elements(const struct copy_plan *plan, uint64_t chunk_bytes,
                                           uint64_t element_bytes) {
    return (chunk_bytes / element_bytes / plan->grain ?: 1) * plan->grain;
}

/* Gives the plan another destination with the same strides, which are all positive. The plan was
 * prepared for a request of 0 bytes, so that it does not rely on an alignment. */
static inline void copy_redirect(struct copy_plan *plan, char *destination) {
    plan->to = destination;
}

/* "avx512", "avx2" or "portable". $TARENA_KERNELS, read once, can name a lower one. */
const char *copy_kernels_name(void);
