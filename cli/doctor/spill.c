#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "cli/doctor/unit.h"
#include "cli/support/statistics.h"
#include "shm/base/instance.h"
#include "shm/base/macros.h"

#define NEARLY_FULL_PERCENT 95

static const char *mount_a_drive(struct exam *exam, const char *folder) {
    return exam_text(
        exam, "sudo mount /dev/DRIVE %s  # an SSD with ext4 or XFS, while tarenad is stopped",
        exam_quote(exam, folder));
}

static bool check_access(struct exam *exam, const char *folder, const char *existing) {
    struct stat info;
    struct statvfs mount;
    bool made_by_systemd = exam->unit && unit_owns(exam, folder);
    if (stat(existing, &info) == 0 && !S_ISDIR(info.st_mode))
        exam_find(exam, VERDICT_FAULT,
                  exam_text(exam, "sudo mv -n %1$s %1$s.old", exam_quote(exam, existing)),
                  "%s is not a folder", existing);
    else if (statvfs(existing, &mount) == 0 && mount.f_flag & ST_RDONLY)
        exam_find(exam, VERDICT_FAULT,
                  exam_text(exam, "sudo mount -o remount,rw \"$(findmnt -no TARGET -T %s)\"",
                            exam_quote(exam, existing)),
                  "%s is on a read-only file system", folder);
    else if (!made_by_systemd && !exam_may_write(exam, existing))
        exam_find(exam, VERDICT_FAULT,
                  exam_text(exam, "sudo install -d -m 700 -o %s %s", exam_user(exam),
                            exam_quote(exam, folder)),
                  "user %s cannot write in %s", exam_user(exam), existing);
    else if (exam->unit && !made_by_systemd && !unit_may_write(exam, folder))
        exam_find(exam, VERDICT_FAULT,
                  unit_add(exam, exam_text(exam, "ReadWritePaths=\"%s\"", existing)),
                  "the sandbox of %s.service makes %s read-only", exam->unit, folder);
    else
        return true;
    return false;
}

/* The file has no name, so nothing is left. */
static bool refuses_direct(const char *folder) {
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    bool refuses = fd >= 0 && fcntl(fd, F_SETFL, O_DIRECT) < 0 && errno == EINVAL;
    if (fd >= 0)
        close(fd);
    return refuses;
}

/* Virtual disks say that they spin whatever is behind them. */
static bool spins(struct exam *exam, const char *folder) {
    struct stat info;
    if (stat(folder, &info) < 0)
        return false;
    const char *device =
        exam_text(exam, "/sys/dev/block/%u:%u", major(info.st_dev), minor(info.st_dev));
    if (exam_read(exam, exam_text(exam, "%s/partition", device)))
        device = exam_text(exam, "%s/..", device);
    return strcmp(exam_read(exam, exam_text(exam, "%s/queue/rotational", device)) ?: "", "1") ==
               0 &&
           exam_read(exam, exam_text(exam, "%s/device/model", device));
}

static bool check_drive(struct exam *exam, const char *folder, const char *existing) {
    struct statfs info = {0};
    statfs(existing, &info);
    uint32_t type = (uint32_t)info.f_type;
    const char *problem = NULL;
    if (type == TMPFS_MAGIC || type == RAMFS_MAGIC)
        problem = "is in memory, so spilling frees none, and nothing persists";
    else if (type == NFS_SUPER_MAGIC)
        problem = "is on NFS, so every read crosses the network";
    else if (refuses_direct(existing))
        problem = "refuses O_DIRECT, so its data is copied through the page cache";
    else if (spins(exam, existing))
        problem = "is on a spinning disk";
    if (problem)
        exam_find(exam, VERDICT_WARNING, mount_a_drive(exam, folder), "%s %s", folder, problem);
    return !problem;
}

static const char *folder_at(const struct exam *exam, size_t index) {
    return json_string_value(json_array_get(exam->spill_folders, index)) ?: "";
}

static struct stat existing_info(struct exam *exam, const char *folder) {
    struct stat info = {0};
    stat(exam_existing(exam, folder), &info);
    return info;
}

/* The folders on one file system share what is free there. With what an earlier daemon's file has.
 */
static uint64_t room_in(struct exam *exam, const char *folder, const char *existing) {
    dev_t device = existing_info(exam, folder).st_dev;
    size_t sharers = 0;
    for (size_t i = 0; i < json_array_size(exam->spill_folders); i++)
        sharers += existing_info(exam, folder_at(exam, i)).st_dev == device;
    struct statvfs mount = {0};
    struct stat kept = {0};
    statvfs(existing, &mount);
    stat(exam_text(exam, "%s/" SPILL_FILE, folder), &kept);
    return (uint64_t)mount.f_bavail * mount.f_frsize / MAX(sharers, 1) +
           (uint64_t)kept.st_blocks * 512;
}

static bool is_same_folder(const char *left, const char *right) {
    struct stat first, second;
    return strcmp(left, right) == 0 ||
           (stat(left, &first) == 0 && stat(right, &second) == 0 && first.st_dev == second.st_dev &&
            first.st_ino == second.st_ino);
}

/* It asks without taking the lock, which would be in the way of a daemon that is starting. */
static bool is_in_use(struct exam *exam, const char *folder) {
    int fd = open(exam_text(exam, "%s/" SPILL_FILE, folder), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    bool locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (fd >= 0)
        close(fd);
    return locked;
}

/* Whether the folder at that index would be this daemon's alone. */
static bool check_unshared(struct exam *exam, size_t index) {
    const char *folder = folder_at(exam, index);
    const char *problem = is_in_use(exam, folder) ? "is in use by another tarenad" : NULL;
    for (size_t i = 0; i < index; i++)
        problem = is_same_folder(folder_at(exam, i), folder) ? "is given twice" : problem;
    if (problem)
        exam_find(exam, VERDICT_FAULT,
                  exam_text(exam, "sudoedit %s  # and change that spill-dir",
                            exam_quote(exam, exam->config)),
                  "%s %s", folder, problem);
    return !problem;
}

static bool check_room(struct exam *exam, const char *folder, uint64_t room_bytes) {
    size_t folders = json_array_size(exam->spill_folders);
    uint64_t size_bytes = 0;
    struct error error;
    size_parse(exam_setting(exam, "spill-size", "0"), &size_bytes, &error);
    uint64_t share_bytes = MAX(size_bytes / folders, MIB);
    uint64_t fitting_mib = room_bytes / 10 * 9 / MIB * folders;
    if (room_bytes < share_bytes)
        exam_find(exam, VERDICT_FAULT,
                  fitting_mib > 0 ? exam_change(exam, "spill-size",
                                                exam_text(exam, "%" PRIu64 "MiB", fitting_mib))
                                  : mount_a_drive(exam, folder),
                  "%s needs %s, and has room for %s", folder, size_format(share_bytes).text,
                  size_format(room_bytes).text);
    return room_bytes >= share_bytes;
}

static void check_folder(struct exam *exam, const char *folder) {
    const char *existing = exam_existing(exam, folder);
    if (exam->stats && strcmp(existing, folder) != 0) {
        exam_find(exam, VERDICT_SKIPPED, NULL, "the daemon's %s cannot be seen from here", folder);
        return;
    }
    if (!exam->stats && !check_access(exam, folder, existing))
        return;
    uint64_t room_bytes = room_in(exam, folder, existing);
    bool fits = exam->stats || check_room(exam, folder, room_bytes);
    if (check_drive(exam, folder, existing) && fits)
        exam_find(exam, VERDICT_OK, NULL, "%s is on a drive with room for %s", folder,
                  size_format(room_bytes).text);
}

static void check_use(struct exam *exam, const json_t *spill) {
    if (number_at(spill, "failed_reads") + number_at(spill, "failed_writes") > 0)
        exam_find(exam, VERDICT_FAULT, "sudo dmesg --level=err,warn  # names the drive to replace",
                  "%s and %s have failed", counted_at(spill, "failed_reads", "read").text,
                  counted_at(spill, "failed_writes", "write").text);
    if (percent_used(spill) >= NEARLY_FULL_PERCENT)
        exam_find(exam, VERDICT_WARNING,
                  exam_change(
                      exam, "spill-size",
                      exam_text(exam, "%" PRIu64 "MiB", 2 * number_at(spill, "size_bytes") / MIB)),
                  "%s of %s is in use", size_at(spill, "used_bytes").text,
                  size_at(spill, "size_bytes").text);
}

void check_spill(struct exam *exam) {
    if (json_array_size(exam->spill_folders) == 0)
        exam_find(exam, VERDICT_SKIPPED, NULL,
                  "there is no spill-dir, so nothing spills or persists");
    for (size_t i = 0; i < json_array_size(exam->spill_folders); i++)
        if (exam->stats || check_unshared(exam, i))
            check_folder(exam, folder_at(exam, i));
    check_use(exam, json_object_get(exam->stats, "spill"));
}
