/* What an export takes from a version, and in which part and order each tensor is written. */
#pragma once

#include <jansson.h>

#include "cli/arguments/options.h"
#include "shm/layout/selection.h"

struct planned_tensor {
    const struct tarena_tensor_info *stored;
    const struct selection *selection; /* NULL: all of it */
    int32_t dtype;                     /* in the file */
    int32_t ndim;
    int64_t shape[TARENA_MAX_DIMS];
    uint64_t size_bytes;
    size_t position; /* in the version */
};

struct planned_part {
    const struct planned_tensor *tensors;
    size_t count;
    uint64_t size_bytes; /* of the tensors */
};

struct plan {
    tarena_list *listing; /* what the tensors' `stored` point into */
    struct selection selection;
    struct planned_tensor *tensors;
    size_t tensor_count;
    size_t cast_count;
    uint64_t size_bytes;
    struct planned_part *parts; /* at least one */
    size_t part_count;
    json_t *metadata; /* or NULL */
};

/* Follows --tensor, --slice and --dtype. A part has at most `max_part_bytes`, unless one tensor
 * alone has more. Free the plan even if this fails. */
int plan_make(tarena_reader *reader, const struct options *options, uint64_t max_part_bytes,
              struct plan *plan, struct error *error);

void plan_free(struct plan *plan);
