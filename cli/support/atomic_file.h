/* A file that appears under its name whole, or not at all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shm/base/error.h"

struct atomic_file {
    char *path;           /* NULL until opened */
    char *temporary_path; /* NULL while the file has no name */
    int fd;
    uint64_t written_bytes;
    uint64_t flushed_bytes; /* whose way to the disk has begun */
    bool published;
};

/* Fails unless `path` is free or a regular file. */
int atomic_file_check_target(const char *path, struct error *error);

/* Starts the file, with room for `size_bytes`. Close it even if this fails. */
int atomic_file_open(struct atomic_file *file, const char *path, uint64_t size_bytes,
                     struct error *error);

int atomic_file_write(struct atomic_file *file, const void *data, size_t size_bytes,
                      struct error *error);

/* Waits until the disk has every byte. */
int atomic_file_sync(struct atomic_file *file, struct error *error);

/* Gives a synced file its name, in place of any older one. */
int atomic_file_publish(struct atomic_file *file, struct error *error);

/* The same, but fails if the name is taken. */
int atomic_file_publish_new(struct atomic_file *file, struct error *error);

/* Makes the names of the files published in this one's folder survive a power cut. */
int atomic_file_sync_folder(const struct atomic_file *file, struct error *error);

/* Leaves nothing of a file that was not published. */
void atomic_file_close(struct atomic_file *file);
