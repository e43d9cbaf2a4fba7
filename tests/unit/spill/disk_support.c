#include "tests/unit/spill/disk_support.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#define HANG_MS 60000

struct disk *disk;
char *memory;
int folder;
int file;
static char folder_name[32];

int make_files(void **state) {
    (void)state;
    require(mkdtemp(memcpy(folder_name, "disk-XXXXXX", sizeof "disk-XXXXXX")));
    folder = open(folder_name, O_RDONLY | O_DIRECTORY);
    file = openat(folder, "data", O_RDWR | O_CREAT, 0600);
    require(file >= 0 && unlinkat(folder, "data", 0) == 0);
    fcntl(file, F_SETFL, O_DIRECT);
    memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return 0;
}

/* Fails if anything was left in the folder. */
int remove_files(void **state) {
    (void)state;
    close_disk();
    munmap(memory, MEMORY_BYTES);
    close(file);
    close(folder);
    return rmdir(folder_name);
}

void open_disk(struct disk_options options) {
    struct iovec whole = {memory, MEMORY_BYTES};
    struct error error;
    if (!options.memory) {
        options.memory = &whole;
        options.memory_count = 1;
    }
    require_that(disk_open(&options, &disk, &error) == 0, "%s", error.message);
}

void close_disk(void) {
    if (disk)
        disk_close(disk);
    disk = NULL;
}

struct disk_request transfer(enum disk_action action, uint64_t offset_bytes,
                             const struct iovec *vectors, int count) {
    struct disk_request request = {.action = action,
                                   .fd = file,
                                   .offset_bytes = offset_bytes,
                                   .vectors = vectors,
                                   .vector_count = count,
                                   .status = 1};
    for (int i = 0; i < count; i++)
        request.size_bytes += vectors[i].iov_len;
    return request;
}

struct disk_request *await_request(void) {
    struct disk_request *request;
    while (!(request = disk_reap(disk))) {
        require(poll(&(struct pollfd){disk_event_fd(disk), POLLIN, 0}, 1, HANG_MS) != 0);
        disk_clear_event(disk);
    }
    return request;
}

int run_request(struct disk_request request) {
    disk_submit(disk, &request);
    disk_flush(disk);
    require(await_request() == &request);
    return request.status;
}

void check_round_trip(uint64_t seed, const struct iovec *vectors, int count) {
    for (int i = 0; i < count; i++)
        random_fill(seed + (uint64_t)i, vectors[i].iov_base, vectors[i].iov_len);
    assert_int_equal(run_request(transfer(DISK_WRITE, PAGE, vectors, count)), 0);
    off_t offset = PAGE;
    for (int i = 0; i < count; i++) {
        struct iovec vector = vectors[i];
        memset(vector.iov_base, 0, vector.iov_len);
        offset += pread(file, vector.iov_base, vector.iov_len, offset);
        require(random_matches(seed + (uint64_t)i, vector.iov_base, vector.iov_len));
        memset(vector.iov_base, 0, vector.iov_len);
    }
    assert_int_equal(run_request(transfer(DISK_READ, PAGE, vectors, count)), 0);
    for (int i = 0; i < count; i++)
        require(random_matches(seed + (uint64_t)i, vectors[i].iov_base, vectors[i].iov_len));
}
