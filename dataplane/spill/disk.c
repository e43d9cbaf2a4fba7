#include "dataplane/spill/disk.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "dataplane/poller/log.h"
#include "dataplane/spill/disk_ring.h"

struct disk {
    int event_fd;
    int unreaped;
    bool has_ring;
    struct disk_ring ring;
    struct disk_threads transfers; /* in place of the ring */
    struct disk_threads folders;   /* one thread, so a save and a removal cannot cross */
    struct error why_threads;
};

static int start_engine(struct disk *disk, const struct disk_options *options,
                        const cpu_set_t *cores, struct error *error) {
    if (options->threads_only)
        error_format(&disk->why_threads, "--spill-io is threads; set it to auto for io_uring");
    else
        disk->has_ring =
            disk_ring_open(&disk->ring, disk->event_fd, cores, &disk->why_threads) == 0;
    if (disk->has_ring)
        return disk_memory_register(&disk->ring.memory, &disk->ring.uring, disk->event_fd, options,
                                    error);
    error_prefix(&disk->why_threads, "disk I/O runs on threads, which is slower: ");
    log_line(LOG_WARNING, "%s", disk->why_threads.message);
    return disk_threads_start(&disk->transfers, DISK_MAX_THREADS, disk->event_fd, cores, error);
}

int disk_open(const struct disk_options *options, struct disk **out, struct error *error) {
    struct disk *disk = calloc(1, sizeof *disk);
    if (!disk)
        return error_out_of_memory(error);
    disk->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (disk->event_fd < 0) {
        int status = error_from_errno(error, "cannot create an event descriptor for disk I/O");
        free(disk);
        return status;
    }
    cpu_set_t cores = disk_helper_cores(options->poller_core);
    int status = disk_threads_start(&disk->folders, 1, disk->event_fd, &cores, error);
    if (status == 0)
        status = start_engine(disk, options, &cores, error);
    if (status < 0)
        disk_close(disk);
    else
        *out = disk;
    return status;
}

void disk_close(struct disk *disk) {
    assert(disk->unreaped == 0);
    if (disk->has_ring)
        disk_ring_close(&disk->ring);
    disk_threads_stop(&disk->transfers);
    disk_threads_stop(&disk->folders);
    close(disk->event_fd);
    free(disk);
}

void disk_submit(struct disk *disk, struct disk_request *request) {
    assert(disk->unreaped < DISK_MAX_REQUESTS);
    disk->unreaped++;
    request->done_bytes = 0;
    if (request->action == DISK_SAVE || request->action == DISK_REMOVE)
        disk_threads_submit(&disk->folders, request);
    else if (disk->has_ring)
        disk_ring_submit(&disk->ring, request);
    else
        disk_threads_submit(&disk->transfers, request);
}

void disk_flush(struct disk *disk) {
    if (disk->has_ring)
        disk_ring_flush(&disk->ring);
}

struct disk_request *disk_reap(struct disk *disk) {
    if (disk->unreaped == 0)
        return NULL;
    struct disk_request *request = disk_threads_reap(&disk->folders);
    if (!request)
        request =
            disk->has_ring ? disk_ring_reap(&disk->ring) : disk_threads_reap(&disk->transfers);
    disk->unreaped -= request != NULL;
    return request;
}

int disk_event_fd(const struct disk *disk) {
    return disk->event_fd;
}

void disk_clear_event(struct disk *disk) {
    eventfd_t count;
    eventfd_read(disk->event_fd, &count);
}

struct disk_path disk_path(const struct disk *disk) {
    if (!disk->has_ring)
        return (struct disk_path){"threads", false, disk->why_threads.message};
    const struct disk_memory *memory = &disk->ring.memory;
    enum registration state = memory->state;
    return (struct disk_path){"io_uring", state == REGISTRATION_DONE,
                              state == REGISTRATION_FAILED ? memory->failure.message : ""};
}
