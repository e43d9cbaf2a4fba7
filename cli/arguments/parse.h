#pragma once

#include "cli/command.h"

/* Reads a command line; every failure is misuse. Free the invocation even then: its `command` is
 * set as soon as it is known. */
int invocation_parse(int argc, char **argv, struct invocation *invocation, struct error *error);

void invocation_free(struct invocation *invocation);
