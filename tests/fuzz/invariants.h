/* What the rest of the daemon takes for granted of a catalog, wherever it came from. */
#pragma once

#include "dataplane/catalog/catalog.h"

struct survey {
    uint64_t digest;      /* of all that a restart has to keep */
    struct bytes extents; /* a pointer to each, once */
};

/* Aborts if anything is amiss. Free `extents` afterwards. */
struct survey survey_catalog(struct catalog *catalog, const uint64_t *file_bytes, uint32_t files);

static inline size_t survey_count(const struct survey *survey) {
    return survey->extents.size / sizeof(void *);
}

static inline struct extent *survey_extent(const struct survey *survey, size_t index) {
    return ((struct extent **)survey->extents.data)[index];
}
