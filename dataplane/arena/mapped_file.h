/* A file that grows and is written through a mapping. A store to it costs no system call, and
 * outlives the process from the instant that it is made. */
#pragma once

#include <stdint.h>

#include "shm/base/error.h"

struct mapped_file {
    int fd;
    char *base; /* NULL while the file is empty; it moves as the file grows */
    uint64_t size_bytes;
};

/* Takes over `fd`, also when it fails. Gives 0 or a negative errno. */
int mapped_file_open(struct mapped_file *file, int fd);

/* Copies a whole file into memory, since touching a mapping of a bad disk would raise SIGBUS. */
int mapped_file_read(struct mapped_file *file, const char *path, struct error *error);

void mapped_file_close(struct mapped_file *file);

/* Makes the file at least that large, with every page allocated, so that no store raises SIGBUS.
 * Gives 0 or a negative errno. */
int mapped_file_reserve(struct mapped_file *file, uint64_t size_bytes);

/* How every file of the daemon's starts. */
struct file_mark {
    char magic[8];
    uint32_t format;
};

#define FILE_FORMAT 1

/* -EPROTONOSUPPORT for a newer format, and -EBADMSG for anything else that is not ours. */
int file_mark_check(const void *data, uint64_t size_bytes, const struct file_mark *expected,
                    const char *path, struct error *error);
