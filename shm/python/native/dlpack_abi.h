/* What a consumer needs of the DLPack 1.x binary interface. The layouts are fixed by its
 * specification. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DLPACK_MAJOR 1
#define DLPACK_READ_ONLY 0x1U
#define DLPACK_IS_COPIED 0x2U

/* The devices whose memory is the host's. */
enum dlpack_device {
    DLPACK_CPU = 1,
    DLPACK_CUDA_HOST = 3,
    DLPACK_ROCM_HOST = 11,
};

enum dlpack_code {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_COMPLEX = 5,
    DLPACK_BOOL = 6,
    DLPACK_FLOAT8_E4M3FN = 10,
    DLPACK_FLOAT8_E4M3FNUZ = 11,
    DLPACK_FLOAT8_E5M2 = 12,
    DLPACK_FLOAT8_E5M2FNUZ = 13,
    DLPACK_FLOAT8_E8M0FNU = 14,
};

/* A capsule named "dltensor" points to a struct that starts with this. */
struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t ndim;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL means row-major */
    uint64_t byte_offset;
};

/* What a capsule named "dltensor_versioned" points to. */
struct dlpack_versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    struct dlpack_tensor tensor;
};

/* The start of the table in a type's __dlpack_c_exchange_api__ capsule. */
struct dlpack_exchange {
    uint32_t major;
    uint32_t minor;
    const struct dlpack_exchange *older;
    void (*allocate)(void);
    void (*export_owned)(void);
    void (*import_owned)(void);
    /* May be NULL. The shape and strides are good only until the producer runs again. */
    int (*export_borrowed)(void *object, struct dlpack_tensor *tensor);
};

_Static_assert(sizeof(struct dlpack_tensor) == 48, "DLTensor");
_Static_assert(offsetof(struct dlpack_versioned, tensor) == 32, "DLManagedTensorVersioned");
_Static_assert(offsetof(struct dlpack_exchange, export_borrowed) == 40, "DLPackExchangeAPI");
