#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/arena_file.h"
#include "cli/support/statistics.h"
#include "shm/base/instance.h"
#include "shm/base/macros.h"

struct place {
    const char *folder;  /* of the arena's file; NULL if there is no hugetlbfs for it */
    uint64_t page_bytes; /* 0 if the kernel has no huge pages */
};

static uint64_t default_page_bytes(struct exam *exam) {
    return meminfo_bytes(exam, "Hugepagesize:");
}

static struct place place_in_mount(struct exam *exam) {
    const char *mount = huge_mount(exam);
    if (!mount)
        return (struct place){NULL, default_page_bytes(exam)};
    return (struct place){instance_folder(exam, mount),
                          page_bytes_at(exam, mount) ?: default_page_bytes(exam)};
}

static const char *pool_file(struct exam *exam, uint64_t page_bytes, const char *name) {
    return exam_text(exam, "/sys/kernel/mm/hugepages/hugepages-%" PRIu64 "kB/%s_hugepages",
                     page_bytes / KIB, name);
}

static uint64_t pool_count(struct exam *exam, uint64_t page_bytes, const char *name) {
    return strtoull(exam_read(exam, pool_file(exam, page_bytes, name)) ?: "0", NULL, 10);
}

/* False if there are too few. */
static bool check_pool(struct exam *exam, uint64_t page_bytes, enum verdict verdict) {
    uint64_t needed = align_up(exam->arena_bytes, page_bytes) / page_bytes;
    uint64_t free = pool_count(exam, page_bytes, "free");
    uint64_t spare = free - MIN(pool_count(exam, page_bytes, "resv"), free);
    if (spare >= needed)
        return true;
    uint64_t total = pool_count(exam, page_bytes, "nr") + needed - spare;
    const char *fix = page_bytes == default_page_bytes(exam)
                          ? exam_text(exam,
                                      "echo vm.nr_hugepages=%" PRIu64 " | sudo tee "
                                      "/etc/sysctl.d/60-tarena.conf | sudo sysctl -p -",
                                      total)
                          : exam_text(exam, "echo %" PRIu64 " | sudo tee %s", total,
                                      pool_file(exam, page_bytes, "nr"));
    exam_find(exam, verdict, fix, "an arena of %s needs %s of %s, and %s are free",
              size_format(exam->arena_bytes).text, figure_counted(needed, "page").text,
              size_format(page_bytes).text, figure_count(spare).text);
    return false;
}

/* False if the arena could not have huge pages there. */
static bool check_place(struct exam *exam, struct place place, enum verdict verdict) {
    if (place.page_bytes == 0) {
        exam_find(exam, verdict, exam_change(exam, "huge-pages", "off"),
                  "this kernel has no huge pages; use one with CONFIG_HUGETLBFS, or do without");
        return false;
    }
    bool enough = check_pool(exam, place.page_bytes, verdict);
    if (!place.folder)
        exam_find(
            exam, verdict,
            exam_text(
                exam,
                "sudo mkdir -p /mnt/tarena && sudo mount -t hugetlbfs -o uid=%u none /mnt/tarena",
                geteuid()),
            "no hugetlbfs that this user can write is mounted");
    return enough && place.folder;
}

static void check_running(struct exam *exam, const json_t *arena) {
    if (strcmp(text_at(arena, "backing"), "hugetlbfs") == 0) {
        exam_find(exam, VERDICT_OK, NULL, "the arena is in pages of %s",
                  size_at(arena, "page_bytes").text);
        return;
    }
    check_place(exam, place_in_mount(exam), VERDICT_WARNING);
    exam_find(exam, VERDICT_WARNING, destroy_arena(exam),
              "the arena is on tmpfs, in pages of %s. Moving it loses all that is not persisted",
              size_at(arena, "page_bytes").text);
}

void check_huge_pages(struct exam *exam) {
    const char *wanted = exam_setting(exam, "huge-pages", "auto");
    const char *folder = exam_setting(exam, "arena-dir", NULL);
    if (strcasecmp(wanted, "off") == 0) {
        exam_find(exam, VERDICT_SKIPPED, NULL, "they are turned off");
        return;
    }
    if (exam->stats) {
        check_running(exam, json_object_get(exam->stats, "arena"));
        return;
    }
    struct place place =
        folder ? (struct place){folder, page_bytes_at(exam, folder)} : place_in_mount(exam);
    bool required = strcasecmp(wanted, "on") == 0;
    struct stat kept;
    if (folder && place.page_bytes == 0)
        exam_find(
            exam, required ? VERDICT_FAULT : VERDICT_WARNING,
            exam_text(
                exam,
                "sudo mkdir -p %1$s && sudo mount -t hugetlbfs -o uid=$(id -u %2$s) none %1$s",
                exam_quote(exam, folder), exam_user(exam)),
            "arena-dir %s is not on hugetlbfs", folder);
    else if (place.folder && stat(exam_text(exam, "%s/" ARENA_FILE, place.folder), &kept) == 0 &&
             (uint64_t)kept.st_size >= exam->arena_bytes)
        exam_find(exam, VERDICT_OK, NULL, "the last daemon's arena is kept in %s", place.folder);
    else if (check_place(exam, place, required || folder ? VERDICT_FAULT : VERDICT_WARNING))
        exam_find(exam, VERDICT_OK, NULL, "enough pages of %s are free for an arena of %s",
                  size_format(place.page_bytes).text, size_format(exam->arena_bytes).text);
}
