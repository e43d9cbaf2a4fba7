#include "dataplane/poller/heap.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/base/macros.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define LARGEST_HEAP_BLOCK_BYTES (4 * MIB)
#define USUAL_PAD_BYTES (128 * KIB)

static bool padded;

void heap_expect(size_t size_bytes) {
    padded = size_bytes >= 2 * HUGE_PAGE_BYTES;
    if (!padded)
        return;
    /* Any mallopt() stops glibc from raising these two by itself. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_HEAP_BLOCK_BYTES);
    mallopt(M_TOP_PAD, (int)MIN(size_bytes, GIB));
    char *start = sbrk(0);
    void *volatile grower = malloc(MIB);
    free(grower);
    madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
}

void heap_settle(void) {
    if (padded)
        mallopt(M_TOP_PAD, USUAL_PAD_BYTES);
    padded = false;
}
