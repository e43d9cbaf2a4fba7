/* io_uring, and the locked memory that its registered buffers need. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>
#include <linux/io_uring.h>

#include "cli/doctor/unit.h"
#include "cli/support/statistics.h"

static const char *raise_memlock(struct exam *exam) {
    if (!exam->unit)
        return "sudo prlimit --pid $$ --memlock=unlimited  # in the shell that starts tarenad";
    return exam_text(exam, "%s && %s", unit_add(exam, "LimitMEMLOCK=infinity"), unit_restart(exam));
}

/* NULL, with a finding, if it has none. */
static const json_t *running_spill(struct exam *exam) {
    const json_t *spill = json_object_get(exam->stats, "spill");
    if (json_is_object(spill))
        return spill;
    exam_find(exam, VERDICT_SKIPPED, NULL, "only spilling needs it");
    return NULL;
}

static void check_daemons_memlock(struct exam *exam, const json_t *spill) {
    const char *why = text_at(spill, "slower_because");
    if (flag_at(spill, "registered"))
        exam_find(exam, VERDICT_OK, NULL, "the arena is locked for io_uring");
    else if (strstr(why, "memlock"))
        exam_find(exam, VERDICT_WARNING, raise_memlock(exam), "%s", why);
    else
        exam_find(exam, VERDICT_SKIPPED, NULL, "%s",
                  *why ? why : "the arena is not locked for io_uring");
}

void check_memlock(struct exam *exam) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    struct size_text arena = size_format(exam->arena_bytes);
    if (exam->stats) {
        const json_t *spill = running_spill(exam);
        if (spill)
            check_daemons_memlock(exam, spill);
    } else if (json_array_size(exam->spill_folders) == 0) {
        exam_find(exam, VERDICT_SKIPPED, NULL, "only spilling needs it");
    } else if (exam->unit) {
        exam_find(exam, VERDICT_SKIPPED, NULL,
                  "the unit sets its own limit; ask again while it runs");
    } else if (limit.rlim_cur >= exam->arena_bytes || has_capability(CAP_IPC_LOCK)) {
        exam_find(exam, VERDICT_OK, NULL, "an arena of %s can be locked", arena.text);
    } else {
        exam_find(exam, VERDICT_WARNING, raise_memlock(exam),
                  "the limit is %s, and spilling costs more CPU unless all %s can be locked",
                  size_format(limit.rlim_cur).text, arena.text);
    }
}

/* An errno, or 0. */
static int try_ring(void) {
    struct io_uring_params parameters = {0};
    int fd = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (fd < 0)
        return errno;
    int code = syscall(SYS_io_uring_enter, fd, 0, 0, 0, NULL, 0) < 0 ? errno : 0;
    close(fd);
    return code ?: parameters.features & IORING_FEAT_RSRC_TAGS ? 0 : ENOSYS;
}

/* Of the daemon if it runs, and otherwise of this process. */
static bool has_seccomp_filter(struct exam *exam) {
    const char *path =
        exam_text(exam, "/proc/%s/status", exam->stats ? id_at(exam->stats, "pid").text : "self");
    return strstr(exam_read(exam, path) ?: "", "Seccomp:\t2");
}

static void report_refusal(struct exam *exam, const char *finding) {
    const char *disabled = exam_read(exam, "/proc/sys/kernel/io_uring_disabled") ?: "0";
    if (strcmp(disabled, "0") != 0)
        exam_find(exam, VERDICT_WARNING, "sudo sysctl kernel.io_uring_disabled=0", "%s", finding);
    else if (strstr(finding, "memlock") || strstr(finding, strerror(ENOMEM)))
        exam_find(exam, VERDICT_WARNING, raise_memlock(exam), "%s", finding);
    else if (has_seccomp_filter(exam))
        exam_find(
            exam, VERDICT_WARNING,
            "docker run --security-opt seccomp=PROFILE ...  # one that allows io_uring_setup, "
            "io_uring_enter and io_uring_register",
            "%s; a seccomp filter is in force", finding);
    else
        exam_find(exam, VERDICT_WARNING,
                  "sudo apt install linux-image-$(dpkg --print-architecture)  # 5.13 or later, and "
                  "reboot",
                  "%s", finding);
}

static void check_daemons_ring(struct exam *exam, const json_t *spill) {
    const char *why = text_at(spill, "slower_because");
    if (strcmp(text_at(spill, "engine"), "io_uring") == 0)
        exam_find(exam, VERDICT_OK, NULL, "the daemon uses it");
    else if (strstr(why, "io_uring is refused"))
        report_refusal(exam, why);
    else
        exam_find(exam, VERDICT_SKIPPED, NULL, "spill-io is threads");
}

void check_io_uring(struct exam *exam) {
    if (exam->stats) {
        const json_t *spill = running_spill(exam);
        if (spill)
            check_daemons_ring(exam, spill);
        return;
    }
    int code = try_ring();
    if (strcasecmp(exam_setting(exam, "spill-io", "auto"), "threads") == 0)
        exam_find(exam, VERDICT_SKIPPED, NULL, "spill-io is threads");
    else if (code == 0)
        exam_find(exam, VERDICT_OK, NULL, "it is allowed");
    else if (json_array_size(exam->spill_folders) == 0)
        exam_find(exam, VERDICT_SKIPPED, NULL, "it is refused, but only spilling needs it");
    else
        report_refusal(exam, exam_text(exam, "it is refused (%s), so spilling would use threads",
                                       strerror(code)));
}
