/* Memory for large catalogs: dense, on huge pages where it is large, and given back when freed. */
#pragma once

#include <stddef.h>

/* Zeroed memory. Free it with the same size. */
void *region_alloc(size_t size_bytes);
void region_free(void *region, size_t size_bytes);

/* Objects that are freed all together. All zeros is an empty pool. */
struct pool {
    struct pool_chunk *newest;
    size_t used_bytes; /* of the newest chunk */
};

/* Zeroed, and aligned to 8 bytes. NULL when out of memory. */
void *pool_alloc(struct pool *pool, size_t size_bytes);
void pool_free(struct pool *pool);
