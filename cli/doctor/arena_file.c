#include "cli/doctor/arena_file.h"

#include <libgen.h>
#include <limits.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include <linux/magic.h>

#include "cli/doctor/unit.h"
#include "shm/base/instance.h"
#include "shm/base/macros.h"

#define SERVICE_MOUNT "/run/tarenad/hugepages"

uint64_t meminfo_bytes(struct exam *exam, const char *key) {
    const char *line = strstr(exam_read(exam, "/proc/meminfo") ?: "", key);
    return line ? strtoull(line + strlen(key), NULL, 10) * KIB : 0;
}

uint64_t page_bytes_at(struct exam *exam, const char *folder) {
    struct statfs info;
    bool huge =
        statfs(exam_existing(exam, folder), &info) == 0 && (uint32_t)info.f_type == HUGETLBFS_MAGIC;
    return huge ? (uint64_t)info.f_bsize : 0;
}

const char *huge_mount(struct exam *exam) {
    if (exam->unit)
        return SERVICE_MOUNT;
    const char *found = NULL;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; mounts && !found && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "hugetlbfs") == 0 && exam_may_write(exam, mount->mnt_dir))
            found = exam_text(exam, "%s", mount->mnt_dir);
    if (mounts)
        endmntent(mounts);
    return found;
}

const char *instance_folder(struct exam *exam, const char *mount) {
    char given[PATH_MAX], folder[PATH_MAX] = "";
    snprintf(given, sizeof given, "%s", exam->socket);
    const char *slash = strrchr(exam->socket, '/');
    const char *lock = exam_text(exam, "%s/%s.lock", realpath(dirname(given), folder) ?: "",
                                 slash ? slash + 1 : exam->socket);
    return exam_text(exam, "%s/%s", mount, instance_name(lock).text);
}

const char *destroy_arena(struct exam *exam) {
    const char *state = unit_state_folder(exam);
    return exam_text(exam, "%starenad%s --socket %s%s --destroy  # %swhile it is stopped",
                     exam->unit ? "sudo -u tarena " : "",
                     exam->config ? exam_text(exam, " --config %s", exam_quote(exam, exam->config))
                                  : "",
                     exam_quote(exam, exam->socket),
                     state ? exam_text(exam, " --state-dir %s", exam_quote(exam, state)) : "",
                     exam->unit ? "" : "with its other flags, ");
}
