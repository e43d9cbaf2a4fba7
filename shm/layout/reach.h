/* Which bytes of its shard a piece touches, for reading no more than those. */
#pragma once

#include "shm/layout/piece.h"

/* From the first byte to past the last, counted as the piece's offset is. */
struct reach {
    uint64_t low_bytes;
    uint64_t high_bytes;
};

struct reach piece_reach(const struct piece *piece);

/* Whether every gap between its elements is shorter than a block. */
bool piece_skips_no_block(const struct piece *piece, uint64_t block_bytes);

/* Sets a bit for each block that it touches. Block 0 starts at `start_bytes`, not past its reach.
 */
void piece_mark_blocks(const struct piece *piece, uint64_t block_bytes, uint64_t start_bytes,
                       uint64_t *bits);

/* The largest part that starts `skip` elements into the piece, in row-major order, and reaches over
 * at most `most_bytes`, which an element fits in. */
void piece_next_part(const struct piece *piece, int64_t skip, uint64_t most_bytes,
                     struct piece *part);
