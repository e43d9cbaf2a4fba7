#include "shm/layout/shard_index.h"

#include <errno.h>
#include <stdlib.h>

#include "shm/base/bytes.h"

#define LEAF (-1)

/* Nodes are in pre-order, so a node's lower child follows it. */
struct node {
    int64_t split; /* a leaf: its cell's offset among the cells */
    uint32_t upper;
    int32_t dim;
};

struct shard_index {
    const char *cells;
    struct node nodes[];
};

struct builder {
    int ndim;
    const struct span *const *boxes;
    bool *used;
    struct span region[TARENA_MAX_DIMS];
    struct bytes nodes;
    struct bytes cells;
    struct bytes members; /* a stack of lists: the boxes that meet each region on the path */
    int64_t *edges;
    int64_t *elements; /* of each box */
    int64_t work_left; /* bounds the time that the poller can spend here */
};

static uint32_t member(const struct builder *builder, size_t at) {
    return ((const uint32_t *)builder->members.data)[at];
}

static int64_t median(int64_t *values, int64_t count) {
    int64_t middle = count / 2;
    for (int64_t low = 0, high = count - 1; low < high;) {
        int64_t pivot = values[middle];
        int64_t left = low;
        int64_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                int64_t swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        if (right < middle)
            low = left;
        if (left > middle)
            high = right;
    }
    return values[middle];
}

/* Splits at a median edge, in the dimension where that cuts through the fewest boxes. Some edge is
 * inside the region, since the members meet it and not all contain it. */
static struct node choose_split(struct builder *builder, size_t first, size_t end) {
    struct node best = {0};
    size_t fewest_cut = SIZE_MAX;
    for (int dim = 0; dim < builder->ndim && fewest_cut > 0; dim++) {
        int64_t edges = 0;
        for (size_t at = first; at < end; at++) {
            struct span span = builder->boxes[member(builder, at)][dim];
            if (span.offset > builder->region[dim].offset)
                builder->edges[edges++] = span.offset;
            if (span_end(span) < span_end(builder->region[dim]))
                builder->edges[edges++] = span_end(span);
        }
        if (edges == 0)
            continue;
        int64_t split = median(builder->edges, edges);
        size_t cut = 0;
        for (size_t at = first; at < end; at++) {
            struct span span = builder->boxes[member(builder, at)][dim];
            cut += span.offset < split && split < span_end(span);
        }
        if (cut < fewest_cut) {
            fewest_cut = cut;
            best = (struct node){.split = split, .dim = dim};
        }
    }
    return best;
}

static int add_leaf(struct builder *builder, uint32_t box) {
    struct node leaf = {.split = (int64_t)builder->cells.size, .dim = LEAF};
    struct shard_cell cell = {builder->boxes[box]};
    bytes_append(&builder->nodes, &leaf, sizeof leaf);
    bytes_append(&builder->cells, &cell, sizeof cell);
    bytes_append(&builder->cells, builder->region, sizeof(struct span) * (size_t)builder->ndim);
    builder->used[box] = true;
    builder->work_left -= 8; /* cells cost memory too */
    return builder->nodes.failed || builder->cells.failed ? -ENOMEM : 0;
}

/* Stored versions rely on this rule: it gives the same bytes however the tree is cut, and whether
 * or not the boxes that lose everywhere are left out. */
static uint32_t winner(const struct builder *builder, size_t first, size_t end) {
    uint32_t best = member(builder, first);
    for (size_t at = first + 1; at < end; at++)
        if (builder->elements[member(builder, at)] > builder->elements[best])
            best = member(builder, at);
    return best;
}

/* Covers builder->region with the members from `first` to the top of the stack. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than SHARD_INDEX_DEPTH
static int cover(struct builder *builder, size_t first) {
    size_t end = builder->members.size / sizeof(uint32_t);
    if (first == end)
        return -ENODATA;
    builder->work_left -= (int64_t)(end - first);
    if (builder->work_left < 0)
        return -E2BIG;
    uint32_t best = winner(builder, first, end);
    if (box_contains(builder->ndim, builder->boxes[best], builder->region))
        return add_leaf(builder, best);

    struct node node = choose_split(builder, first, end);
    size_t self = builder->nodes.size / sizeof node;
    bytes_append(&builder->nodes, &node, sizeof node);
    struct span whole = builder->region[node.dim];
    struct span halves[] = {{whole.offset, node.split - whole.offset},
                            {node.split, span_end(whole) - node.split}};
    for (int half = 0; half < 2; half++) {
        for (size_t at = first; at < end; at++) {
            uint32_t box = member(builder, at);
            struct span span = builder->boxes[box][node.dim];
            if (half == 0 ? span.offset < node.split : span_end(span) > node.split)
                bytes_append(&builder->members, &box, sizeof box);
        }
        if (builder->nodes.failed || builder->members.failed)
            return -ENOMEM;
        ((struct node *)builder->nodes.data)[self].upper =
            (uint32_t)(builder->nodes.size / sizeof node);
        builder->region[node.dim] = halves[half];
        int status = cover(builder, end);
        if (status < 0)
            return status;
        builder->members.size = end * sizeof(uint32_t);
    }
    builder->region[node.dim] = whole;
    return 0;
}

static int pack(const struct builder *builder, struct shard_index **out) {
    struct shard_index *index = malloc(sizeof *index + builder->nodes.size + builder->cells.size);
    if (!index)
        return -ENOMEM;
    char *cells = mempcpy(index->nodes, builder->nodes.data, builder->nodes.size);
    index->cells = memcpy(cells, builder->cells.data, builder->cells.size);
    *out = index;
    return 0;
}

int shard_index_build(struct shard_index **index, int ndim, const int64_t *shape,
                      const struct span *const *boxes, uint32_t count, bool *used,
                      struct span *hole) {
    struct builder builder = {
        .ndim = ndim,
        .boxes = boxes,
        .used = used,
        .edges = malloc((3 * (size_t)count + 1) * sizeof(int64_t)),
        .work_left = 128 * (int64_t)count + 4000000,
    };
    if (!builder.edges)
        return -ENOMEM;
    builder.elements = builder.edges + 2 * (size_t)count;
    box_of_shape(ndim, shape, builder.region);
    for (uint32_t box = 0; box < count; box++) {
        used[box] = false;
        builder.elements[box] = box_elements(ndim, boxes[box]);
        bytes_append(&builder.members, &box, sizeof box);
    }
    int status = builder.members.failed ? -ENOMEM : cover(&builder, 0);
    if (status == -ENODATA)
        memcpy(hole, builder.region, sizeof *hole * (size_t)ndim);
    if (status == 0)
        status = pack(&builder, index);
    free(builder.edges);
    bytes_free(&builder.nodes);
    bytes_free(&builder.cells);
    bytes_free(&builder.members);
    return status;
}

void shard_search_start(struct shard_search *search, const struct shard_index *index) {
    search->index = index;
    search->depth = 1;
    search->stack[0] = 0;
}

const struct shard_cell *shard_search_next(struct shard_search *search) {
    if (search->depth == 0)
        return NULL;
    const struct node *nodes = search->index->nodes;
    const struct node *node = &nodes[search->stack[--search->depth]];
    while (node->dim != LEAF) {
        struct span wanted = search->region[node->dim];
        bool lower = wanted.offset < node->split;
        if (lower && span_end(wanted) > node->split)
            search->stack[search->depth++] = node->upper;
        node = lower ? node + 1 : &nodes[node->upper];
    }
    return (const struct shard_cell *)(search->index->cells + node->split);
}
