/* A copy of the golden store on tmpfs, which goes with the process however that ends. */
#pragma once

#include "shm/base/bytes.h"

struct scratch {
    bool rebooted;
    char path[64]; /* of the file under test */
};

/* Puts the store back as it was, but for that file, and makes it the working folder. Bytes of the
 * file that no reader looks at choose among the ways to do that. */
struct scratch scratch_enter(struct text file);
void scratch_leave(void);

/* Of the start of the file, or 0 if there is none. */
uint32_t scratch_checksum(const char *path);
