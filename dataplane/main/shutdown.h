/* What stops the poller: a signal, or the end of the parent process. */
#pragma once

#include <sys/types.h>

#include "dataplane/poller/poller.h"

struct shutdown {
    struct poller *poller;
    struct watch signals;
    struct watch parent;
    pid_t parent_pid;
};

/* Call before any thread starts. Signals that come during start-up wait for the poller. */
void shutdown_block_signals(void);

/* `parent_pid` is 0 to outlive the parent. */
int shutdown_watch(struct shutdown *shutdown, struct poller *poller, pid_t parent_pid,
                   struct error *error);
void shutdown_unwatch(struct shutdown *shutdown);
