#pragma once

#include "dataplane/ops/op.h"

/* Gives a version that has just been published to the reads that wait for it. */
void readers_offer(struct server *server, struct version *version);

/* Gives -ENOENT for a set with no published version. */
int refuse_missing_set(struct op *op, struct text name);

/* Appends a version entry to the reply. */
void reply_version(struct op *op, const struct version *version);
