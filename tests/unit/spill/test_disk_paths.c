/* Which system calls a request takes, and what follows when the kernel cuts or refuses them. */
#include <liburing.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/spill/disk_support.h"

static const struct disk_options automatic = {.poller_core = -1};

static atomic_bool cutting; /* every transfer, to one page at most */
static atomic_uint calls;
static int refusals; /* of the next submissions */
static int submissions;
static struct io_uring_sqe last_entry;
static sem_t *registration_gate;
static int lines_logged;
static char last_line[ERROR_MESSAGE_BYTES];

int __real_io_uring_submit(struct io_uring *ring);
int __wrap_io_uring_submit(struct io_uring *ring);
int __real_io_uring_register_buffers(struct io_uring *ring, const struct iovec *v, unsigned count);
int __wrap_io_uring_register_buffers(struct io_uring *ring, const struct iovec *v, unsigned count);
ssize_t __wrap_preadv64(int fd, const struct iovec *vectors, int count, off_t offset);
ssize_t __wrap_pwritev64(int fd, const struct iovec *vectors, int count, off_t offset);
void __wrap_log_line(int level, const char *format, ...);

int __wrap_io_uring_submit(struct io_uring *ring) {
    submissions++;
    if (refusals > 0) {
        refusals--;
        return -EAGAIN;
    }
    static struct iovec page;
    struct io_uring_sqe *entry = &ring->sq.sqes[(ring->sq.sqe_tail - 1) % DISK_MAX_REQUESTS];
    last_entry = *entry;
    if (cutting && (entry->opcode == IORING_OP_READV || entry->opcode == IORING_OP_WRITEV)) {
        page = (struct iovec){((struct iovec *)entry->addr)->iov_base, PAGE};
        entry->addr = (uintptr_t)&page;
        entry->len = 1;
    } else if (cutting) {
        entry->len = PAGE;
    }
    return __real_io_uring_submit(ring);
}

int __wrap_io_uring_register_buffers(struct io_uring *ring, const struct iovec *v, unsigned count) {
    while (registration_gate && sem_wait(registration_gate) < 0)
        continue;
    return __real_io_uring_register_buffers(ring, v, count);
}

/* While cutting, two calls in three are turned away. */
static ssize_t call_cut(ssize_t (*call)(int, const struct iovec *, int, off_t, int), int fd,
                        const struct iovec *vectors, int count, off_t offset) {
    if (!cutting)
        return call(fd, vectors, count, offset, 0);
    unsigned turn = calls++ % 3;
    errno = turn == 0 ? EINTR : EAGAIN;
    return turn < 2 ? -1 : call(fd, &(struct iovec){vectors->iov_base, PAGE}, 1, offset, 0);
}

ssize_t __wrap_preadv64(int fd, const struct iovec *vectors, int count, off_t offset) {
    return call_cut(preadv2, fd, vectors, count, offset);
}

ssize_t __wrap_pwritev64(int fd, const struct iovec *vectors, int count, off_t offset) {
    return call_cut(pwritev2, fd, vectors, count, offset);
}

void __wrap_log_line(int level, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_line, sizeof last_line, format, arguments);
    va_end(arguments);
    lines_logged++;
}

static int start(void **state) {
    cutting = false;
    calls = submissions = lines_logged = 0;
    registration_gate = NULL;
    return make_files(state);
}

static void skip_if_slower(void) {
    if (disk_path(disk).why_slower[0]) {
        print_message("skipped: %s\n", disk_path(disk).why_slower);
        skip();
    }
}

static void check_slower_path(const char *engine, const char *cause, const char *advice) {
    check_round_trip(1, &(struct iovec){memory, 4 * PAGE}, 1);
    struct disk_path path = disk_path(disk);
    assert_string_equal(path.engine, engine);
    require(!path.registered && lines_logged == 1);
    assert_string_equal(path.why_slower, last_line);
    assert_contains(path.why_slower, cause);
    assert_contains(path.why_slower, advice);
}

static void check_cut_transfers(void) {
    cutting = true;
    check_round_trip(2, (struct iovec[]){{memory + MIB, 3 * PAGE}, {memory, 2 * PAGE}}, 2);
}

TEST(threads_continue_what_was_cut_or_interrupted) {
    open_disk((struct disk_options){.threads_only = true, .poller_core = -1});
    check_slower_path("threads", "--spill-io is threads", "auto");
    check_cut_transfers();
    assert_int_equal(calls, 2 * 5 * 3);
}

TEST(the_ring_continues_what_was_cut_or_not_taken) {
    open_disk(automatic);
    skip_if_slower();
    refusals = 3;
    check_cut_transfers();
    assert_int_equal(submissions, 3 + 2 * 5);
}

TEST(one_flush_is_one_submission) {
    open_disk(automatic);
    skip_if_slower();
    require(disk_path(disk).registered && lines_logged == 0);
    struct iovec page = {memory, PAGE};
    struct disk_request requests[8];
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++) {
        requests[i] = transfer(DISK_WRITE, i * PAGE, &page, 1);
        disk_submit(disk, &requests[i]);
    }
    disk_flush(disk);
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++)
        assert_int_equal(await_request()->status, 0);
    disk_flush(disk);
    assert_int_equal(submissions, 1);
}

static void check_form(struct iovec vector, int opcode, int buffer) {
    check_round_trip((uintptr_t)vector.iov_base, &vector, 1);
    assert_int_equal(last_entry.opcode, opcode);
    assert_int_equal(last_entry.buf_index, buffer);
}

/* The same few pages over and over, which is quick to fault in. */
static char *map_repeated(size_t size_bytes) {
    char *all = mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(all != MAP_FAILED);
    for (size_t at = 0; at < size_bytes; at += MEMORY_BYTES)
        require(mremap(memory, 0, MEMORY_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, all + at) ==
                all + at);
    return all;
}

TEST(requests_wait_for_a_large_arena_and_then_use_its_pieces) {
    open_disk(automatic);
    skip_if_slower();
    close_disk();
    sem_t gate;
    sem_init(registration_gate = &gate, 0, 0);
    char *arena = map_repeated(GIB + MEMORY_BYTES);
    struct iovec regions[] = {{arena, GIB + MEMORY_BYTES}, {memory, MIB}};
    open_disk((struct disk_options){.memory = regions, .memory_count = 2, .poller_core = -1});
    struct disk_request early = transfer(DISK_WRITE, 0, &regions[1], 1);
    disk_submit(disk, &early);
    disk_flush(disk);
    require(!disk_reap(disk) && submissions == 0 && !disk_path(disk).registered);
    sem_post(&gate);
    require(await_request() == &early && early.status == 0);

    skip_if_slower();
    check_form((struct iovec){arena + GIB - PAGE, PAGE}, IORING_OP_READ_FIXED, 0);
    check_form((struct iovec){arena + GIB, PAGE}, IORING_OP_READ_FIXED, 1);
    check_form((struct iovec){memory, MIB}, IORING_OP_READ_FIXED, 2);
    check_form((struct iovec){arena + GIB - PAGE, 2 * PAGE}, IORING_OP_READ, 0);
    check_form((struct iovec){memory + MIB, PAGE}, IORING_OP_READ, 0);
    close_disk();

    /* A stop in the middle of registration is no failure. */
    registration_gate = NULL;
    open_disk((struct disk_options){.memory = regions, .memory_count = 2, .poller_core = -1});
    close_disk();
    assert_int_equal(lines_logged, 0);
    munmap(arena, GIB + MEMORY_BYTES);
}

/* For limits that cannot be lifted again. */
static void in_child(void (*check)(unsigned), unsigned argument) {
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        lines_logged = 0;
        check(argument);
        close_disk();
        _exit(0);
    }
    int status = -1;
    require(waitpid(child, &status, 0) == child && status == 0);
}

static void check_with_call_refused(unsigned number) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ARRAY_COUNT(filter), filter};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    open_disk(automatic);
    check_slower_path("threads", strerror(EPERM), "seccomp");
}

TEST(threads_take_over_when_a_sandbox_refuses_io_uring) {
    in_child(check_with_call_refused, SYS_io_uring_setup);
    in_child(check_with_call_refused, SYS_io_uring_enter);
    in_child(check_with_call_refused, SYS_io_uring_register);
}

static void check_with_little_memlock(unsigned arena_bytes) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0};
    require(syscall(SYS_capget, &header, held) == 0);
    held[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    require(syscall(SYS_capset, &header, held) == 0);
    require(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){MIB, MIB}) == 0);
    struct iovec regions[] = {{memory, 4 * PAGE}, {map_repeated(arena_bytes), arena_bytes}};
    open_disk((struct disk_options){.memory = regions, .memory_count = 2, .poller_core = -1});
    check_slower_path("io_uring", "memlock limit is 1 MiB", "ulimit -l");
}

TEST(the_ring_goes_on_unregistered_under_a_low_memlock_limit) {
    open_disk(automatic);
    skip_if_slower();
    close_disk();
    in_child(check_with_little_memlock, 2 * MIB);
    in_child(check_with_little_memlock, 66 * MIB);
}

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, start, remove_files)

int main(void) {
    const struct CMUnitTest tests[] = {
        DISK_TEST(threads_take_over_when_a_sandbox_refuses_io_uring),
        DISK_TEST(the_ring_goes_on_unregistered_under_a_low_memlock_limit),
        DISK_TEST(threads_continue_what_was_cut_or_interrupted),
        DISK_TEST(the_ring_continues_what_was_cut_or_not_taken),
        DISK_TEST(one_flush_is_one_submission),
        DISK_TEST(requests_wait_for_a_large_arena_and_then_use_its_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
