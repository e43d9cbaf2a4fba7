/* The least that a server can do: answer with a cache line, and keep a drive's queue full. */
#pragma once

#include <sched.h>
#include <stdint.h>

struct echo_setup {
    const char *path; /* of a file to create */
    int core;
    cpu_set_t worker_cores;
    uint64_t memory_bytes; /* that the writes come from */
    uint64_t total_bytes;
    uint64_t write_bytes;
    unsigned depth;
};

/* Samples its answers until the file is written. */
void bench_echo(const struct echo_setup *setup);
