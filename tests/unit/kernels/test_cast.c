#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

#include "shm/base/macros.h"
#include "shm/kernels/variants.h"
#include "shm/layout/dtype.h"
#include "tests/unit/kernels/oracle.h"

/* After each upper half of a float32: the ties of both narrow formats, and their neighbours. */
static const uint16_t lower_halves[] = {0x0000, 0x0001, 0x0fff, 0x1000, 0x1001, 0x2000,
                                        0x2fff, 0x3000, 0x4000, 0x6000, 0x7fff, 0x8000,
                                        0x8001, 0xc000, 0xefff, 0xf000, 0xffff};

#define MAX_VALUES (65536 * ARRAY_COUNT(lower_halves))

static _Alignas(CACHE_LINE_BYTES) char input[MAX_VALUES * 4];
static _Alignas(CACHE_LINE_BYTES) char actual[MAX_VALUES * 4];
static _Alignas(CACHE_LINE_BYTES) char expected[MAX_VALUES * 4];

static uint32_t bits_at(const char *values, int32_t dtype, int64_t index) {
    uint32_t bits = 0;
    memcpy(&bits, values + index * dtype_size(dtype), (size_t)dtype_size(dtype));
    return bits;
}

static int64_t fill_input(int32_t dtype) {
    char *end = input;
    for (uint32_t value = 0; value <= UINT16_MAX; value++) {
        uint16_t upper = (uint16_t)value;
        for (size_t i = 0; i < (dtype == TARENA_FLOAT32 ? ARRAY_COUNT(lower_halves) : 1); i++) {
            if (dtype == TARENA_FLOAT32)
                end = mempcpy(end, &lower_halves[i], sizeof lower_halves[i]);
            end = mempcpy(end, &upper, sizeof upper);
        }
    }
    return (end - input) / dtype_size(dtype);
}

static struct strided_copy dense_cast(char *to, int32_t to_dtype, int32_t from_dtype,
                                      int64_t count) {
    return (struct strided_copy){
        .destination = to,
        .source = input,
        .destination_dtype = to_dtype,
        .source_dtype = from_dtype,
        .ndim = 1,
        .dims = {{count, dtype_size(to_dtype), dtype_size(from_dtype)}},
    };
}

/* Rounds upwards, flushes denormals and traps; and the modes must come back as they were. */
static void run_in_hostile_modes(const struct copy_plan *plan) {
    fenv_t usual;
    assert_int_equal(fegetenv(&usual), 0);
    assert_int_equal(fesetround(FE_UPWARD), 0);
    assert_int_equal(feclearexcept(FE_ALL_EXCEPT), 0);
#if defined(__x86_64__)
    unsigned hostile = _MM_ROUND_UP | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
    _mm_setcsr(hostile);
    hostile = _mm_getcsr(); /* an emulator may not keep every bit */
#endif
    copy_run(plan, 0, plan->elements);
#if defined(__x86_64__)
    unsigned afterwards = _mm_getcsr();
#endif
    int raised = fetestexcept(FE_ALL_EXCEPT);
    assert_int_equal(fesetenv(&usual), 0);
    assert_int_equal(raised, 0);
#if defined(__x86_64__)
    assert_int_equal(afterwards, hostile);
#endif
}

static void check_cast(int32_t to_dtype, int32_t from_dtype) {
    int64_t count = fill_input(from_dtype);
    size_t bytes = (size_t)(count * dtype_size(to_dtype));
    struct strided_copy copy = dense_cast(expected, to_dtype, from_dtype, count);
    oracle_copy(&copy);
    copy.destination = actual;

    const struct copy_variant *variants[COPY_MAX_VARIANTS];
    size_t variant_count = copy_variants(variants);
    for (size_t mode = 0; mode < 4 * variant_count; mode++) {
        struct copy_plan plan;
        copy_prepare_with(&plan, &copy, variants[mode / 4], mode & 1);
        memset(actual, 0xa5, bytes);
        if (mode & 2)
            run_in_hostile_modes(&plan);
        else
            copy_run(&plan, 0, plan.elements);
        if (memcmp(actual, expected, bytes) == 0)
            continue;
        int64_t i = 0;
        while (bits_at(actual, to_dtype, i) == bits_at(expected, to_dtype, i))
            i++;
        fail_msg("%s, mode %zu: %s %#x became %s %#x, not %#x", variants[mode / 4]->name, mode % 4,
                 dtype_name(from_dtype), bits_at(input, from_dtype, i), dtype_name(to_dtype),
                 bits_at(actual, to_dtype, i), bits_at(expected, to_dtype, i));
    }
}

static void every_bfloat16(void **state) {
    (void)state;
    check_cast(TARENA_FLOAT32, TARENA_BFLOAT16);
    check_cast(TARENA_FLOAT16, TARENA_BFLOAT16);
}

static void every_float16(void **state) {
    (void)state;
    check_cast(TARENA_FLOAT32, TARENA_FLOAT16);
    check_cast(TARENA_BFLOAT16, TARENA_FLOAT16);
}

static void float32_around_every_tie(void **state) {
    (void)state;
    check_cast(TARENA_BFLOAT16, TARENA_FLOAT32);
    check_cast(TARENA_FLOAT16, TARENA_FLOAT32);
}

/* Ties the oracle, and through it the kernels, to PyTorch. */
static void the_oracle_gives_the_bits_that_pytorch_does(void **state) {
    (void)state;
    static const struct {
        int32_t from_dtype;
        uint32_t from;
        int32_t to_dtype;
        uint32_t to;
    } cases[] = {
        {TARENA_FLOAT32, 0x3f808000, TARENA_BFLOAT16, 0x3f80},
        {TARENA_FLOAT32, 0x3f818000, TARENA_BFLOAT16, 0x3f82},
        {TARENA_FLOAT32, 0x00018000, TARENA_BFLOAT16, 0x0002},
        {TARENA_FLOAT32, 0x7f7f8000, TARENA_BFLOAT16, 0x7f80},
        {TARENA_FLOAT32, 0x7f800001, TARENA_BFLOAT16, 0xffff},
        {TARENA_FLOAT32, 0x33000000, TARENA_FLOAT16, 0x0000},
        {TARENA_FLOAT32, 0x33000001, TARENA_FLOAT16, 0x0001},
        {TARENA_FLOAT32, 0x387fe000, TARENA_FLOAT16, 0x0400},
        {TARENA_FLOAT32, 0x477fefff, TARENA_FLOAT16, 0x7bff},
        {TARENA_FLOAT32, 0x477ff000, TARENA_FLOAT16, 0x7c00},
        {TARENA_FLOAT32, 0xff812345, TARENA_FLOAT16, 0xfe09},
        {TARENA_BFLOAT16, 0x0001, TARENA_FLOAT32, 0x00010000},
        {TARENA_BFLOAT16, 0xff95, TARENA_FLOAT32, 0xff950000},
        {TARENA_BFLOAT16, 0x33c0, TARENA_FLOAT16, 0x0002},
        {TARENA_BFLOAT16, 0x4780, TARENA_FLOAT16, 0x7c00},
        {TARENA_BFLOAT16, 0xff95, TARENA_FLOAT16, 0xfea8},
        {TARENA_FLOAT16, 0x8001, TARENA_FLOAT32, 0xb3800000},
        {TARENA_FLOAT16, 0x7c01, TARENA_FLOAT32, 0x7fc02000},
        {TARENA_FLOAT16, 0x3c04, TARENA_BFLOAT16, 0x3f80},
        {TARENA_FLOAT16, 0x7bff, TARENA_BFLOAT16, 0x4780},
        {TARENA_FLOAT16, 0xfd55, TARENA_BFLOAT16, 0x7fc0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_int_equal(oracle_cast(cases[i].to_dtype, cases[i].from_dtype, cases[i].from),
                         cases[i].to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oracle_gives_the_bits_that_pytorch_does),
        cmocka_unit_test(every_bfloat16),
        cmocka_unit_test(every_float16),
        cmocka_unit_test(float32_around_every_tie),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
