/* One run of `doctor`: what it knows of the daemon, and what the checks have found. */
#pragma once

#include <jansson.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED, /* it does not apply, or cannot be told from here */
    VERDICT_WARNING, /* tarenad works, but more slowly than it could */
    VERDICT_FAULT,   /* tarenad would not start, or part of it does not work */
    VERDICTS,
};

struct exam {
    const char *socket;
    const char *config; /* the file, or NULL */
    json_t *settings;   /* by key, the values that the file gives, as an array */
    json_t *stats;      /* NULL without a running daemon. With one, they count and not the file */
    const char *unit;   /* whose file it is, or NULL. It brings its own user, limits and mount */

    /* From either. */
    uint64_t arena_bytes;
    int poller_core; /* -1 if it is not pinned */
    cpu_set_t cores; /* with the workers' */
    const json_t *spill_folders;

    const char *check; /* the one that is running */
    json_t *findings;
    json_t *strings; /* see exam_text() */
    size_t counts[VERDICTS];
};

/* A string that lasts as long as the exam. */
const char *exam_text(struct exam *exam, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* `fix` is a command, and NULL only if nothing is wrong. */
void exam_find(struct exam *exam, enum verdict verdict, const char *fix, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The file's last value, or `otherwise`. */
const char *exam_setting(const struct exam *exam, const char *key, const char *otherwise);

/* The command that changes a setting. */
const char *exam_change(struct exam *exam, const char *key, const char *value);

/* As one word for a shell, in which nothing is invisible. */
const char *exam_quote(struct exam *exam, const char *word);

/* The text of a small file without its last line end, or NULL. */
const char *exam_read(struct exam *exam, const char *path);

/* Gives a program's wait status, or a negative errno. `*output` has both of its streams. */
int exam_run(struct exam *exam, const char *const *command, const char **output);

/* The path itself, or the nearest folder above it that exists. */
const char *exam_existing(struct exam *exam, const char *path);

/* Who the daemon would be, as a name or a number. */
const char *exam_user(struct exam *exam);
bool exam_may_write(const struct exam *exam, const char *path);

/* Reads a list such as "3,8-11". Gives its first, or -1. NULL is an empty list. */
int cores_parse(const char *list, cpu_set_t *cores);
const char *cores_format(struct exam *exam, const cpu_set_t *cores);

void check_arena(struct exam *exam);
void check_huge_pages(struct exam *exam);
void check_memlock(struct exam *exam);
void check_io_uring(struct exam *exam);
void check_numa(struct exam *exam);
void check_cores(struct exam *exam);
void check_spill(struct exam *exam);
void check_port(struct exam *exam);
void check_etcd(struct exam *exam);

/* Of this process. */
bool has_capability(int capability);

/* The PCI address that `nic` is, as sysfs spells it, or NULL. */
const char *exam_pci_address(struct exam *exam);
