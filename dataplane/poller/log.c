#include "dataplane/poller/log.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void log_line(enum log_level level, const char *format, ...) {
    static const char *const prefixes[] = {
        [LOG_INFO] = "tarenad: ",
        [LOG_WARNING] = "tarenad: warning: ",
        [LOG_ERROR] = "tarenad: error: ",
    };
    char line[PIPE_BUF];
    char *text = stpcpy(line, prefixes[level]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof line - (size_t)(text - line), format, arguments);
    va_end(arguments);
    /* Clients choose some of these words, and must not be able to forge lines. */
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = '?';
    *text++ = '\n';
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&output, 1, 0) == 1 && write(STDERR_FILENO, line, (size_t)(text - line)) < 0)
        return; /* there is nowhere left to say so */
}
