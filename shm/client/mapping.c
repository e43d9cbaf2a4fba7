#include "shm/client/mapping.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "shm/base/size.h"

#define SMALL_PAGE_LIMIT_BYTES (64 * KIB)
#define PREFAULT_STEP_BYTES (512 * KIB)

static void *map_shared(int fd, size_t size_bytes, int protection) {
    void *memory = mmap(NULL, size_bytes, protection, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        error_from_errno(last_error(), "cannot map %s of tarenad's memory",
                         size_format(size_bytes).text);
        return NULL;
    }
    /* Or a crash of any client would write the whole arena to its core file. */
    madvise(memory, size_bytes, MADV_DONTDUMP);
    madvise(memory, size_bytes, MADV_HUGEPAGE);
    return memory;
}

void *map_for_this_process(int fd, size_t size_bytes, int protection) {
    void *memory = map_shared(fd, size_bytes, protection);
    if (memory)
        madvise(memory, size_bytes, MADV_DONTFORK);
    return memory;
}

int mappings_open(struct link *link, int status_fd, int readable_fd, uint64_t page_bytes) {
    link->status = map_for_this_process(status_fd, sizeof *link->status, PROT_READ);
    link->readable = map_shared(readable_fd, link->arena_bytes, PROT_READ);
    if (link->writable_fd >= 0)
        link->writable =
            map_for_this_process(link->writable_fd, link->arena_bytes, PROT_READ | PROT_WRITE);
    if (!link->status || !link->readable || (link->writable_fd >= 0 && !link->writable))
        return -ENOMEM;
    if (page_bytes <= SMALL_PAGE_LIMIT_BYTES)
        link->prefaulted = calloc(link->arena_bytes / PREFAULT_STEP_BYTES + 1, 1);
    return 0;
}

void mappings_close(struct link *link) {
    if (link->status)
        munmap((void *)link->status, sizeof *link->status);
    if (link->readable)
        munmap(link->readable, link->arena_bytes);
    if (link->writable)
        munmap(link->writable, link->arena_bytes);
    free(link->prefaulted);
}

/* The child may still have pointers into a mapping that it did not get. They have to fault, and
 * not reach whatever is mapped there next. */
static void fence_off(char **base, size_t size_bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    if (*base && mmap(*base, size_bytes, PROT_NONE, flags, -1, 0) != *base)
        *base = NULL;
}

void mappings_disown_in_child(struct link *link) {
    link->status = NULL;
    fence_off(&link->writable, link->arena_bytes);
    struct revocable_map *map;
    LIST_FOREACH (map, &link->maps, link)
        if (!map->revoked)
            fence_off(&map->base, link->arena_bytes);
}

void link_prefault(struct link *link, char *base, uint64_t offset_bytes, uint64_t size_bytes) {
    if (!link->prefaulted)
        return;
    uint8_t mark = base == link->readable ? 1 : base == link->writable ? 2 : 0;
    uint64_t last = (offset_bytes + size_bytes - 1) / PREFAULT_STEP_BYTES;
    for (uint64_t step = offset_bytes / PREFAULT_STEP_BYTES; step <= last; step++) {
        if (atomic_load_explicit(&link->prefaulted[step], memory_order_relaxed) & mark)
            continue;
        atomic_fetch_or_explicit(&link->prefaulted[step], mark, memory_order_relaxed);
        uint64_t start = step * PREFAULT_STEP_BYTES;
        /* Read faults map many pages at once, and on tmpfs they map them writable too. */
        madvise(base + start, MIN(PREFAULT_STEP_BYTES, link->arena_bytes - start),
                MADV_POPULATE_READ);
    }
}

int revocable_map_open(struct link *link, struct revocable_map **out) {
    struct revocable_map *map = malloc(sizeof *map);
    if (!map)
        return fail_out_of_memory();
    links_lock();
    char *base = map_for_this_process(link->writable_fd, link->arena_bytes, PROT_READ | PROT_WRITE);
    if (base) {
        *map = (struct revocable_map){.base = base, .references = 1};
        LIST_INSERT_HEAD(&link->maps, map, link);
        *out = map;
    }
    links_unlock();
    if (!base)
        free(map);
    return base ? 0 : -ENOMEM;
}

void revocable_map_revoke(struct link *link, struct revocable_map *map) {
    if (link->inherited)
        return;
    links_lock();
    map->revoked = true;
    link->revoked_maps++;
    mprotect(map->base, link->arena_bytes, PROT_READ);
    madvise(map->base, link->arena_bytes, MADV_DOFORK);
    links_unlock();
}

void revocable_map_release(struct link *link, struct revocable_map *map) {
    if (!map || atomic_fetch_sub(&map->references, 1) > 1)
        return;
    links_lock();
    LIST_REMOVE(map, link);
    link->revoked_maps -= map->revoked;
    if (map->base)
        munmap(map->base, link->arena_bytes);
    links_unlock();
    free(map);
}

bool revoked_maps_hold(struct link *link, const void *address) {
    bool held = false;
    const struct revocable_map *map;
    links_lock();
    LIST_FOREACH (map, &link->maps, link)
        held |= map->revoked && mapping_holds(link, map->base, address);
    links_unlock();
    return held;
}
