#pragma once

#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NEVER INT64_MAX

int64_t clock_monotonic_ns(void);
int64_t clock_unix_ns(void);

/* A negative timeout, or one that overflows, gives NEVER. */
static inline int64_t deadline_after(int64_t now_ns, int64_t timeout_ns) {
    int64_t deadline_ns;
    if (timeout_ns < 0 || __builtin_add_overflow(now_ns, timeout_ns, &deadline_ns))
        return NEVER;
    return deadline_ns;
}
