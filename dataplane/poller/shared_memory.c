#include "dataplane/poller/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int shared_memory_create(const char *name, size_t size_bytes, enum sharing sharing, void **memory,
                         struct error *error) {
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *mapping = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)size_bytes) == 0)
        mapping = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    if (sharing == CLIENT_READS)
        seals |= F_SEAL_FUTURE_WRITE;
    if (mapping != MAP_FAILED && fcntl(fd, F_ADD_SEALS, seals) == 0) {
        *memory = mapping;
        return fd;
    }
    int status = error_from_errno(error, "tarenad cannot create %s", name);
    if (mapping != MAP_FAILED)
        munmap(mapping, size_bytes);
    if (fd >= 0)
        close(fd);
    return status;
}
