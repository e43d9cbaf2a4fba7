#pragma once

#include "shm/client/link.h"

/* A reference to the client's link, which is made anew if it is broken or the parent's. */
int client_link(tarena_client *client, struct link **out);
