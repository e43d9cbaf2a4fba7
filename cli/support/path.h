/* Paths as text: nothing here resolves a link. Results that are not const are to be freed. */
#pragma once

#include <stdbool.h>

bool path_has_suffix(const char *path, const char *suffix);

/* What follows the last slash. */
const char *path_name(const char *path);

/* The folder that holds `path`: "." for a bare name. */
char *path_folder(const char *path);

char *path_join(const char *folder, const char *name);
