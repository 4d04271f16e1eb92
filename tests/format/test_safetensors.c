#include <string.h>

#include "base/half.h"
#include "format/inputs.h"
#include "format/safetensors.h"
#include "support/check.h"

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"
#define ONE(dtype, shape, offsets) "{" TENSOR("w", dtype, shape, offsets) "}"

static const char valid[] = "{'__metadata__':{'format':'pt'},"
                            "'matrix':{'dtype':'BF16','shape':[2,3],'data_offsets':[4,16]},"
                            "'scalar':{'dtype':'F32','shape':[],'data_offsets':[0,4]},"
                            "'empty':{'dtype':'F16','shape':[5,0],'data_offsets':[4,4]}}   ";

TEST(views_have_the_type_shape_and_bytes_that_the_header_gives) {
    rp_buffer bytes = make_safetensors(valid, 16);
    rp_safetensors file;
    check_ok(rp_safetensors_parse(bytes.data, bytes.size, &file, &check_error));
    assert_int_equal(file.count, 3);
    const rp_tensor *scalar = file.tensors, *empty = scalar + 1, *matrix = scalar + 2;
    assert_true(scalar->dtype == RP_DTYPE_F32 && scalar->n_dims == 0 && scalar->size == 4);
    assert_true(empty->dtype == RP_DTYPE_F16 && empty->n_dims == 2 && empty->size == 0);
    assert_string_equal(matrix->name, "matrix");
    assert_true(matrix->dtype == RP_DTYPE_BF16 && matrix->shape[0] == 2 && matrix->shape[1] == 3);
    assert_int_equal(matrix->size, 12);
    assert_ptr_equal(matrix->data, bytes.data + bytes.size - 12);
    rp_safetensors_free(&file);
    rp_buffer_free(&bytes);
}

TEST(a_file_cut_anywhere_is_refused) {
    rp_buffer bytes = make_safetensors(valid, 16);
    rp_safetensors file;
    for (size_t size = 0; size < bytes.size; size++) {
        check_fails(rp_safetensors_parse(bytes.data, size, &file, &check_error), RP_INVALID,
                    "ends at byte");
        assert_non_null(strstr(check_error.message, "download it again"));
        assert_null(file.header);
    }
    rp_buffer_free(&bytes);
    check_fails(rp_safetensors_parse("<!DOCTYPE html>", 15, &file, &check_error), RP_INVALID,
                "not a safetensors file");
}

TEST(a_bad_header_is_refused_by_name) {
    const struct {
        const char *header;
        rp_status status;
        const char *words;
    } cases[] = {
        {"{'w':", RP_INVALID, "damaged header"},
        {"[]", RP_INVALID, "not a JSON object"},
        {"{'w':null}", RP_INVALID, "'w' has no valid 'dtype'"},
        {"{'w':{'dtype':'F32'}}", RP_INVALID, "'shape'"},
        {ONE("BOOL", "4", "0,4"), RP_UNSUPPORTED, "'w' has the type BOOL"},
        {ONE("U32", "1", "0,4"), RP_UNSUPPORTED, "U32"},
        {ONE("F32", "1,1,1,1,1,1", "0,4"), RP_UNSUPPORTED, "6 dimensions"},
        {ONE("F32", "-1,-1", "0,4"), RP_INVALID, "'shape'"},
        {ONE("F32", "1.5", "0,4"), RP_INVALID, "'shape'"},
        {ONE("F32", "4611686018427387905", "0,4"), RP_INVALID, "'shape'"},
        {ONE("F32", "0,4294967296,4294967296", "0,0"), RP_INVALID, "'shape'"},
        {ONE("F32", "1", "0"), RP_INVALID, "'data_offsets'"},
        {ONE("F32", "1", "4,0"), RP_INVALID, "'data_offsets'"},
        {ONE("F32", "1", "-4,0"), RP_INVALID, "'data_offsets'"},
        {ONE("F32", "1", "18446744073709551611,18446744073709551615"), RP_INVALID, "offsets'"},
        {ONE("F32", "1", "9223372036854775803,9223372036854775807"), RP_INVALID, "'w' needs"},
        {ONE("F32", "1", "16,20"), RP_INVALID, "but tensor 'w' needs"},
        {ONE("F16", "3", "0,4"), RP_INVALID, "has 4 bytes, but its shape needs 6"},
        {"{" TENSOR("a", "F32", "2", "4,12") "," TENSOR("b", "F32", "2", "0,8") "}", RP_INVALID,
         "'b' and 'a' overlap"},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_buffer bytes = make_safetensors(cases[i].header, 16);
        rp_safetensors file;
        check_fails(rp_safetensors_parse(bytes.data, bytes.size, &file, &check_error),
                    cases[i].status, cases[i].words);
        rp_buffer_free(&bytes);
    }
}

TEST(reading_converts_any_range_at_any_alignment) {
    enum { COUNT = 1 << 16, FIRST = 3 };
    static char bytes[1 + 2 * COUNT];
    static float out[COUNT];
    for (int i = 0; i < COUNT; i++) memcpy(bytes + 1 + 2 * i, &(uint16_t){(uint16_t)i}, 2);
    rp_tensor tensor = {.dtype = RP_DTYPE_F32, .data = bytes + 1};
    rp_tensor_read(&tensor, FIRST, 100, out);
    assert_memory_equal(out, bytes + 1 + 4 * FIRST, 400);
    for (int is_f16 = 0; is_f16 < 2; is_f16++) {
        tensor.dtype = is_f16 ? RP_DTYPE_F16 : RP_DTYPE_BF16;
        rp_tensor_read(&tensor, FIRST, COUNT - FIRST, out);
        for (int i = FIRST; i < COUNT; i++) {
            const float want = (is_f16 ? rp_f16_to_float : rp_bf16_to_float)((uint16_t)i);
            assert_int_equal(rp_float_bits(out[i - FIRST]), rp_float_bits(want));
        }
        assert_int_equal(rp_float_bits(out[COUNT - FIRST]), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_have_the_type_shape_and_bytes_that_the_header_gives),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(a_bad_header_is_refused_by_name),
        cmocka_unit_test(reading_converts_any_range_at_any_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
