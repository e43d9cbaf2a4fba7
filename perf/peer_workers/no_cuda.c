/* Stands in for libcuda.so.1 on a host without NVIDIA's driver. Monarch links these four calls,
 * and makes them only for GPU memory. */
#define CUDA_ERROR_NO_DEVICE 100
#define NO_DEVICE(name)              \
    int name(void);                  \
    int name(void) {                 \
        return CUDA_ERROR_NO_DEVICE; \
    }

NO_DEVICE(cuDeviceGet)
NO_DEVICE(cuDeviceGetAttribute)
NO_DEVICE(cuMemGetHandleForAddressRange)
NO_DEVICE(cuPointerGetAttribute)
