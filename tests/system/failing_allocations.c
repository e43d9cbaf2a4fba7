/* Wrappers for the linker's --wrap that fail the allocations which a test chooses. */
#include "tests/system/failing_allocations.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <jansson.h>

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
int __real_vasprintf(char **text, const char *format, va_list arguments);
int __wrap_vasprintf(char **text, const char *format, va_list arguments);

static struct allocation_plan *plan;

static bool fails(void) {
    int64_t number = plan->count++;
    if (number < plan->fail_from || number >= plan->fail_before)
        return false;
    errno = ENOMEM;
    return true;
}

void *__wrap_malloc(size_t size) {
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails() ? NULL : __real_realloc(old, size);
}

int __wrap_vasprintf(char **text, const char *format, va_list arguments) {
    return fails() ? -1 : __real_vasprintf(text, format, arguments);
}

__attribute__((constructor)) static void map_plan(void) {
    int fd = (int)strtol(getenv(ALLOCATION_PLAN_FD) ?: "-1", NULL, 10);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    json_set_alloc_funcs(__wrap_malloc, free);
}
