#include "cli/output/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/output/figures.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"
#include "shm/base/size.h"

#define REDRAW_NS (100 * NS_PER_MS)
#define MIN_BAR_WIDTH 8
#define MAX_BAR_WIDTH 40
/* The widest that the text around the bar usually gets; reserving it keeps the bar still. */
#define TEXT_WIDTH 68

/* One less than the terminal has, since writing to the last column may wrap. */
static int usable_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

static void format_bar(char *bar, int width, double fraction) {
    int filled = (int)(fraction * width);
    memcpy(bar, " [", 3);
    memset(bar + 2, '#', (size_t)filled);
    memset(bar + 2 + filled, '.', (size_t)(width - filled));
    memcpy(bar + 2 + width, "]", 2);
}

static void draw(struct progress *progress, int64_t now_ns) {
    int width = usable_width();
    double fraction = MIN((double)progress->done_bytes / (double)MAX(progress->total_bytes, 1), 1);
    char bar[MAX_BAR_WIDTH + 4] = "";
    if (width - TEXT_WIDTH >= MIN_BAR_WIDTH)
        format_bar(bar, MIN(width - TEXT_WIDTH, MAX_BAR_WIDTH), fraction);

    int64_t elapsed_ns = now_ns - progress->start_ns;
    char line[320];
    int length = snprintf(line, sizeof line, "%s %3d%%%s %s of %s, %s", progress->label,
                          (int)(100 * fraction), bar, size_format(progress->done_bytes).text,
                          size_format(progress->total_bytes).text,
                          figure_rate(progress->done_bytes, elapsed_ns).text);
    double left_ns = fraction > 0.001 ? (double)elapsed_ns * (1 - fraction) / fraction : 0;
    if (elapsed_ns >= NS_PER_S && left_ns >= NS_PER_S)
        length += snprintf(line + length, sizeof line - (size_t)length, ", %s left",
                           figure_duration((int64_t)left_ns).text);

    /* Spaces cover the last line: unlike an escape sequence, they work on every terminal. */
    progress->drawn_width = MIN(MAX(length, progress->drawn_width), width);
    fprintf(stderr, "\r%-*.*s", progress->drawn_width, width, line);
    progress->drawn_ns = now_ns;
}

void progress_start(struct progress *progress, const char *label, uint64_t total_bytes) {
    *progress = (struct progress){
        .label = label,
        .total_bytes = total_bytes,
        .start_ns = clock_monotonic_ns(),
        .visible = isatty(STDERR_FILENO),
    };
    if (progress->visible)
        draw(progress, progress->start_ns);
}

void progress_advance(struct progress *progress, uint64_t size_bytes) {
    progress->done_bytes += size_bytes;
    if (!progress->visible || size_bytes == 0)
        return;
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns - progress->drawn_ns >= REDRAW_NS || progress->done_bytes == progress->total_bytes)
        draw(progress, now_ns);
}

void progress_finish(struct progress *progress) {
    /* Two more columns, for the "^C" that the terminal may have echoed. */
    if (progress->visible)
        fprintf(stderr, "\r%*s\r", MIN(progress->drawn_width + 2, usable_width()), "");
    progress->visible = false;
}
