/* The daemon's side of the socket: admitting clients, and giving them memory and rings. */
#pragma once

#include "dataplane/ops/session.h"

#define MAX_CHANNELS 1024 /* of one client */

void attach_accept(struct watch *listener);

/* Ends a session whose hello is overdue, or sets the alarm for when it will be. */
void attach_check_deadline(struct session *session);
