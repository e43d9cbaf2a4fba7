/* What every engine must do. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/spill/disk_support.h"

static bool threads_only;

static int start(void **state) {
    make_files(state);
    open_disk((struct disk_options){.threads_only = threads_only, .poller_core = -1});
    return 0;
}

TEST(bytes_come_back_from_one_vector_and_from_many) {
    check_round_trip(1, &(struct iovec){memory + PAGE, MIB}, 1);
    check_round_trip(2, (struct iovec[]){{memory + MIB, 3 * PAGE}, {memory, 0}, {memory, PAGE}}, 3);
    assert_int_equal(run_request(transfer(DISK_READ, 0, NULL, 0)), 0);
}

TEST(more_vectors_than_one_call_takes) {
    static struct iovec vectors[IOV_MAX + 2];
    require(fcntl(file, F_SETFL, 0) == 0);
    for (size_t i = 0; i < ARRAY_COUNT(vectors); i++)
        vectors[i] = (struct iovec){memory + 32 * i, 24};
    check_round_trip(3, vectors, ARRAY_COUNT(vectors));
}

static void run_full_queue(enum disk_action action) {
    static struct iovec vectors[DISK_MAX_REQUESTS];
    static struct disk_request requests[DISK_MAX_REQUESTS];
    bool reaped[DISK_MAX_REQUESTS] = {0};
    for (uint64_t i = 0; i < DISK_MAX_REQUESTS; i++) {
        vectors[i] = (struct iovec){memory + i * PAGE, PAGE};
        requests[i] = transfer(action, (DISK_MAX_REQUESTS - i) * PAGE, &vectors[i], 1);
        disk_submit(disk, &requests[i]);
    }
    disk_flush(disk);
    for (int i = 0; i < DISK_MAX_REQUESTS; i++) {
        struct disk_request *request;
        while (!(request = disk_reap(disk))) /* spinning, with no system call */
            cpu_relax();
        require(request->status == 0 && !reaped[request - requests]);
        reaped[request - requests] = true;
    }
    assert_null(disk_reap(disk));
}

TEST(a_spinning_poller_reaps_a_full_queue) {
    random_fill(4, memory, DISK_MAX_REQUESTS * PAGE);
    run_full_queue(DISK_WRITE);
    memset(memory, 0, MEMORY_BYTES);
    run_full_queue(DISK_READ);
    require(random_matches(4, memory, DISK_MAX_REQUESTS * PAGE));
}

static bool event_is_set(int timeout_ms) {
    int count;
    while ((count = poll(&(struct pollfd){disk_event_fd(disk), POLLIN, 0}, 1, timeout_ms)) < 0)
        continue;
    return count == 1;
}

TEST(the_event_stays_until_it_is_cleared) {
    struct disk_request sync = {.action = DISK_SYNC, .fd = file, .status = 1};
    require(!event_is_set(0));
    disk_submit(disk, &sync);
    disk_flush(disk);
    require(event_is_set(60000) && event_is_set(0));
    require(disk_reap(disk) == &sync && sync.status == 0);
    disk_clear_event(disk);
    require(!event_is_set(0));
}

TEST(reading_past_the_end_is_an_error) {
    struct iovec vector = {memory, 2 * PAGE};
    assert_int_equal(run_request(transfer(DISK_WRITE, 0, &vector, 1)), 0);
    assert_int_equal(run_request(transfer(DISK_READ, PAGE, &vector, 1)), -EIO);
    assert_int_equal(run_request(transfer(DISK_READ, MIB, &vector, 1)), -EIO);
    require(ftruncate(file, PAGE + 100) == 0);
    assert_int_equal(run_request(transfer(DISK_READ, 0, &vector, 1)), -EIO);
}

TEST(failures_keep_their_errno) {
    struct disk_request request = transfer(DISK_WRITE, 0, &(struct iovec){memory, PAGE}, 1);
    request.fd = open("/dev/full", O_WRONLY);
    assert_int_equal(run_request(request), -ENOSPC);
    close(request.fd);
    request.fd = -1;
    request.name = "name";
    for (request.action = DISK_READ; request.action <= DISK_REMOVE; request.action++)
        assert_int_equal(run_request(request), -EBADF);
}

TEST(a_punch_frees_its_range_and_no_more) {
    struct iovec vector = {memset(memory, 1, MIB), MIB};
    struct stat before;
    struct stat after;
    assert_int_equal(run_request(transfer(DISK_WRITE, 0, &vector, 1)), 0);
    require(fstat(file, &before) == 0);
    struct disk_request punch = {
        .action = DISK_PUNCH, .fd = file, .offset_bytes = PAGE, .size_bytes = MIB - 2 * PAGE};
    assert_int_equal(run_request(punch), 0);
    require(fstat(file, &after) == 0 && after.st_blocks < before.st_blocks / 2);
    assert_int_equal(run_request(transfer(DISK_READ, 0, &vector, 1)), 0);
    for (size_t at = 0; at < MIB; at++)
        require(memory[at] == (at < PAGE || at >= MIB - PAGE));
}

static struct disk_request saving(const char *name, const struct iovec *vectors, int count) {
    return (struct disk_request){
        .action = DISK_SAVE, .fd = folder, .name = name, .vectors = vectors, .vector_count = count};
}

static void check_contents(const char *name, const char *wanted) {
    char text[32] = {0};
    int fd = openat(folder, name, O_RDONLY);
    assert_int_equal(read(fd, text, sizeof text - 1), strlen(wanted));
    assert_string_equal(text, wanted);
    close(fd);
}

TEST(a_save_replaces_a_file_and_what_a_crash_left) {
    struct iovec words[] = {{"first ", 6}, {"second", 6}};
    assert_int_equal(run_request(saving("v", words, 2)), 0);
    check_contents("v", "first second");
    require(renameat(folder, "v", folder, "v" DISK_UNFINISHED_SUFFIX) == 0);
    assert_int_equal(run_request(saving("v", words + 1, 1)), 0);
    check_contents("v", "second");
    assert_int_equal(run_request(saving("v", NULL, 0)), 0);
    check_contents("v", "");
    require(unlinkat(folder, "v", 0) == 0);
}

TEST(a_failed_save_leaves_the_old_file_and_nothing_else) {
    assert_int_equal(run_request(saving("v", &(struct iovec){"old", 3}, 1)), 0);
    assert_int_equal(run_request(saving("v", &(struct iovec){NULL, 3}, 1)), -EFAULT);
    check_contents("v", "old");
    require(unlinkat(folder, "v", 0) == 0 && mkdirat(folder, "d", 0700) == 0);
    assert_int_equal(run_request(saving("d", &(struct iovec){"new", 3}, 1)), -EISDIR);
    require(unlinkat(folder, "d", AT_REMOVEDIR) == 0);
    char name[NAME_MAX] = {0};
    assert_int_equal(run_request(saving(memset(name, 'n', NAME_MAX - 1), NULL, 0)), -ENAMETOOLONG);
}

TEST(removals_follow_saves_and_may_find_nothing) {
    struct disk_request removal = {.action = DISK_REMOVE, .fd = folder, .name = "v", .status = 1};
    struct disk_request requests[] = {saving("v", &(struct iovec){"x", 1}, 1), removal, removal};
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++)
        disk_submit(disk, &requests[i]);
    disk_flush(disk);
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++)
        require(await_request() == &requests[i] && requests[i].status == 0);
    require(faccessat(folder, "v", F_OK, 0) < 0);
}

/* False for a thread that is not a helper, or has ended. */
static bool read_helper_status(const char *id, char *text, size_t size_bytes) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", id);
    int fd = open(path, O_RDONLY);
    ssize_t count = read(fd, text, size_bytes - 1);
    text[MAX(count, 0)] = '\0';
    close(fd);
    return strstr(text, "\ttarenad-disk\n") || strstr(text, "\tiou-wrk");
}

TEST(helpers_keep_off_the_pollers_core_and_take_no_signals) {
    cpu_set_t allowed;
    cpu_set_t cores = {0};
    int core = sched_getcpu();
    CPU_SET(core, &cores);
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    require(sched_setaffinity(0, sizeof cores, &cores) == 0);
    open_disk((struct disk_options){.threads_only = threads_only, .poller_core = core});
    require(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    assert_int_equal(run_request((struct disk_request){.action = DISK_SYNC, .fd = file}), 0);
    if (CPU_COUNT(&allowed) > 1)
        CPU_CLR(core, &allowed);

    int helpers = 0;
    char text[4096];
    DIR *threads = opendir("/proc/self/task");
    require(threads);
    for (struct dirent *entry; (entry = readdir(threads));) {
        if (!read_helper_status(entry->d_name, text, sizeof text) ||
            sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof cores, &cores) < 0)
            continue;
        helpers++;
        /* The kernel's workers are not confined to a lone spare core. */
        require(CPU_EQUAL(&cores, &allowed) ||
                (strstr(text, "\tiou-wrk") && CPU_COUNT(&allowed) == 1));
        const char *blocked = strstr(text, "SigBlk:");
        require(blocked && strtoull(blocked + strlen("SigBlk:"), NULL, 16) >> (SIGTERM - 1) & 1);
    }
    closedir(threads);
    require(helpers >= 2);
}

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, start, remove_files)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(helpers_keep_off_the_pollers_core_and_take_no_signals,
                                        make_files, remove_files),
        DISK_TEST(bytes_come_back_from_one_vector_and_from_many),
        DISK_TEST(more_vectors_than_one_call_takes),
        DISK_TEST(a_spinning_poller_reaps_a_full_queue),
        DISK_TEST(the_event_stays_until_it_is_cleared),
        DISK_TEST(reading_past_the_end_is_an_error),
        DISK_TEST(failures_keep_their_errno),
        DISK_TEST(a_punch_frees_its_range_and_no_more),
        DISK_TEST(a_save_replaces_a_file_and_what_a_crash_left),
        DISK_TEST(a_failed_save_leaves_the_old_file_and_nothing_else),
        DISK_TEST(removals_follow_saves_and_may_find_nothing),
    };
    /* The kernel's workers outlive their ring, so none may start before a test of placement. */
    threads_only = true;
    int failed = cmocka_run_group_tests_name("threads", tests, NULL, NULL);
    threads_only = false;
    return failed + cmocka_run_group_tests_name("io_uring", tests, NULL, NULL);
}
