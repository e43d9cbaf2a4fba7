/* A link's mappings of the arena. */
#pragma once

#include "shm/client/link.h"

/* Shared memory that a forked child does not get. NULL, with the last error set, on failure. */
void *map_for_this_process(int fd, size_t size_bytes, int protection);

/* These three run under links_lock(). */
int mappings_open(struct link *link, int status_fd, int readable_fd, uint64_t page_bytes);
void mappings_close(struct link *link);
void mappings_disown_in_child(struct link *link);

static inline bool mapping_holds(const struct link *link, const char *base, const void *address) {
    return base && (uintptr_t)address - (uintptr_t)base < link->arena_bytes;
}

/* With small pages, maps the range of `base` that is about to be copied, in a few large steps
 * rather than by a fault for each page. */
void link_prefault(struct link *link, char *base, uint64_t offset_bytes, uint64_t size_bytes);

int revocable_map_open(struct link *link, struct revocable_map **out);

/* Makes it read-only. */
void revocable_map_revoke(struct link *link, struct revocable_map *map);
void revocable_map_release(struct link *link, struct revocable_map *map);

bool revoked_maps_hold(struct link *link, const void *address);

static inline bool mapping_is_read_only(struct link *link, const void *address) {
    return mapping_holds(link, link->readable, address) ||
           (atomic_load_explicit(&link->revoked_maps, memory_order_relaxed) > 0 &&
            revoked_maps_hold(link, address));
}
