/* Where the daemon's arena would be, as tarenad chooses it. */
#pragma once

#include "cli/doctor/exam.h"

/* A size from /proc/meminfo, such as "Hugepagesize:", or 0. */
uint64_t meminfo_bytes(struct exam *exam, const char *key);

/* 0 if it is not on hugetlbfs. */
uint64_t page_bytes_at(struct exam *exam, const char *folder);

/* The hugetlbfs that it would use, or NULL. */
const char *huge_mount(struct exam *exam);

/* Its own folder in a mount. */
const char *instance_folder(struct exam *exam, const char *mount);

/* The command that gives up the arena at this socket, and no other. */
const char *destroy_arena(struct exam *exam);
