/* Times small requests, by turns back to back and at random moments. Back to back, a stall of the
 * server delays one request among thousands; at random moments, it delays its fair share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sampler {
    int64_t *samples[2]; /* back to back, and paced */
    size_t counts[2];
    int64_t longest_ns;
    int64_t start_ns;
    uint64_t random;
};

void sampler_start(struct sampler *sampler);

/* Times a few calls of `request`. */
void sampler_take(struct sampler *sampler, void (*request)(void *), void *context);

/* Prints one figure a line, after its name, and frees the samples. */
void sampler_report(struct sampler *sampler);
