#include "perf/native/sampler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/native/harness.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"

#define ROOM (1 << 22) /* the newest are kept */
#define TURN_NS (10 * NS_PER_MS)
#define LONGEST_PAUSE_NS (80 * NS_PER_US)
#define BURST 64

void sampler_start(struct sampler *sampler) {
    *sampler = (struct sampler){.random = 1};
    for (int paced = 0; paced < 2; paced++)
        sampler->samples[paced] = allocate(ROOM, sizeof(int64_t));
    sampler->start_ns = clock_monotonic_ns();
}

void sampler_take(struct sampler *sampler, void (*request)(void *), void *context) {
    int64_t now_ns = clock_monotonic_ns();
    bool paced = (now_ns - sampler->start_ns) / TURN_NS % 2 == 1;
    /* However short the run, each kind gets a sample. */
    paced |= sampler->counts[false] > 0 && sampler->counts[true] == 0;
    int64_t resume_ns = now_ns + (int64_t)(next_random(&sampler->random) % LONGEST_PAUSE_NS);
    while (paced && clock_monotonic_ns() < resume_ns)
        continue;
    for (int i = 0; i < (paced ? 1 : BURST); i++) {
        int64_t start_ns = clock_monotonic_ns();
        request(context);
        int64_t elapsed_ns = clock_monotonic_ns() - start_ns;
        sampler->samples[paced][sampler->counts[paced]++ % ROOM] = elapsed_ns;
        sampler->longest_ns = MAX(sampler->longest_ns, elapsed_ns);
    }
}

void sampler_report(struct sampler *sampler) {
    printf("elapsed_ns %" PRId64 "\n", clock_monotonic_ns() - sampler->start_ns);
    printf("longest %" PRId64 "\n", sampler->longest_ns);
    for (int paced = 0; paced < 2; paced++) {
        size_t count = MIN(sampler->counts[paced], ROOM);
        require(count > 0, "no request was timed");
        printf("%s_p99 %.0f\n", paced ? "paced" : "tight",
               percentile(sampler->samples[paced], count, 0.99));
        free(sampler->samples[paced]);
    }
}
