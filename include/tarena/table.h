/* Embedding tables: mutable rows that every client of a store shares.
 *
 * No reader sees a torn row, and each write or update is applied exactly once. Sums are taken in
 * float32 and in a fixed order. The rules of <tarena/tarena.h> hold, and these errors are added:
 *
 *   ERANGE       an id outside the table; the message gives its position
 *   EEXIST       a table of that name exists, or with TARENA_EXIST_OK one of another kind
 *   ENODATA      the table's rows were lost in a reboot, and it has no persisted snapshot
 *   EIDRM        the table's rows were lost since this handle was opened; open it again
 *   EBUSY        the table is being restored, or its restore was cut short
 *   EINPROGRESS  the change is decided, and will be finished once a host or a disk is back. Do not
 *                repeat it
 *   ETIMEDOUT    it is unknown whether the change was made; see `token`
 *
 * A handle outlives its daemon, and any number of threads may use it. A blocking call that the
 * daemon's death cuts short is sent again, and still applies once.
 */
#ifndef TARENA_TABLE_H
#define TARENA_TABLE_H

#include <tarena/tarena.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TARENA_MAX_TABLES 16384         /* in one store */
#define TARENA_MAX_TABLE_SHARDS 1024    /* of one table */
#define TARENA_MAX_TABLE_NAME_BYTES 960 /* so that a snapshot's tensors have names */
#define TARENA_MAX_TABLE_CALLS 4096     /* in one submission */
#define TARENA_MAX_IDS 268435456        /* and bags, in one call */

typedef struct tarena_table tarena_table;

enum tarena_optimizer {
    TARENA_SGD = 0,             /* w -= lr * g */
    TARENA_ROWWISE_ADAGRAD = 1, /* m += mean(g * g); w -= lr * g / (sqrt(m) + eps) */
};

enum tarena_table_sharding {
    TARENA_WHOLE = 0,
    TARENA_BY_ROWS = 1,
    TARENA_BY_COLUMNS = 2,
};

/* Shards follow each other in the order given. A host may have several. */
struct tarena_table_shard {
    size_t size;
    const char *host; /* NULL or "": the client's own */
    int64_t length;   /* rows or columns, and may be 0. TARENA_EVEN: an equal part of the rest */
    /* The share of its rows that the arena caches; the rest are on disk. 0: the table's. */
    double load_factor;
};

#define TARENA_EVEN (-1)
#define TARENA_EXIST_OK                                                      \
    0x1U /* open the table if it exists with this shape, dtype and optimizer \
          */

struct tarena_table_options {
    size_t size;
    uint32_t flags; /* TARENA_EXIST_OK */
    int32_t dtype;  /* float32, float16 or bfloat16. 0: float32 */
    int64_t rows;
    int64_t dim;
    int32_t optimizer;
    int32_t sharding;
    /* Rows start uniform between these two, so by default as zeros. A value depends only on the
     * seed, its row and its column. The seed also drives the rounding of half-precision rows. */
    float low;
    float high;
    uint64_t seed;
    double load_factor; /* below 1, the rows are on disk behind a cache. 0: 1 */
    const struct tarena_table_shard *shards; /* NULL: one, on this host */
    size_t shard_count;
    /* If set, the rows come from there, as in tarena_table_restore(). */
    tarena_reader *source;
    const char *source_name;
    struct tarena_array source_rows; /* or, unless its dtype is 0, as in tarena_table_load() */
};

enum tarena_table_state {
    TARENA_TABLE_READY = 0,
    TARENA_TABLE_LOADING = 1,     /* a restore is under way, or was cut short */
    TARENA_TABLE_LOST = 2,        /* some shard's host has rebooted */
    TARENA_TABLE_UNREACHABLE = 3, /* some shard's host does not answer */
};

struct tarena_table_shard_info {
    const char *host; /* "" outside a cluster */
    int64_t offset;   /* its first row or column */
    int64_t length;
    double load_factor; /* 1 if it is resident */
    /* These are 0 if its host does not answer. */
    uint64_t arena_bytes;
    uint64_t disk_bytes;
    uint64_t hits; /* these three: rows of a cache, since its daemon started */
    uint64_t misses;
    uint64_t write_backs;
    int32_t state;
    uint32_t reserved;
};

struct tarena_table_info {
    const char *name;
    int64_t rows;
    int64_t dim;
    int32_t dtype;
    int32_t optimizer;
    int32_t sharding;
    int32_t state;
    float low;
    float high;
    uint64_t seed;
    uint64_t steps; /* updates so far */
    uint64_t shards;
};

/* Creates a table on all of its hosts, or on none. */
int tarena_table_create(tarena_client *client, const char *name,
                        const struct tarena_table_options *options, tarena_table **table);

/* A table whose rows were lost in a reboot first returns to its last persisted snapshot. */
int tarena_table_open(tarena_client *client, const char *name, tarena_table **table);

/* The table as it was when it was opened. Good until it is closed. */
const struct tarena_table_info *tarena_table_info(const tarena_table *table);

void tarena_table_close(tarena_table *table);

/* Open handles give -ENOENT from then on. Snapshots stay. */
int tarena_table_delete(tarena_client *client, const char *name);

/* Tables whose names start with `prefix`, which may be NULL, in byte order, as they are now. */
int tarena_list_tables(tarena_client *client, const char *prefix, tarena_list **tables);
const struct tarena_table_info *tarena_list_table_at(const tarena_list *list, size_t index);

/* A shard of a table from either of those calls, good as long as that; NULL past the end. */
const struct tarena_table_shard_info *tarena_table_shard_at(const struct tarena_table_info *table,
                                                            size_t index);

/* ---- Rows ---- */

enum tarena_table_action {
    TARENA_GATHER = 1,   /* values[ids, dim], of the table's dtype, get the rows */
    TARENA_POOL = 2,     /* values[bags, dim], of float32, get each bag's sum; 0 if it is empty */
    TARENA_WRITE = 3,    /* the rows get values[ids, dim]. Of a repeated id, the last wins */
    TARENA_UPDATE = 4,   /* one optimizer step, for gradients in values[ids or bags, dim] */
    TARENA_PREFETCH = 5, /* brings the rows into the cache, as far as they fit */
};

/* How repeated ids are handled. The results are the same. */
enum tarena_table_strategy {
    TARENA_AUTO = 0,
    TARENA_DIRECT = 1,
    TARENA_UNIQUE = 2, /* sort, fetch or reduce each row once, expand */
};

#define TARENA_MEAN 0x1U        /* a bag's sum is divided by its length. Not with weights */
#define TARENA_HAS_PADDING 0x2U /* `padding_id` is left out of bags, their lengths, and updates */

/* An array that is absent has a dtype of 0. Any array may have any strides, and lie anywhere.
 * `values` that lie in a buffer of tarena_empty(), with their rows unbroken, are not copied; after
 * -EINPROGRESS or an unknown outcome, such a buffer must stay as it is until a later call on the
 * table has succeeded. */
struct tarena_table_call {
    size_t size;
    tarena_table *table;
    int32_t action;
    int32_t strategy;
    uint32_t flags; /* TARENA_MEAN, TARENA_HAS_PADDING */
    uint32_t reserved;
    struct tarena_array ids;     /* int32 or int64, of one dimension */
    struct tarena_array offsets; /* the same; B bags have B + 1, from 0 to the number of ids */
    struct tarena_array weights; /* float32, one for each id; only with offsets */
    struct tarena_array values;  /* gradients are float32, float16 or bfloat16 */
    int64_t padding_id;
    float learning_rate;
    float epsilon;
    /* If not 0, a write or an update with the same token as one of the table's last 1,000 succeeds
     * and changes nothing. So a call whose outcome is unknown can be repeated. Draw it at random:
     * all clients share a table's tokens, and a restore forgets none. */
    uint64_t token;
    /* Instead of `values`, a gather or a pool may have its result put in a new buffer. */
    tarena_buffer **result;
};

/* Runs the calls in order, on any tables of one client. All ids and offsets are checked first, so
 * a bad one changes nothing. After a later failure, the message says which calls were made.
 * Lookups on other hosts' shards overlap, unless a change lies between them. */
int tarena_table_run(const struct tarena_table_call *calls, size_t count);

/* Ids, offsets and weights are read before it returns. These submissions on one queue run in
 * order. */
int tarena_table_run_submit(tarena_queue *queue, uint64_t tag,
                            const struct tarena_table_call *calls, size_t count);

/* ---- Snapshots ---- */

/* Adds the table to a pending version, as the tensors NAME.weight, NAME.steps and for Adagrad
 * NAME.moments. A NULL name means the table's. They hold every update that was acknowledged before
 * the call, and no part of any other. Updates wait meanwhile. */
int tarena_writer_put_table(tarena_writer *writer, tarena_table *table, const char *name);
int tarena_writer_put_table_submit(tarena_queue *queue, uint64_t tag, tarena_writer *writer,
                                   tarena_table *table, const char *name);

/* Short for write, put_table, commit and close. A NULL set is named after the table. */
int tarena_table_snapshot(tarena_table *table, const char *set,
                          const struct tarena_write_options *options, uint64_t *version);

/* Replaces all rows with a snapshot of any sharding, or with a plain tensor of the table's shape,
 * which resets the optimizer's state. A NULL name means the table's, or else the version's only
 * snapshot or tensor. Shapes and dtypes are checked before any row changes. */
int tarena_table_restore(tarena_table *table, tarena_reader *reader, const char *name);

/* The same from an array of the table's shape and dtype, with any strides. It passes through the
 * arena a few megabytes at a time. */
int tarena_table_load(tarena_table *table, const struct tarena_array *rows);

#ifdef __cplusplus
}
#endif

#endif
