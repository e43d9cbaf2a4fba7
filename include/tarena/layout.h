/* tarena's geometry: which elements of a tensor each rank holds under a sharding.
 *
 * These calls need no daemon, keep no state, and report errors as <tarena/tarena.h> describes.
 * Sizes and offsets count elements.
 */
#ifndef TARENA_LAYOUT_H
#define TARENA_LAYOUT_H

#include <tarena/tarena.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Device meshes, as in PyTorch's DTensor ---- */

#define TARENA_REPLICATE (-1)

/* One dimension of a mesh, and how the tensor is placed along it. Shard(d) cuts what the earlier
 * mesh dimensions left of dimension d as torch.chunk does. With a split factor, as in
 * _StridedShard, that is first cut into so many chunks, and a rank gets its part of each. */
struct tarena_placement {
    int32_t ranks;        /* along this mesh dimension */
    int32_t coordinate;   /* of the rank in question */
    int32_t dim;          /* of the tensor, or TARENA_REPLICATE */
    int32_t split_factor; /* 0 or 1: a plain Shard */
};

/* A box of the whole tensor, and where it is in the rank's local tensor. */
struct tarena_mesh_box {
    int64_t offset[TARENA_MAX_DIMS];
    int64_t length[TARENA_MAX_DIMS];
    int64_t local_offset[TARENA_MAX_DIMS];
};

/* Stores the local tensor's shape and up to `capacity` of its boxes, and returns how many boxes it
 * has: 0 if it is empty, and more than one only with a split factor. */
int tarena_layout_mesh(int32_t ndim, const int64_t *shape,
                       const struct tarena_placement *placements, size_t placement_count,
                       int64_t *local_shape, struct tarena_mesh_box *boxes, size_t capacity);

/* ---- Ragged shards ----
 *
 * The first `prefix_dims` dimensions of a tensor are flattened into rows. Each part, normally a
 * rank, owns a range of a flat buffer in proportion to its entry in `units`, which may be 0.
 */

struct tarena_ragged {
    size_t size;
    int32_t prefix_dims;
    uint32_t parts;
    const int64_t *units; /* one for each part. NULL: all 1 */
};

struct tarena_param {
    const char *name; /* may be NULL outside a bucket */
    int32_t ndim;
    const int64_t *shape;
};

/* RaggedShard: the buffer is one tensor, whose rows must divide by the sum of the units. Part p
 * owns elements [bounds[p], bounds[p + 1]), so `bounds` has parts + 1 entries. */
int tarena_layout_ragged(const struct tarena_param *param, const struct tarena_ragged *sharding,
                         int64_t *bounds);

/* GroupedRaggedShard: the buffer is a bucket of parameters, one after the other. Each starts, at
 * param_offsets[i], on a multiple of the least common multiple of their rows' sizes, and the end
 * is padded so that every bound falls on one too. A part that would own only padding is -EINVAL,
 * and leaves the outputs written. */
int tarena_layout_grouped(const struct tarena_param *params, size_t count,
                          const struct tarena_ragged *sharding, int64_t *param_offsets,
                          int64_t *bounds);

/* What one part has of one parameter: whole rows, perhaps none. */
struct tarena_share {
    int64_t first;       /* element of the parameter */
    int64_t count;       /* of elements */
    int64_t local_first; /* element of the part's range */
    int32_t ndim;
    int64_t shape[TARENA_MAX_DIMS]; /* the rows, and then the dimensions after the prefix */
};

/* Intersects the parameter at `param_offset` of a buffer with the range [start, end). */
int tarena_layout_share(const struct tarena_param *param, int32_t prefix_dims, int64_t param_offset,
                        int64_t start, int64_t end, struct tarena_share *share);

#define TARENA_MAX_RANGE_BOXES (2 * TARENA_MAX_DIMS - 1)

/* A box of the whole tensor whose elements follow each other in row-major order. */
struct tarena_range_box {
    int64_t offset[TARENA_MAX_DIMS];
    int64_t length[TARENA_MAX_DIMS];
    int64_t local_first; /* element of the range */
};

/* Cuts elements [first, first + count) of a tensor into boxes, for a put or a get, and returns how
 * many. `boxes` has room for TARENA_MAX_RANGE_BOXES. */
int tarena_layout_range(int32_t ndim, const int64_t *shape, int64_t first, int64_t count,
                        struct tarena_range_box *boxes);

/* ---- Buckets in the arena ---- */

#define TARENA_MAX_BUCKET_PARAMS 65536

struct tarena_bucket {
    size_t size;
    const char *name; /* on which the ranks meet; it is no tensor's */
    int32_t dtype;
    uint32_t flags; /* TARENA_NO_ZEROING */
    const struct tarena_param *params;
    size_t param_count;
    const struct tarena_ragged *sharding;
    uint32_t part; /* the caller's. Each has one owner, so the holders of replicas stay out */
    uint32_t reserved;
};

/* Joins a grouped bucket, which is one buffer in the arena for all ranks, and gives the caller's
 * range of it as a 1-D reservation. Every parameter becomes a tensor of the version with one
 * shard, so any slice of it can be a view. Ranks that disagree on the bucket fail the version, and
 * so does a part with elements that nobody takes, or a put of one of the parameters. */
int tarena_writer_bucket(tarena_writer *writer, const struct tarena_bucket *bucket,
                         tarena_buffer **range);
int tarena_writer_bucket_submit(tarena_queue *queue, uint64_t tag, tarena_writer *writer,
                                const struct tarena_bucket *bucket, tarena_buffer **range);

#ifdef __cplusplus
}
#endif

#endif
