#include "dataplane/spill/disk_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/poller/log.h"
#include "shm/base/clock.h"
#include "shm/base/size.h"

#define PIECE_BYTES GIB /* the kernel's limit */
#define BACKGROUND_ABOVE_BYTES (64 * MIB)
#define FAULT_IN_BYTES (2 * MIB)
#define BETWEEN_NAPS_NS (300 * NS_PER_US)

/* Left to the kernel, a whole piece is faulted in under the address space's lock, and the poller's
 * next mmap(2) waits for all of it. The naps let in clients that are attaching after a restart. */
static void fault_in(const struct disk_memory *memory, struct iovec piece) {
    int64_t nap_ns = 0;
    for (size_t at = 0; at < piece.iov_len && !memory->stopping; at += FAULT_IN_BYTES) {
        if (clock_monotonic_ns() >= nap_ns) {
            usleep(1);
            nap_ns = clock_monotonic_ns() + BETWEEN_NAPS_NS;
        }
        if (madvise((char *)piece.iov_base + at, MIN(FAULT_IN_BYTES, piece.iov_len - at),
                    MADV_POPULATE_WRITE) < 0)
            return;
    }
}

/* One at a time into an empty table, so that neither a refusal nor a stop waits for the rest. */
static int register_pieces(struct disk_memory *memory) {
    if (memory->piece_count == 0)
        return 0;
    struct iovec *empty = calloc((size_t)memory->piece_count, sizeof *empty);
    if (!empty)
        return -ENOMEM;
    int status = io_uring_register_buffers(memory->ring, empty, (unsigned)memory->piece_count);
    free(empty);
    for (int i = 0; i < memory->piece_count && status >= 0; i++) {
        fault_in(memory, memory->pieces[i]);
        if (memory->stopping)
            break;
        status = io_uring_register_buffers_update_tag(memory->ring, (unsigned)i, &memory->pieces[i],
                                                      NULL, 1);
    }
    return MIN(status, 0);
}

static void explain_refusal(struct disk_memory *memory, int code) {
    struct error *failure = &memory->failure;
    struct rlimit limit;
    error_format(failure, "io_uring runs without registered buffers, which costs more CPU: ");
    if (code == ENOMEM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        error_append(
            failure,
            "they need %s of locked memory, and this user's memlock limit is %s; raise it "
            "(ulimit -l, LimitMEMLOCK=infinity for systemd, --ulimit memlock=-1 for Docker)",
            size_format(memory->size_bytes).text, size_format(limit.rlim_cur).text);
    else if (code == EFAULT || code == EOPNOTSUPP)
        error_append(failure, "the kernel cannot pin the arena (%s); put it on hugetlbfs or tmpfs",
                     strerror(code));
    else
        error_append(failure, "registering %s failed (%s); restart tarenad to try again",
                     size_format(memory->size_bytes).text, strerror(code));
}

static void register_all(struct disk_memory *memory) {
    int status = register_pieces(memory);
    if (status < 0) {
        io_uring_unregister_buffers(memory->ring);
        explain_refusal(memory, -status);
        log_line(LOG_WARNING, "%s", memory->failure.message);
    }
    memory->state = status < 0 ? REGISTRATION_FAILED : REGISTRATION_DONE;
}

static void *register_in_background(void *argument) {
    struct disk_memory *memory = argument;
    register_all(memory);
    eventfd_write(memory->event_fd, 1);
    return NULL;
}

static bool cut_into_pieces(struct disk_memory *memory, const struct disk_options *options) {
    size_t most = 1;
    for (int i = 0; i < options->memory_count; i++)
        most += options->memory[i].iov_len / PIECE_BYTES + 1;
    memory->pieces = calloc(most, sizeof *memory->pieces);
    if (!memory->pieces)
        return false;
    for (int i = 0; i < options->memory_count; i++) {
        struct iovec whole = options->memory[i];
        memory->size_bytes += whole.iov_len;
        for (size_t at = 0; at < whole.iov_len; at += PIECE_BYTES)
            memory->pieces[memory->piece_count++] =
                (struct iovec){(char *)whole.iov_base + at, MIN(PIECE_BYTES, whole.iov_len - at)};
    }
    return true;
}

int disk_memory_register(struct disk_memory *memory, struct io_uring *ring, int event_fd,
                         const struct disk_options *options, struct error *error) {
    *memory = (struct disk_memory){.ring = ring, .event_fd = event_fd};
    if (!cut_into_pieces(memory, options))
        return error_out_of_memory(error);
    if (memory->size_bytes <= BACKGROUND_ABOVE_BYTES) {
        register_all(memory);
        return 0;
    }
    cpu_set_t cores = disk_helper_cores(options->poller_core);
    int status = disk_start_helper(&memory->thread, register_in_background, memory, &cores, error);
    memory->has_thread = status == 0;
    return status;
}

void disk_memory_unregister(struct disk_memory *memory) {
    memory->stopping = true;
    if (memory->has_thread)
        pthread_join(memory->thread, NULL);
    /* A closed ring lets go of its pages only later, when the next daemon may want them. */
    if (memory->state == REGISTRATION_DONE)
        io_uring_unregister_buffers(memory->ring);
    free(memory->pieces);
}

int disk_memory_find(const struct disk_memory *memory, struct iovec vector) {
    if (memory->state != REGISTRATION_DONE)
        return -1;
    for (int i = 0; i < memory->piece_count; i++) {
        struct iovec piece = memory->pieces[i];
        uintptr_t at = (uintptr_t)vector.iov_base - (uintptr_t)piece.iov_base;
        if (at < piece.iov_len && vector.iov_len <= piece.iov_len - at)
            return i;
    }
    return -1;
}
