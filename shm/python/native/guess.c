#include "shm/python/native/guess.h"

#define SLOTS 256
#define LARGEST_BYTES 262144 /* beyond this, the copy dwarfs the round trips */

struct guess {
    size_t key;
    bool confirmed; /* seen twice in a row, so a tensor that keeps changing is never guessed */
    struct tarena_tensor_info info; /* only dtype, ndim and shape */
};

static struct guess guesses[SLOTS];

const struct tarena_tensor_info *guess_find(size_t key) {
    const struct guess *guess = &guesses[key % SLOTS];
    return guess->key == key && guess->confirmed ? &guess->info : NULL;
}

void guess_learn(size_t key, const struct tarena_tensor_info *info) {
    struct guess *guess = &guesses[key % SLOTS];
    size_t shape_bytes = (size_t)info->ndim * sizeof(info->shape[0]);
    guess->confirmed = guess->key == key && info->size_bytes <= LARGEST_BYTES &&
                       guess->info.dtype == info->dtype && guess->info.ndim == info->ndim &&
                       memcmp(guess->info.shape, info->shape, shape_bytes) == 0;
    guess->key = key;
    guess->info.dtype = info->dtype;
    guess->info.ndim = info->ndim;
    memcpy(guess->info.shape, info->shape, shape_bytes);
}
