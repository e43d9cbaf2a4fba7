#include "perf/native/echo.h"

#include <fcntl.h>
#include <liburing.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/native/harness.h"
#include "perf/native/sampler.h"
#include "shm/base/macros.h"

/* How far a line travels depends on its address, so requests go through many, as in a ring. */
#define LINES 64

struct line {
    alignas(CACHE_LINE_BYTES) _Atomic uint64_t number;
};

struct channel {
    struct line requests[LINES];
    struct line replies[LINES];
    alignas(CACHE_LINE_BYTES) uint64_t sent;
    atomic_bool ready;
    atomic_bool written;
};

struct writes {
    const struct echo_setup *setup;
    struct io_uring ring;
    int fd;
    char *memory;
    bool registered;
    uint64_t submitted;
    uint64_t completed;
    uint64_t count;
};

static char *map_random_bytes(uint64_t size_bytes) {
    int flags = MAP_SHARED | MAP_ANONYMOUS;
    uint32_t *words = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags | MAP_HUGETLB, -1, 0);
    if (words == MAP_FAILED)
        words = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(words != MAP_FAILED, "cannot map the memory to write from");
    uint64_t random = 1;
    for (uint64_t i = 0; i < size_bytes / sizeof *words; i++)
        words[i] = (uint32_t)next_random(&random);
    return (char *)words;
}

/* As in the daemon: a fresh sparse file, and the kernel's workers on other cores if there are
 * several. */
static void open_writes(struct writes *writes) {
    const struct echo_setup *setup = writes->setup;
    writes->count = (setup->total_bytes + setup->write_bytes - 1) / setup->write_bytes;
    writes->fd = open(setup->path, O_WRONLY | O_CREAT | O_EXCL | O_DIRECT, 0600);
    require(writes->fd >= 0, "cannot create a file with O_DIRECT");
    require(ftruncate(writes->fd, (off_t)(writes->count * setup->write_bytes)) == 0, "no room");
    require(io_uring_queue_init(setup->depth, &writes->ring, 0) == 0, "io_uring is refused");
    if (CPU_COUNT(&setup->worker_cores) > 1)
        io_uring_register_iowq_aff(&writes->ring, sizeof setup->worker_cores, &setup->worker_cores);
    writes->memory = map_random_bytes(setup->memory_bytes);
    struct iovec whole = {writes->memory, setup->memory_bytes};
    writes->registered = io_uring_register_buffers(&writes->ring, &whole, 1) == 0;
}

static void advance_writes(struct writes *writes) {
    const struct echo_setup *setup = writes->setup;
    struct io_uring_cqe *completion;
    for (; io_uring_peek_cqe(&writes->ring, &completion) == 0; writes->completed++) {
        require(completion->res == (int)setup->write_bytes, "a write failed");
        io_uring_cqe_seen(&writes->ring, completion);
    }
    /* One write a pass, which keeps requests waiting least. */
    if (writes->submitted == MIN(writes->count, writes->completed + setup->depth))
        return;
    uint64_t slot = writes->submitted % (setup->memory_bytes / setup->write_bytes);
    io_uring_prep_rw(writes->registered ? IORING_OP_WRITE_FIXED : IORING_OP_WRITE,
                     io_uring_get_sqe(&writes->ring), writes->fd,
                     writes->memory + slot * setup->write_bytes, (unsigned)setup->write_bytes,
                     writes->submitted++ * setup->write_bytes);
    require(io_uring_submit(&writes->ring) == 1, "a write was not taken");
}

static _Noreturn void serve(struct channel *channel, const struct echo_setup *setup) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pin_to_core(setup->core);
    struct writes writes = {.setup = setup};
    open_writes(&writes);
    channel->ready = true;
    for (uint64_t next = 1;;) {
        if (atomic_load_explicit(&channel->requests[next % LINES].number, memory_order_acquire) ==
            next) {
            atomic_store_explicit(&channel->replies[next % LINES].number, next,
                                  memory_order_release);
            next++;
        }
        advance_writes(&writes);
        if (writes.completed == writes.count)
            atomic_store_explicit(&channel->written, true, memory_order_relaxed);
    }
}

static void ask(void *context) {
    struct channel *channel = context;
    uint64_t number = ++channel->sent;
    atomic_store_explicit(&channel->requests[number % LINES].number, number, memory_order_release);
    while (atomic_load_explicit(&channel->replies[number % LINES].number, memory_order_acquire) !=
           number)
        continue;
}

/* The server has said why. Without this, its client would spin for ever. */
static void server_failed(int signal_number) {
    _exit(signal_number);
}

void bench_echo(const struct echo_setup *setup) {
    struct channel *channel =
        mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(channel != MAP_FAILED, "cannot map the channel");
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = server_failed, .sa_flags = SA_NOCLDSTOP},
              NULL);
    pid_t server = fork();
    require(server >= 0, "cannot fork");
    if (server == 0)
        serve(channel, setup);
    while (!channel->ready)
        cpu_relax();
    struct sampler sampler;
    sampler_start(&sampler);
    do {
        sampler_take(&sampler, ask, channel);
        sampler_take(&sampler, ask, channel);
    } while (!channel->written);
    signal(SIGCHLD, SIG_DFL);
    kill(server, SIGKILL);
    sampler_report(&sampler);
    waitpid(server, NULL, 0);
}
