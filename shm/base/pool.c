#include "shm/base/pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "shm/base/macros.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define FIRST_CHUNK_BYTES 256

void *region_alloc(size_t size_bytes) {
    if (size_bytes < HUGE_PAGE_BYTES)
        return calloc(1, size_bytes);
    size_bytes = align_up(size_bytes, HUGE_PAGE_BYTES);
    char *mapping = mmap(NULL, size_bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE_BYTES;
    if (lead > 0)
        munmap(mapping, lead);
    munmap(mapping + lead + size_bytes, HUGE_PAGE_BYTES - lead);
    madvise(mapping + lead, size_bytes, MADV_HUGEPAGE);
    return mapping + lead;
}

void region_free(void *region, size_t size_bytes) {
    if (size_bytes < HUGE_PAGE_BYTES)
        free(region);
    else
        munmap(region, align_up(size_bytes, HUGE_PAGE_BYTES));
}

struct pool_chunk {
    struct pool_chunk *older;
    size_t size_bytes;
};

void *pool_alloc(struct pool *pool, size_t size_bytes) {
    size_bytes = align_up(size_bytes, 8);
    if (!pool->newest || pool->newest->size_bytes - pool->used_bytes < size_bytes) {
        size_t chunk_bytes =
            pool->newest ? MIN(pool->newest->size_bytes * 2, HUGE_PAGE_BYTES) : FIRST_CHUNK_BYTES;
        chunk_bytes = MAX(chunk_bytes, size_bytes + sizeof(struct pool_chunk));
        struct pool_chunk *chunk = region_alloc(chunk_bytes);
        if (!chunk)
            return NULL;
        *chunk = (struct pool_chunk){pool->newest, chunk_bytes};
        *pool = (struct pool){chunk, sizeof *chunk};
    }
    pool->used_bytes += size_bytes;
    return (char *)pool->newest + pool->used_bytes - size_bytes;
}

void pool_free(struct pool *pool) {
    while (pool->newest) {
        struct pool_chunk *chunk = pool->newest;
        pool->newest = chunk->older;
        region_free(chunk, chunk->size_bytes);
    }
    pool->used_bytes = 0;
}
