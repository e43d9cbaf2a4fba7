/* Turns SIGINT, SIGTERM and SIGHUP into an error, for commands that have something to undo. */
#pragma once

#include "shm/base/error.h"

void interrupt_catch(void);

/* -EINTR once a signal has come, and otherwise 0. */
int interrupt_check(struct error *error);

/* The same question, as tarena_connect_options.should_stop. */
int interrupt_should_stop(void *context);

/* Lets the next signal pass, for a step whose outcome would be unknown if it were cut short. */
void interrupt_shield(void);

/* If a signal came, dies of it, so that a shell stops its loop or script too. */
void interrupt_reraise(void);
