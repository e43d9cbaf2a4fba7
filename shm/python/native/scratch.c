#include "shm/python/native/scratch.h"

/* Small enough that malloc reuses blocks, and does not map and fault in new ones. */
#define BLOCK_WORDS 4096

struct scratch_block {
    struct scratch_block *next;
    int64_t words[];
};

struct scratch_reference {
    struct scratch_reference *next;
    PyObject *object;
};

void scratch_init(struct scratch *scratch) {
    scratch->next = scratch->first_words;
    scratch->free_words = sizeof(scratch->first_words) / sizeof(int64_t);
    scratch->blocks = NULL;
    scratch->references = NULL;
}

void scratch_clear(struct scratch *scratch) {
    struct scratch_reference *reference = scratch->references;
    struct scratch_block *block = scratch->blocks;
    scratch_init(scratch);

    /* A DLPack deleter may run Python code, which must not find an exception set. */
    PyObject *class, *exception, *traceback;
    PyErr_Fetch(&class, &exception, &traceback);
    for (; reference != NULL; reference = reference->next)
        Py_DECREF(reference->object);
    PyErr_Restore(class, exception, traceback);

    while (block != NULL) {
        struct scratch_block *next = block->next;
        PyMem_Free(block);
        block = next;
    }
}

void *scratch_take(struct scratch *scratch, size_t count, size_t size_bytes) {
    size_t words = (count * size_bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (words > scratch->free_words) {
        size_t block_words = Py_MAX(words, BLOCK_WORDS);
        struct scratch_block *block = PyMem_Malloc(sizeof(*block) + block_words * sizeof(int64_t));
        if (block == NULL) {
            PyErr_NoMemory();
            return NULL;
        }
        block->next = scratch->blocks;
        scratch->blocks = block;
        scratch->next = block->words;
        scratch->free_words = block_words;
    }
    void *memory = scratch->next;
    scratch->next += words;
    scratch->free_words -= words;
    return memory;
}

PyObject *scratch_own(struct scratch *scratch, PyObject *object) {
    if (object == NULL)
        return NULL;
    struct scratch_reference *reference = scratch_take(scratch, 1, sizeof(*reference));
    if (reference == NULL) {
        Py_DECREF(object);
        return NULL;
    }
    *reference = (struct scratch_reference){scratch->references, object};
    scratch->references = reference;
    return object;
}
