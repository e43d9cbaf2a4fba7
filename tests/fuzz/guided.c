/* libFuzzer's way into a harness. */
#include "tests/fuzz/harness.h"
#include "tests/fuzz/mutate.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    struct mutant mutant = {(char *)data, MIN(size, capacity), capacity, seed, LLVMFuzzerMutate};
    mutate(&mutant);
    return mutant.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    harness_run((struct text){(const char *)data, size});
    return 0;
}
