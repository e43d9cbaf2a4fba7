#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "shm/kernels/variants.h"

static void a_variant_is_chosen_by_name_or_is_the_best(void **state) {
    (void)state;
    const struct copy_variant *variants[COPY_MAX_VARIANTS];
    size_t count = copy_variants(variants);
    assert_string_equal(variants[count - 1]->name, "portable");
    for (size_t i = 0; i < count; i++)
        assert_ptr_equal(copy_variant_named(variants[i]->name), variants[i]);
    assert_ptr_equal(copy_variant_named(NULL), variants[0]);
    assert_ptr_equal(copy_variant_named("mmx"), variants[0]);
}

static void the_environment_is_read_once(void **state) {
    (void)state;
    assert_int_equal(setenv("TARENA_KERNELS", "portable", 1), 0);
    assert_string_equal(copy_kernels_name(), "portable");
    assert_int_equal(unsetenv("TARENA_KERNELS"), 0);
    assert_string_equal(copy_kernels_name(), "portable");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variant_is_chosen_by_name_or_is_the_best),
        cmocka_unit_test(the_environment_is_read_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
