/* Whether the next start would take over the arena that there is, or could make a new one. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "cli/doctor/arena_file.h"
#include "cli/doctor/unit.h"
#include "cli/support/statistics.h"
#include "shm/base/instance.h"
#include "shm/base/macros.h"

#define SMALL_PAGES "/dev/shm"

struct arena_shape {
    uint64_t size_bytes;
    uint64_t page_bytes;
    bool huge;
};

static bool huge_pages_are(const struct exam *exam, const char *word) {
    return strcasecmp(exam_setting(exam, "huge-pages", "auto"), word) == 0;
}

/* False, with a finding, if a start would refuse it. */
static bool check_same(struct exam *exam, struct arena_shape arena, uint64_t wanted_bytes) {
    const char *asked = NULL;
    if (align_up(wanted_bytes, MAX(arena.page_bytes, 1)) != arena.size_bytes)
        asked = exam_text(exam, "%s", size_format(wanted_bytes).text);
    else if (huge_pages_are(exam, arena.huge ? "off" : "on"))
        asked = arena.huge ? "no huge pages" : "huge pages";
    if (asked)
        exam_find(exam, VERDICT_FAULT, destroy_arena(exam),
                  "the arena has %s on %s, and the next start would fail, as it asks for %s. Undo "
                  "that, or give up all that is not persisted",
                  size_format(arena.size_bytes).text, arena.huge ? "hugetlbfs" : "tmpfs", asked);
    return !asked;
}

static void check_running(struct exam *exam) {
    const json_t *arena = json_object_get(exam->stats, "arena");
    struct arena_shape shape = {exam->arena_bytes, number_at(arena, "page_bytes"),
                                strcmp(text_at(arena, "backing"), "hugetlbfs") == 0};
    /* A daemon that was started by hand may have its size from a flag. */
    uint64_t wanted_bytes = exam->unit ? GIB : shape.size_bytes;
    struct error error;
    if (exam_setting(exam, "arena", NULL))
        size_parse(exam_setting(exam, "arena", NULL), &wanted_bytes, &error);
    /* An empty one goes when its daemon stops. */
    if (number_at(arena, "used_bytes") == 0 &&
        number_at(json_object_get(exam->stats, "catalog"), "versions") == 0)
        exam_find(exam, VERDICT_OK, NULL, "it is empty");
    else if (check_same(exam, shape, wanted_bytes))
        exam_find(exam, VERDICT_OK, NULL, "a restart would keep it");
}

/* The folder of an arena that the last daemon has left, or NULL. Without a journal it is replaced.
 */
static const char *find_kept(struct exam *exam, struct stat *info) {
    const char *state = unit_state_folder(exam)
                            ?: exam_setting(exam, "state-dir", instance_folder(exam, SMALL_PAGES));
    if (access(exam_text(exam, "%s/" JOURNAL_FILE, state), F_OK) < 0 && errno == ENOENT)
        return NULL;
    const char *folders[] = {exam_setting(exam, "arena-dir", NULL),
                             instance_folder(exam, huge_mount(exam) ?: SMALL_PAGES),
                             instance_folder(exam, SMALL_PAGES)};
    for (size_t i = 0; i < ARRAY_COUNT(folders); i++)
        if (folders[i] && stat(exam_text(exam, "%s/" ARENA_FILE, folders[i]), info) == 0)
            return folders[i];
    return NULL;
}

static void check_kept(struct exam *exam, const char *folder, uint64_t size_bytes) {
    const char *given = exam_setting(exam, "arena-dir", folder);
    uint64_t huge_bytes = page_bytes_at(exam, folder);
    struct arena_shape shape = {size_bytes, huge_bytes ?: (uint64_t)getpagesize(), huge_bytes > 0};
    if (strcmp(given, folder) != 0)
        exam_find(exam, VERDICT_FAULT, exam_change(exam, "arena-dir", folder),
                  "the last daemon's is kept in %s, and not in %s", folder, given);
    else if (check_same(exam, shape, exam->arena_bytes))
        exam_find(exam, VERDICT_OK, NULL, "the last daemon's is kept in %s", folder);
}

static bool is_on_tmpfs(struct exam *exam, const char *folder) {
    struct statfs info;
    return statfs(exam_existing(exam, folder), &info) == 0 && info.f_type == TMPFS_MAGIC;
}

static void check_new(struct exam *exam) {
    const char *folder = exam_setting(exam, "arena-dir", NULL);
    bool is_huge = folder && page_bytes_at(exam, folder) > 0;
    bool may_be_huge = folder ? is_huge : !huge_pages_are(exam, "off");
    uint64_t room_bytes = MAX(meminfo_bytes(exam, "MemAvailable:"),
                              may_be_huge ? meminfo_bytes(exam, "Hugetlb:") : 0);
    if (folder && !is_huge && !is_on_tmpfs(exam, folder))
        exam_find(exam, VERDICT_FAULT, exam_change(exam, "arena-dir", SMALL_PAGES "/FOLDER"),
                  "arena-dir %s is on neither hugetlbfs nor tmpfs", folder);
    else if (is_huge && huge_pages_are(exam, "off"))
        exam_find(exam, VERDICT_FAULT, exam_change(exam, "huge-pages", "auto"),
                  "arena-dir %s is on hugetlbfs, and huge pages are turned off", folder);
    else if (room_bytes > 0 && exam->arena_bytes > room_bytes)
        exam_find(
            exam, VERDICT_FAULT,
            exam_change(exam, "arena", exam_text(exam, "%" PRIu64 "MiB", room_bytes / 2 / MIB)),
            "%s does not fit in the %s of available memory", size_format(exam->arena_bytes).text,
            size_format(room_bytes).text);
    else
        exam_find(exam, VERDICT_OK, NULL, "%s fits in memory", size_format(exam->arena_bytes).text);
}

void check_arena(struct exam *exam) {
    struct stat kept;
    const char *folder = exam->stats ? NULL : find_kept(exam, &kept);
    if (exam->stats)
        check_running(exam);
    else if (folder)
        check_kept(exam, folder, (uint64_t)kept.st_size);
    else
        check_new(exam);
}
