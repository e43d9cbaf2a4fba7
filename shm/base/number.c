#include "shm/base/number.h"

#include <ctype.h>
#include <stdlib.h>

bool take_number(const char **at, long most, long *number) {
    char *end;
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtol(*at, &end, 10);
    *at = end;
    return *number <= most;
}

bool is_number(const char *text, long most, long *number) {
    return take_number(&text, most, number) && *text == '\0';
}
