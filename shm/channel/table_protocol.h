/* The bodies of the requests about tables. protocol.h has the rules, and the list of requests. */
#pragma once

#include "shm/channel/protocol.h"
#include <tarena/table.h>

#define HOST_NAME_BYTES 64 /* with a NUL at least */

/* A definition: this, wire_table_shard[shards], text name. It is also what the daemon stores. In a
 * request to create, `id` is 0, and a shard may have no host, TARENA_EVEN and no offset. */
struct wire_table {
    uint64_t id; /* random, so a table that is created anew is another */
    int64_t rows;
    uint64_t seed;
    float low;
    float high;
    uint32_t dim;
    uint32_t shards;
    uint8_t dtype;
    uint8_t optimizer;
    uint8_t sharding;
    uint8_t reserved[5];
};
static_assert(sizeof(struct wire_table) == 48, "layout");

struct wire_table_shard {
    char host[HOST_NAME_BYTES];
    int64_t offset;
    int64_t length;
    double load_factor; /* above 0, and 1 if it is resident */
};
static_assert(sizeof(struct wire_table_shard) == 88, "layout");

/* Beside TARENA_EXIST_OK: the table starts as TARENA_TABLE_LOADING, and the client loads it. */
#define CREATE_TO_LOAD 0x100U

struct wire_table_create {
    uint64_t token; /* random, so that a request that is sent again finds its own table */
    uint32_t flags;
    uint32_t reserved;
};
static_assert(sizeof(struct wire_table_create) == 16, "layout");

/* A table entry: a definition, and one of these for each shard. */
struct wire_shard_status {
    uint64_t generation; /* changes when lost rows are replaced */
    uint64_t turn;       /* of the last change that it has finished */
    uint64_t steps;
    uint64_t load_turn; /* while it is loading: of the TABLE_BEGIN_LOAD */
    uint64_t arena_bytes;
    uint64_t disk_bytes;
    uint64_t hits;
    uint64_t misses;
    uint64_t write_backs;
    uint32_t state; /* enum tarena_table_state */
    uint32_t reserved;
};
static_assert(sizeof(struct wire_shard_status) == 80, "layout");

/* Follows the entry when a table is opened or created: this, text set, text name. Those name the
 * last persisted snapshot of a table that is not ready, and are otherwise empty. */
struct wire_table_opened {
    uint64_t version; /* of that snapshot, or 0 */
    uint32_t created; /* 1 if this request, or one with its token, made the table */
    uint32_t reserved;
};
static_assert(sizeof(struct wire_table_opened) == 16, "layout");

/* ---- Calls ---- */

/* Beside enum tarena_table_action. A restore is a begin, loads of all rows, and an end. */
enum {
    /* With CALL_IF_TURN, -EAGAIN if some shard has finished a turn after `turn`. */
    TABLE_BEGIN_LOAD = 64,
    /* The `ids` rows from `first_row` on get `values`, and their moments get `weights`, or zeros.
     * It and the end give -EBUSY unless `turn` is that of the last begin. */
    TABLE_LOAD = 65,
    TABLE_END_LOAD = 66, /* the table is ready, and has had `steps` updates */
    TABLE_FILL = 67,     /* the daemon's own: all rows get their initial values */
};

/* Beside TARENA_MEAN and TARENA_HAS_PADDING. */
#define CALL_RESENT 0x100U
#define CALL_IF_TURN 0x200U

enum operand_home {
    OPERAND_ABSENT = 0,
    OPERAND_INLINE = 1, /* only the ids, offsets and weights of a call that changes nothing */
    OPERAND_ARENA = 2,
    OPERAND_NEW = 3, /* only the values of a gather or a pool */
};

/* Elements are aligned, and those of a row follow each other. One with no elements needs no
 * handle. */
struct wire_operand {
    uint8_t home;
    uint8_t dtype;
    uint16_t reserved;
    uint32_t handle; /* from REQUEST_EMPTY */
    uint64_t offset_bytes;
};
static_assert(sizeof(struct wire_operand) == 16, "layout");

/* A call: this, and its inline operands in order, each padded to 8 bytes.
 *
 * A table remembers the last `sequence` of each of its last 1,024 senders, and passes over a change
 * that is not above it. So a sender has one request in flight. A change's operands have to stay as
 * they are until it is finished, since the next daemon may read them again. */
struct wire_table_call {
    uint64_t table;
    uint64_t generation; /* -EIDRM if it is not the table's, except for the actions of a restore */
    uint64_t sender;     /* not 0 for a change */
    uint64_t sequence;
    uint64_t known_turn; /* any turn from before the change was first sent, the later the better */
    uint64_t turn;
    uint64_t steps;
    int64_t first_row;
    int64_t padding_id;
    int64_t stride; /* from row to row of the values, in elements; not negative */
    uint32_t ids;
    uint32_t bags;
    float learning_rate;
    float epsilon;
    uint8_t action;
    uint8_t strategy;
    uint16_t flags;
    uint32_t reserved;
    struct wire_operand operands[4];
};
static_assert(sizeof(struct wire_table_call) == 168, "layout");

enum {
    OPERAND_IDS,
    OPERAND_OFFSETS,
    OPERAND_WEIGHTS,
    OPERAND_VALUES,
    OPERANDS
};

/* For each call: this, and with OPERAND_NEW a wire_buffer. */
struct wire_table_result {
    uint64_t turn;       /* a change's own, and otherwise 0 */
    uint64_t generation; /* after a change */
};
static_assert(sizeof(struct wire_table_result) == 16, "layout");

/* ---- Snapshots ---- */

/* What follows NAME. Steps are an int64 of no dimensions. The mark is an empty blob, and ends in
 * the table's id as 16 hexadecimal digits. */
#define SNAPSHOT_WEIGHT ".weight"
#define SNAPSHOT_MOMENTS ".moments"
#define SNAPSHOT_STEPS ".steps"
#define SNAPSHOT_MARK ".table."
