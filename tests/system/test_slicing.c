/* Seeded puts and gets of any sharding, slice, strides and cast, checked element by element. */
#include <stdio.h>

#include "shm/kernels/copy.h"
#include "tests/support/geometry.h"
#include "tests/system/harness.h"
#include "tests/unit/kernels/oracle.h"

#define RANKS 3
#define GETS_PER_TENSOR 4
#define UNTOUCHED 0xa5

struct tensor {
    int32_t dtype;
    int ndim;
    int64_t shape[TARENA_MAX_DIMS];
    int64_t elements;
    char *data;
    struct sharding sharding;
};

/* An array with random strides, and the memory round it. */
struct operand {
    struct tarena_array array;
    int64_t shape[TARENA_MAX_DIMS];
    int64_t strides[TARENA_MAX_DIMS];
    char *memory;
    size_t size_bytes;
    tarena_buffer *buffer;
};

static const int32_t floats[] = {TARENA_FLOAT32, TARENA_BFLOAT16, TARENA_FLOAT16};

static int32_t perhaps_cast(uint64_t *seed, int32_t dtype) {
    bool castable = dtype == floats[0] || dtype == floats[1] || dtype == floats[2];
    return castable && one_in(seed, 2) ? floats[random_in(seed, 0, 2)] : dtype;
}

static void convert(char *to, int32_t to_dtype, const char *from, int32_t from_dtype) {
    if (to_dtype == from_dtype) {
        memcpy(to, from, tarena_dtype_size(to_dtype));
        return;
    }
    uint32_t bits = 0;
    memcpy(&bits, from, tarena_dtype_size(from_dtype));
    bits = oracle_cast(to_dtype, from_dtype, bits);
    memcpy(to, &bits, tarena_dtype_size(to_dtype));
}

static void operand_open(uint64_t *seed, struct operand *operand, int32_t dtype, int ndim) {
    int order[TARENA_MAX_DIMS] = {0};
    bool plain = one_in(seed, 3);
    bool permuted = !plain && one_in(seed, 2);
    for (int i = 0; i < ndim; i++) {
        int64_t other = permuted ? random_in(seed, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
    }
    int64_t span = 1;
    int64_t origin = 0;
    for (int i = ndim - 1, gaps = 0; i >= 0; i--) {
        int64_t length = MAX(operand->shape[order[i]], 1);
        if (!plain && one_in(seed, 4) && gaps++ < 2)
            span += random_in(seed, 1, span);
        bool backwards = !plain && one_in(seed, 5);
        operand->strides[order[i]] = backwards ? -span : span;
        origin += backwards ? span * (length - 1) : 0;
        span *= length;
    }
    size_t lead = (size_t)random_in(seed, 0, 70);
    operand->size_bytes = lead + (size_t)span * tarena_dtype_size(dtype) + 64;
    operand->buffer = one_in(seed, 2) ? empty_bytes((int64_t)operand->size_bytes) : NULL;
    operand->memory = operand->buffer ? buffer_data(operand->buffer) : zeroed(operand->size_bytes);
    memset(operand->memory, UNTOUCHED, operand->size_bytes);
    operand->array =
        (struct tarena_array){operand->memory + lead + (size_t)origin * tarena_dtype_size(dtype),
                              dtype, ndim, operand->shape, plain ? NULL : operand->strides};
}

static void operand_close(struct operand *operand) {
    if (operand->buffer)
        tarena_buffer_release(operand->buffer);
    else
        free(operand->memory);
}

static char *element_of(const struct tarena_array *array, const int64_t *strides, int64_t number) {
    return (char *)array->data + strided_offset(number, array->ndim, array->shape, strides) *
                                     (int64_t)tarena_dtype_size(array->dtype);
}

/* Gives the box's elements. */
static int64_t put_box(uint64_t *seed, tarena_writer *writer, const struct tensor *given,
                       int32_t stored_dtype, const struct span *box) {
    struct operand source = {0};
    int64_t offset[TARENA_MAX_DIMS] = {0};
    int64_t strides[TARENA_MAX_DIMS] = {0};
    int64_t origin = 0;
    int64_t elements = 1;
    int64_t stride = 1;
    for (int dim = given->ndim - 1; dim >= 0; stride *= given->shape[dim--]) {
        source.shape[dim] = box[dim].length;
        offset[dim] = box[dim].offset;
        strides[dim] = stride;
        origin += offset[dim] * stride;
        elements *= box[dim].length;
    }
    operand_open(seed, &source, given->dtype, given->ndim);
    size_t size = tarena_dtype_size(given->dtype);
    for (int64_t i = 0; i < elements; i++) {
        int64_t at = origin + strided_offset(i, given->ndim, source.shape, strides);
        memcpy(element_of(&source.array, source.strides, i), given->data + (size_t)at * size, size);
    }
    struct tarena_put_item item = {sizeof item,
                                   "t",
                                   source.array,
                                   given->shape,
                                   offset,
                                   stored_dtype,
                                   one_in(seed, 5) ? TARENA_COPY_IN_LIBRARY : 0};
    assert_ok(tarena_writer_put(writer, &item, 1));
    operand_close(&source);
    return elements;
}

static void publish(uint64_t *seed, const struct tensor *given, int32_t stored_dtype) {
    const struct sharding *sharding = &given->sharding;
    tarena_writer *writers[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        struct tarena_write_options options = {.size = sizeof options,
                                               .flags = TARENA_HAS_STEP,
                                               .rank = rank,
                                               .world = RANKS,
                                               .keep = 1};
        assert_ok(tarena_write(tarenad.client, "set", &options, &writers[rank]));
    }
    int64_t before = figure("traffic", "put_bytes");
    int64_t distinct_elements = 0;
    int ranks[MOST_BOXES];
    for (int i = 0; i < sharding->count; i++) {
        int first = i;
        int copies = 0;
        for (int other = i - 1; other >= 0; other--) {
            if (memcmp(sharding->boxes[other], sharding->boxes[i], sizeof sharding->boxes[i]) ==
                0) {
                first = other;
                copies++;
            }
        }
        ranks[i] =
            copies == 0 ? (int)random_in(seed, 0, RANKS - 1) : (ranks[first] + copies) % RANKS;
        if (copies >= RANKS)
            continue;
        int64_t elements =
            put_box(seed, writers[ranks[i]], given, stored_dtype, sharding->boxes[i]);
        distinct_elements += copies == 0 ? elements : 0;
    }
    if (given->ndim > 0 && one_in(seed, 3)) {
        struct span nothing[TARENA_MAX_DIMS];
        memcpy(nothing, sharding->boxes[0], sizeof nothing);
        nothing[0] = (struct span){random_in(seed, 0, given->shape[0]), 0};
        put_box(seed, writers[0], given, stored_dtype, nothing);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        assert_ok(tarena_writer_commit(writers[rank], NULL));
        tarena_writer_close(writers[rank]);
    }
    assert_int_equal(figure("traffic", "put_bytes") - before,
                     distinct_elements * tarena_dtype_size(stored_dtype));
}

static void assert_slice(const struct tensor *tensor, const struct slicing *slicing,
                         const struct tarena_array *array, const int64_t *strides) {
    for (int64_t i = 0; i < slicing->elements; i++) {
        int64_t at =
            slicing->origin + strided_offset(i, slicing->ndim, slicing->shape, slicing->strides);
        char wanted[16];
        convert(wanted, array->dtype, tensor->data + (size_t)at * tarena_dtype_size(tensor->dtype),
                tensor->dtype);
        require(memcmp(element_of(array, strides, i), wanted, tarena_dtype_size(array->dtype)) ==
                0);
    }
}

static void assert_nothing_else_was_written(struct operand *operand, int64_t elements) {
    for (int64_t i = 0; i < elements; i++)
        memset(element_of(&operand->array, operand->strides, i), UNTOUCHED,
               tarena_dtype_size(operand->array.dtype));
    for (size_t at = 0; at < operand->size_bytes; at++)
        require((uint8_t)operand->memory[at] == UNTOUCHED);
}

static bool lies_in_one_shard(tarena_reader *reader, const struct tensor *tensor,
                              const struct slicing *slicing) {
    tarena_list *shards;
    assert_ok(tarena_list_shards(reader, "t", &shards));
    bool inside = slicing->elements == 0;
    for (size_t i = 0; i < tarena_list_count(shards) && !inside; i++) {
        struct span box[TARENA_MAX_DIMS];
        for (int dim = 0; dim < tensor->ndim; dim++)
            box[dim] = (struct span){tarena_list_shard_at(shards, i)->offset[dim],
                                     tarena_list_shard_at(shards, i)->length[dim]};
        inside = true;
        for (int64_t n = 0; n < slicing->elements && inside; n++) {
            int64_t index[TARENA_MAX_DIMS];
            int64_t at = strided_offset(n, slicing->ndim, slicing->shape, slicing->strides);
            unravel(slicing->origin + at, tensor->ndim, tensor->shape, index);
            inside = box_has(tensor->ndim, box, index);
        }
    }
    tarena_list_free(shards);
    return inside;
}

static void check_view(tarena_reader *reader, const struct tensor *tensor,
                       const struct slicing *slicing, const struct tarena_get_item *item) {
    tarena_buffer *view;
    if (!lies_in_one_shard(reader, tensor, slicing)) {
        assert_fails(tarena_reader_view(reader, item, &view), ENOTSUP, "cannot be a view");
        return;
    }
    assert_ok(tarena_reader_view(reader, item, &view));
    const struct tarena_array *array = tarena_buffer_array(view);
    assert_false(tarena_buffer_writable(view));
    assert_int_equal(array->dtype, tensor->dtype);
    assert_int_equal(array->ndim, slicing->ndim);
    assert_memory_equal(array->shape, slicing->shape, (size_t)array->ndim * sizeof(int64_t));
    assert_slice(tensor, slicing, array, array->strides);
    tarena_buffer_release(view);
}

static void check_gets(uint64_t *seed, const struct tensor *tensor) {
    struct slicing slicings[GETS_PER_TENSOR];
    struct operand operands[GETS_PER_TENSOR];
    struct tarena_get_item items[GETS_PER_TENSOR];
    int64_t bytes = figure("traffic", "get_bytes");
    int64_t daemon_bytes = figure("traffic", "daemon_copied_bytes");
    for (int i = 0; i < GETS_PER_TENSOR; i++) {
        random_slicing(seed, tensor->ndim, tensor->shape, &slicings[i]);
        memcpy(operands[i].shape, slicings[i].shape, sizeof operands[i].shape);
        operand_open(seed, &operands[i], perhaps_cast(seed, tensor->dtype), slicings[i].ndim);
        bool in_library = one_in(seed, 5);
        items[i] = (struct tarena_get_item){sizeof *items,
                                            "t",
                                            slicings[i].slices,
                                            slicings[i].slice_count,
                                            TARENA_CAST | (in_library ? TARENA_COPY_IN_LIBRARY : 0),
                                            operands[i].array};
        int64_t asked = slicings[i].elements * (int64_t)tarena_dtype_size(tensor->dtype);
        bytes += asked;
        daemon_bytes += operands[i].buffer && !in_library ? asked : 0;
    }
    tarena_reader *reader;
    assert_ok(tarena_read(tarenad.client, "set", NULL, &reader));
    assert_ok(tarena_get(tarenad.client, "set", items, 1, NULL));
    assert_ok(tarena_reader_get(reader, items + 1, GETS_PER_TENSOR - 1));
    assert_int_equal(figure("traffic", "get_bytes"), bytes);
    assert_int_equal(figure("traffic", "daemon_copied_bytes"), daemon_bytes);
    for (int i = 0; i < GETS_PER_TENSOR; i++) {
        assert_slice(tensor, &slicings[i], &operands[i].array, operands[i].strides);
        assert_nothing_else_was_written(&operands[i], slicings[i].elements);
        operand_close(&operands[i]);
        check_view(reader, tensor, &slicings[i], &items[i]);
    }
    tarena_reader_close(reader);
}

static void check_tensor(uint64_t seed, int64_t least_elements, int64_t most_elements) {
    struct tensor given = {.dtype = one_in(&seed, 2)
                                        ? floats[random_in(&seed, 0, 2)]
                                        : (int32_t)random_in(&seed, 1, TARENA_FLOAT8_E8M0FNU)};
    while (given.elements < least_elements) {
        given.ndim = random_shape(&seed, most_elements, given.shape);
        given.elements = 1;
        for (int dim = 0; dim < given.ndim; dim++)
            given.elements *= given.shape[dim];
    }
    do
        random_sharding(&seed, given.ndim, given.shape, &given.sharding);
    while (least_elements > 1 && given.sharding.count > 3);
    size_t size = tarena_dtype_size(given.dtype);
    given.data = zeroed((size_t)given.elements * size);
    random_fill(seed, given.data, (size_t)given.elements * size);
    struct tensor stored = given;
    stored.dtype = perhaps_cast(&seed, given.dtype);
    size_t stored_size = tarena_dtype_size(stored.dtype);
    stored.data = zeroed((size_t)given.elements * stored_size);
    for (size_t i = 0; i < (size_t)given.elements; i++)
        convert(stored.data + i * stored_size, stored.dtype, given.data + i * size, given.dtype);
    publish(&seed, &given, stored.dtype);
    check_gets(&seed, &stored);
    assert_ok(tarena_delete(tarenad.client, "set", 0));
    free(given.data);
    free(stored.data);
}

static uint64_t current_seed;

static void check_tensors(uint64_t first, uint64_t count, int64_t least, int64_t most) {
    json_t *stats = read_stats();
    assert_string_equal(json_string_value(json_object_get(stats, "kernels")), copy_kernels_name());
    json_decref(stats);
    for (current_seed = first; current_seed < first + count; current_seed++)
        check_tensor(current_seed, least, most);
    current_seed = 0;
}

TEST(small_tensors_match_the_oracle) {
    tarenad_start(NULL);
    check_tensors(1, 400, 1, 4096);
}

TEST(large_tensors_match_the_oracle_on_small_pages) {
    tarenad_start((const char *[]){"--huge-pages=off", "--arena=256MiB", NULL});
    check_tensors(1000, 8, 100000, 400000);
}

TEST(large_tensors_match_the_oracle_with_a_worker) {
    tarenad_start_with_worker();
    check_tensors(2000, 8, 250000, 400000);
}

static int name_the_seed_and_stop(void **state) {
    if (current_seed != 0)
        print_error("it failed at seed %llu\n", (unsigned long long)current_seed);
    return stop_tarenad(state);
}

int main(void) {
    printf("kernels: %s\n", copy_kernels_name());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(small_tensors_match_the_oracle, name_the_seed_and_stop),
        cmocka_unit_test_teardown(large_tensors_match_the_oracle_on_small_pages,
                                  name_the_seed_and_stop),
        cmocka_unit_test_teardown(large_tensors_match_the_oracle_with_a_worker,
                                  name_the_seed_and_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
