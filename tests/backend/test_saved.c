/* The file that keeps a device's compiled kernels. */
#include "backend/opencl/saved.h"
#include "support/check.h"

#define FOLDER RP_TEST_DATA "/program-v1"

TEST(the_sample_of_version_1_is_read) {
    rp_buffer program = {0};
    assert_true(rp_cl_recall_program(FOLDER, &(rp_digest){{1}}, &program));
    assert_string_equal(program.data, "a driver's bytes");
    rp_buffer_free(&program);
}

TEST(another_key_with_the_same_file_name_finds_nothing) {
    rp_buffer program = {0};
    assert_false(rp_cl_recall_program(FOLDER, &(rp_digest){{1, [31] = 1}}, &program));
    assert_false(rp_cl_recall_program(NULL, &(rp_digest){{1}}, &program));
    assert_int_equal(program.size, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sample_of_version_1_is_read),
        cmocka_unit_test(another_key_with_the_same_file_name_finds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
