#include "cli/support/interrupt.h"

#include <errno.h>
#include <signal.h>

#include "shm/base/macros.h"

static volatile sig_atomic_t caught_signal;
static volatile sig_atomic_t shielded;

static void on_signal(int number) {
    if (shielded)
        shielded = 0;
    else
        caught_signal = number;
}

void interrupt_catch(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        struct sigaction inherited;
        /* What nohup or a shell's & ignores stays ignored. */
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

int interrupt_check(struct error *error) {
    return caught_signal ? error_set(error, EINTR, "interrupted") : 0;
}

int interrupt_should_stop(void *context) {
    (void)context;
    return caught_signal != 0;
}

void interrupt_shield(void) {
    shielded = 1;
}

void interrupt_reraise(void) {
    if (caught_signal) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
}
