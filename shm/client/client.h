#pragma once

#include "shm/client/link.h"

#define MAX_RETRIES 3

/* A reference to the client's link, which is made anew if it is broken or the parent's. That may
 * wait for a new daemon. */
int client_link(tarena_client *client, struct link **out);

/* For `do ... while` round a call on a client that can be repeated: whether the daemon went away
 * under it. There is a limit, in case the call is what kills the daemon. */
static inline bool should_retry(int status, int *retries) {
    return unlikely(status == -ECONNRESET) && (*retries)++ < MAX_RETRIES;
}
