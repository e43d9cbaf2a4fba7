/* A progress bar on standard error, drawn only if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    uint64_t total_bytes;
    uint64_t done_bytes;
    int64_t start_ns;
    int64_t drawn_ns;
    int drawn_width;
    bool visible;
};

void progress_start(struct progress *progress, const char *label, uint64_t total_bytes);
void progress_advance(struct progress *progress, uint64_t size_bytes);

/* Wipes the bar, so that the result or the error takes its line. */
void progress_finish(struct progress *progress);
