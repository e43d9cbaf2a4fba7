/* A slice of a tensor that a request names, and the shards that hold it. */
#pragma once

#include "dataplane/ops/op.h"
#include "shm/layout/piece.h"

struct pick {
    struct wire_pick header;
    const struct tensor *tensor;
    struct selection selection;
};

/* version_find_tensor(), with an error. */
int pick_find_tensor(struct error *error, const struct version *version, struct text name,
                     const struct tensor **tensor);

/* Takes a pick up to its destination, and resolves it. */
int pick_take(struct error *error, const struct version *version, struct cursor *body,
              struct pick *pick);

/* Puts the tensor's name in front of the error, and gives `status`. */
int tensor_blame(struct error *error, const struct version *version, const struct tensor *tensor,
                 int status);

static inline int pick_blame(struct error *error, const struct version *version,
                             const struct pick *pick, int status) {
    return tensor_blame(error, version, pick->tensor, status);
}

/* Goes through the disjoint pieces of a pick, and can be put aside between them. */
struct piece_walk {
    const struct shard *only; /* of a tensor without an index, until it has been visited */
    struct shard_search search;
};

static inline void piece_walk_start(struct piece_walk *walk, const struct pick *pick) {
    const struct tensor *tensor = pick->tensor;
    bool any = pick->selection.elements > 0;
    walk->only = any && !tensor->index ? tensor->shards : NULL;
    walk->search.depth = 0;
    if (any && tensor->index) {
        selection_bounds(&pick->selection, walk->search.region);
        shard_search_start(&walk->search, tensor->index);
    }
}

static inline bool piece_walk_over(const struct piece_walk *walk) {
    return !walk->only && walk->search.depth == 0;
}

/* Visits one more cell of a walk that is not over. Gives its shard, with the piece counted from the
 * extent's start, or NULL if the slice's steps jump over it. */
static inline const struct shard *piece_walk_next(struct piece_walk *walk, const struct pick *pick,
                                                  struct piece *piece) {
    const struct shard *shard = walk->only;
    const struct shard_cell *cell = shard ? NULL : shard_search_next(&walk->search);
    walk->only = NULL;
    if (!shard)
        shard = shard_of_cell(cell);
    if (!piece_cut(piece, &pick->selection, cell ? cell->bounds : shard->box, shard->box,
                   pick->tensor->dtype))
        return NULL;
    piece->offset_bytes += shard->offset_bytes;
    return shard;
}
