/* The systemd unit that would run the daemon. Only for an exam that has one. */
#pragma once

#include "cli/doctor/exam.h"

/* As `systemctl show` gives it, or NULL if systemd cannot be asked. */
const char *unit_property(struct exam *exam, const char *name);

/* Whether it lies in a folder that systemd makes for the unit. */
bool unit_owns(struct exam *exam, const char *folder);

/* For any other: false if its sandbox is known to keep the daemon from writing there. */
bool unit_may_write(struct exam *exam, const char *folder);

/* As one word for a shell. */
const char *unit_drop_in(struct exam *exam, const char *name);

/* The command that adds a line to its [Service]. */
const char *unit_add(struct exam *exam, const char *line);

const char *unit_restart(struct exam *exam);

/* The one that an instance's unit gives as a flag. NULL for any other daemon. */
const char *unit_state_folder(struct exam *exam);
