/* A disk seam over a real file in a folder of its own, for one test at a time. */
#pragma once

#include "dataplane/spill/disk.h"
#include "tests/support/testing.h"

#define MEMORY_BYTES (2 * MIB) /* within the default memlock limit */
#define PAGE DISK_PAGE_BYTES

extern struct disk *disk;
extern char *memory;
extern int folder;
extern int file; /* with O_DIRECT, if the file system has it */

int make_files(void **state);
int remove_files(void **state);

/* With `memory`, unless the options name other memory. */
void open_disk(struct disk_options options);
void close_disk(void);

struct disk_request transfer(enum disk_action action, uint64_t offset_bytes,
                             const struct iovec *vectors, int count);

/* Sleeps on the event descriptor, as the poller does, until a request has finished. */
struct disk_request *await_request(void);

/* Submits it, waits for it and gives its status. */
int run_request(struct disk_request request);

/* Writes seeded bytes from the vectors, wipes them, reads them back and checks them. */
void check_round_trip(uint64_t seed, const struct iovec *vectors, int count);
