/* A regular file that must not change while it is read. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "shm/base/error.h"

struct input_file {
    const char *path; /* the caller's */
    int fd;
    struct stat status;
};

int input_file_open(struct input_file *file, const char *path, struct error *error);

/* Reads exactly `size_bytes`. */
int input_file_read(const struct input_file *file, uint64_t offset, void *data, size_t size_bytes,
                    struct error *error);

/* Fails unless this is still the file that `earlier` describes, and nobody wrote to it. */
int input_file_check_unchanged(const struct input_file *file, const struct stat *earlier,
                               struct error *error);

void input_file_close(struct input_file *file);
