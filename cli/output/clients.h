/* The `clients` of the daemon's figures, as tables. */
#pragma once

#include <jansson.h>

#include "cli/output/columns.h"

/* A new array: by `first_key`, then by pinned bytes, both falling, and then by id. */
json_t *clients_sorted(const json_t *clients, const char *first_key);

/* The first `most`, and a line about the rest. */
void print_clients(const json_t *clients, size_t most);

/* Nothing if no client has any. */
void print_holdings(const json_t *clients);

/* "attached"; "detached" if it is gone and its pins remain; or "inherited" from the last daemon. */
const char *client_state(const json_t *client);
