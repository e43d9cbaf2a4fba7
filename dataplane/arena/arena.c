#include "dataplane/arena/arena.h"

#include <errno.h>
#include <stdlib.h>

bool arena_init(struct arena *arena, char *base, uint64_t size_bytes) {
    *arena = (struct arena){.size_bytes = size_bytes};
    arena->base = base;
    return allocator_init(&arena->allocator, size_bytes);
}

void arena_destroy(struct arena *arena) {
    allocator_destroy(&arena->allocator);
}

int extent_create(struct arena *arena, uint64_t size_bytes, struct extent **out) {
    struct extent *extent = malloc(sizeof *extent);
    struct block *block = NULL;
    int status = extent ? allocator_take(&arena->allocator, size_bytes, &block) : -ENOMEM;
    if (status < 0) {
        free(extent);
        return status;
    }
    *extent = (struct extent){.offset_bytes = block->offset_bytes,
                              .references = 1,
                              .size_bytes = block->size_bytes,
                              .block = block};
    arena->extents++;
    *out = extent;
    return 0;
}

void extent_destroy(struct arena *arena, struct extent *extent) {
    allocator_give(&arena->allocator, extent->block);
    arena->extents--;
    free(extent);
}
