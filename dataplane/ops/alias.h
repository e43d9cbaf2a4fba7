/* Further names for a draft's tensors. When all ranks have committed, each name gets shards that
 * share its target's extents. */
#pragma once

#include "dataplane/ops/draft.h"

/* Resolves aliases until the budget is spent. Gives OP_AGAIN, 0 when none is left, or an error. */
int aliases_resolve(struct server *server, struct draft *draft, int64_t *budget);
