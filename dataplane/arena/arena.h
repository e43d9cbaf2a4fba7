/* The arena's bytes, handed out as reference-counted extents. */
#pragma once

#include "dataplane/arena/allocator.h"

/* A reference keeps an extent's contents; a pin also keeps them where they are. */
struct extent {
    uint64_t offset_bytes; /* the block's, repeated so that a get reads one record less */
    uint32_t references;   /* pins included */
    uint32_t pins;
    uint64_t size_bytes;
    uint64_t mark; /* for counting each extent once in a report */
    struct block *block;
};

struct arena {
    char *base;
    uint64_t size_bytes;
    uint64_t pinned_bytes;
    uint64_t extents;
    uint64_t last_mark;
    struct allocator allocator;
};

/* False when out of memory. */
bool arena_init(struct arena *arena, char *base, uint64_t size_bytes);
void arena_destroy(struct arena *arena);

/* The new extent has one reference. Fails as allocator_take() does. */
int extent_create(struct arena *arena, uint64_t size_bytes, struct extent **out);

void extent_destroy(struct arena *arena, struct extent *extent);

static inline void extent_retain(struct extent *extent) {
    extent->references++;
}

static inline void extent_release(struct arena *arena, struct extent *extent) {
    if (--extent->references == 0)
        extent_destroy(arena, extent);
}

static inline void extent_pin(struct arena *arena, struct extent *extent) {
    extent_retain(extent);
    if (extent->pins++ == 0)
        arena->pinned_bytes += extent->size_bytes;
}

static inline void extent_unpin(struct arena *arena, struct extent *extent) {
    if (--extent->pins == 0)
        arena->pinned_bytes -= extent->size_bytes;
    extent_release(arena, extent);
}
