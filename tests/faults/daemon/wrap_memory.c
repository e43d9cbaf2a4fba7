/* Every way in which the daemon asks for memory. */
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include "tests/faults/daemon/plan.h"
#include "tests/faults/daemon/wrap.h"

static bool fails(const char *place) {
    if (!plan_strikes(FAULT_ALLOCATION, place))
        return false;
    errno = ENOMEM;
    return true;
}

WRAP(void *, malloc, size_t size) {
    return fails("malloc") ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return fails("calloc") ? NULL : __real_calloc(count, size);
}

WRAP(void *, realloc, void *old, size_t size) {
    return fails("realloc") ? NULL : __real_realloc(old, size);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return fails("aligned_alloc") ? NULL : __real_aligned_alloc(alignment, size);
}

WRAP(char *, strdup, const char *text) {
    return fails("strdup") ? NULL : __real_strdup(text);
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments) {
    return fails("vasprintf") ? -1 : __real_vasprintf(text, format, arguments);
}

WRAP(void *, mmap64, void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    return fails("mmap") ? MAP_FAILED : __real_mmap64(at, size, protection, flags, fd, offset);
}

WRAP(void *, mremap, void *old, size_t old_size, size_t size, int flags) {
    return fails("mremap") ? MAP_FAILED : __real_mremap(old, old_size, size, flags);
}

WRAP(char *, strndup, const char *text, size_t size) {
    return fails("strndup") ? NULL : __real_strndup(text, size);
}
