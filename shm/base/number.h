/* Whole numbers in settings: decimal digits, without a sign or spaces. */
#pragma once

#include <stdbool.h>

/* Reads a number up to `most`, and moves `*at` past it. */
bool take_number(const char **at, long most, long *number);
bool is_number(const char *text, long most, long *number);
