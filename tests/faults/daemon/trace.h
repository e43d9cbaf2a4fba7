/* Appends each change to a file or to a spill folder to $TARENA_FAULT_TRACE. From that,
 * power_cut.py works out what a power cut at any moment could have left. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

enum trace_kind {
    TRACE_WRITE,  /* `size_bytes` follow */
    TRACE_PUNCH,  /* they read as zeros */
    TRACE_RESIZE, /* to `size_bytes` */
    TRACE_NAMES,  /* of a folder: `size_bytes` follow, in lines of "inode name" */
    TRACE_SYNC,   /* of a file or a folder */
    TRACE_FAILED_SYNC,
};

void trace_event(enum trace_kind kind, int fd, uint64_t offset_bytes, uint64_t size_bytes);
void trace_write(int fd, const struct iovec *vectors, uint64_t offset_bytes, uint64_t size_bytes);
void trace_size(int fd);

/* Of each folder in $TARENA_FAULT_FOLDERS, which has colons between them. */
void trace_names(void);
