/* Shared between a test and a tarenad that is linked with failing_allocations.c. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Names the descriptor of the struct below. */
#define ALLOCATION_PLAN_FD "ALLOCATION_PLAN_FD"

struct allocation_plan {
    _Atomic int64_t count; /* so far */
    _Atomic int64_t fail_from;
    _Atomic int64_t fail_before;
};
