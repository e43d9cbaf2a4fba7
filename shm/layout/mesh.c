#include "shm/layout/mesh.h"

#include "shm/base/bytes.h"
#include "shm/layout/box.h"

/* The indices that a rank has of one dimension, in its local order. */
struct runs {
    struct bytes spans;
    int64_t length;
};

static size_t run_count(const struct runs *runs) {
    return runs->spans.size / sizeof(struct span);
}

static struct span *run_at(const struct runs *runs, size_t index) {
    return (struct span *)runs->spans.data + index;
}

static void add_run(struct runs *runs, struct span span) {
    size_t count = run_count(runs);
    runs->length += span.length;
    if (count > 0 && span_end(*run_at(runs, count - 1)) == span.offset)
        run_at(runs, count - 1)->length += span.length;
    else if (span.length > 0)
        bytes_append(&runs->spans, &span, sizeof span);
}

/* As torch.chunk cuts: all but the last are of one size, so the last ones can be empty. */
static struct span chunk_of(struct span whole, int64_t chunks, int64_t index) {
    int64_t size = whole.length / chunks + (whole.length % chunks != 0);
    if (size == 0 || index > whole.length / size)
        return (struct span){span_end(whole), 0};
    return (struct span){whole.offset + index * size, MIN(size, whole.length - index * size)};
}

static void shard(struct runs *runs, const struct tarena_placement *placement) {
    struct runs kept = {.spans.failed = runs->spans.failed};
    int64_t splits = MAX(placement->split_factor, 1);
    size_t run = 0;
    int64_t run_start = 0;
    for (int64_t split = 0; split < splits && !runs->spans.failed; split++) {
        struct span wanted = chunk_of(chunk_of((struct span){0, runs->length}, splits, split),
                                      placement->ranks, placement->coordinate);
        while (wanted.length > 0 && run < run_count(runs)) {
            struct span span = *run_at(runs, run);
            int64_t into = wanted.offset - run_start;
            if (into >= span.length) {
                run_start += span.length;
                run++;
                continue;
            }
            int64_t length = MIN(wanted.length, span.length - into);
            add_run(&kept, (struct span){span.offset + into, length});
            wanted = (struct span){wanted.offset + length, wanted.length - length};
        }
    }
    bytes_free(&runs->spans);
    *runs = kept;
}

static int check_placement(const struct tarena_placement *placement, size_t index, int ndim,
                           struct error *error) {
    if (placement->coordinate < 0 || placement->coordinate >= placement->ranks)
        return error_set(error, EINVAL, "coordinate %d is outside mesh dimension %zu, of %d ranks",
                         placement->coordinate, index, placement->ranks);
    if (placement->dim < TARENA_REPLICATE || placement->dim >= ndim)
        return error_set(error, EINVAL, "mesh dimension %zu shards dimension %d of a %d-D tensor",
                         index, placement->dim, ndim);
    if (placement->split_factor < 0 || placement->split_factor > TARENA_MAX_SHARDS)
        return error_set(error, EINVAL, "the split factor %d is not between 0 and %d",
                         placement->split_factor, TARENA_MAX_SHARDS);
    return 0;
}

/* Every run of each dimension with every run of the others, in the local tensor's order. */
static void combine(int ndim, const struct runs *runs, struct tarena_mesh_box *boxes,
                    size_t count) {
    size_t at[TARENA_MAX_DIMS] = {0};
    struct tarena_mesh_box box = {0};
    for (size_t i = 0; i < count; i++) {
        for (int dim = 0; dim < ndim; dim++) {
            box.offset[dim] = run_at(&runs[dim], at[dim])->offset;
            box.length[dim] = run_at(&runs[dim], at[dim])->length;
        }
        boxes[i] = box;
        for (int dim = ndim - 1; dim >= 0; dim--) {
            box.local_offset[dim] += box.length[dim];
            if (++at[dim] < run_count(&runs[dim]))
                break;
            at[dim] = 0;
            box.local_offset[dim] = 0;
        }
    }
}

static int count_boxes(int ndim, const struct runs *runs, struct error *error) {
    size_t count = 1;
    for (int dim = 0; dim < ndim; dim++) {
        if (runs[dim].spans.failed)
            return error_out_of_memory(error);
        count = MIN(count * run_count(&runs[dim]), TARENA_MAX_SHARDS + 1);
    }
    if (count > TARENA_MAX_SHARDS)
        return error_set(error, E2BIG, "these placements give a rank more than %d boxes",
                         TARENA_MAX_SHARDS);
    return (int)count;
}

int mesh_place(int ndim, const int64_t *shape, const struct tarena_placement *placements,
               size_t placement_count, int64_t *local_shape, struct tarena_mesh_box *boxes,
               size_t capacity, struct error *error) {
    struct runs runs[TARENA_MAX_DIMS] = {0};
    for (int dim = 0; dim < ndim; dim++)
        add_run(&runs[dim], (struct span){0, shape[dim]});
    int status = 0;
    for (size_t i = 0; i < placement_count && status == 0; i++) {
        status = check_placement(&placements[i], i, ndim, error);
        if (status == 0 && placements[i].dim != TARENA_REPLICATE)
            shard(&runs[placements[i].dim], &placements[i]);
    }
    if (status == 0)
        status = count_boxes(ndim, runs, error);
    if (status > 0)
        combine(ndim, runs, boxes, MIN((size_t)status, capacity));
    for (int dim = 0; dim < ndim; dim++) {
        if (status >= 0)
            local_shape[dim] = runs[dim].length;
        bytes_free(&runs[dim].spans);
    }
    return status;
}
