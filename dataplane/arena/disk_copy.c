#include "dataplane/arena/disk_copy.h"

#include <isa-l/crc.h>
#include <stdlib.h>

#include "shm/kernels/block.h"

/* About as many lines as a core can have on their way at once. */
#define FETCH_BYTES KIB

uint32_t checksum_of(const void *data, size_t size_bytes) {
    uint32_t state = UINT32_MAX;
    for (size_t done = 0; done < size_bytes; done += GIB)
        state = crc32_iscsi((unsigned char *)data + done, (int)MIN(size_bytes - done, GIB), state);
    return ~state;
}

uint32_t checksum_while_fetching(const void *data, size_t size_bytes, const char *coming) {
    uint32_t state = UINT32_MAX;
    for (size_t done = 0; done < size_bytes; done += FETCH_BYTES) {
        size_t part_bytes = MIN(size_bytes - done, FETCH_BYTES);
        for (size_t at = done; at < done + part_bytes; at += CACHE_LINE_BYTES)
            prefetch_far(coming, (int64_t)at);
        state = crc32_iscsi((unsigned char *)data + done, (int)part_bytes, state);
    }
    return ~state;
}

struct disk_copy *disk_copy_create(uint64_t size_bytes) {
    struct disk_copy *copy = malloc(sizeof *copy + checked_blocks(size_bytes) * sizeof(uint32_t));
    if (copy)
        *copy = (struct disk_copy){.runs = &copy->first_run};
    return copy;
}

void disk_copy_free(struct disk_copy *copy) {
    if (copy && copy->runs != &copy->first_run)
        free(copy->runs);
    free(copy);
}

/* The array doubles whenever the count is a power of two. */
static bool make_room_for_run(struct disk_copy *copy) {
    uint32_t count = copy->run_count;
    if (count == 0 || (count & (count - 1)) != 0)
        return true;
    struct disk_run *runs = realloc(count > 1 ? copy->runs : NULL, sizeof *runs * 2 * count);
    if (!runs)
        return false;
    if (count == 1)
        runs[0] = copy->first_run;
    copy->runs = runs;
    return true;
}

static bool continues_last_run(const struct disk_copy *copy, uint32_t file, uint64_t offset_bytes) {
    if (copy->run_count == 0)
        return false;
    const struct disk_run *last = &copy->runs[copy->run_count - 1];
    return last->file == file &&
           last->offset_bytes + (copy->placed_bytes - last->start_bytes) == offset_bytes;
}

bool disk_copy_extend(struct disk_copy *copy, uint32_t file, uint64_t offset_bytes,
                      uint64_t size_bytes) {
    if (!continues_last_run(copy, file, offset_bytes)) {
        if (!make_room_for_run(copy))
            return false;
        copy->runs[copy->run_count++] = (struct disk_run){copy->placed_bytes, offset_bytes, file};
    }
    copy->placed_bytes += size_bytes;
    return true;
}

const struct disk_run *disk_copy_find(const struct disk_copy *copy, uint64_t at_bytes) {
    uint32_t low = 0;
    for (uint32_t high = copy->run_count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(copy->runs[middle].start_bytes <= at_bytes ? &low : &high) = middle;
    }
    return &copy->runs[low];
}
