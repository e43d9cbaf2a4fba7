/* What leaves the arena and when, and its writing to disk. */
#pragma once

#include "dataplane/ops/tier.h"

/* A bounded amount of work. True if it found anything to look at. */
bool evict_some(struct server *server);

/* Starts writing a resident extent that has no copy, without evicting it. -EDQUOT or -ENOMEM if it
 * cannot. */
int extent_write_out(struct server *server, struct extent *extent);
