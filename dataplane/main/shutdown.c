#include "dataplane/main/shutdown.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "shm/base/clock.h"

static sigset_t stopping_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not nohup */
        sigaddset(&signals, SIGHUP);
    return signals;
}

void shutdown_block_signals(void) {
    sigset_t signals = stopping_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void signalled(struct watch *watch) {
    CONTAINER_OF(watch, struct shutdown, signals)->poller->stopping = true;
}

static void check_parent(struct watch *watch) {
    struct shutdown *shutdown = CONTAINER_OF(watch, struct shutdown, parent);
    uint64_t ticks;
    /* A timer has to be read. A pidfd cannot be, and is ready only when the parent has ended. */
    bool ended = read(watch->fd, &ticks, sizeof ticks) < 0 && errno != EAGAIN;
    shutdown->poller->stopping |= ended || getppid() != shutdown->parent_pid;
}

/* PR_SET_PDEATHSIG is no use: it fires when the thread that started us ends. */
static int open_parent_watch(pid_t parent_pid) {
    int fd = (int)syscall(SYS_pidfd_open, parent_pid, 0);
    if (fd >= 0)
        return fd;
    fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    struct itimerspec often = {{0, 250 * NS_PER_MS}, {0, 250 * NS_PER_MS}};
    if (fd >= 0)
        timerfd_settime(fd, 0, &often, NULL);
    return fd;
}

int shutdown_watch(struct shutdown *shutdown, struct poller *poller, pid_t parent_pid,
                   struct error *error) {
    sigset_t signals = stopping_signals();
    *shutdown = (struct shutdown){
        .poller = poller,
        .signals = {signalfd(-1, &signals, SFD_CLOEXEC), signalled},
        .parent = {parent_pid != 0 ? open_parent_watch(parent_pid) : -1, check_parent},
        .parent_pid = parent_pid,
    };
    int status = poller_watch(poller, &shutdown->signals, error);
    if (status == 0 && parent_pid != 0)
        status = poller_watch(poller, &shutdown->parent, error);
    return status;
}

void shutdown_unwatch(struct shutdown *shutdown) {
    poller_unwatch(shutdown->poller, &shutdown->signals);
    poller_unwatch(shutdown->poller, &shutdown->parent);
}
