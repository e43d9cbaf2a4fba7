#pragma once

#include "shm/base/bytes.h"
#include "shm/base/error.h"

/* A name is 1 to TARENA_MAX_NAME_BYTES of UTF-8 without NUL. `what` is "set name" or the like. */
int name_check(struct text name, const char *what, struct error *error);

/* Replaces with '?' each byte that is no part of valid UTF-8. */
void utf8_repair(char *string);
