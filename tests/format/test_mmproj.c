#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "format/mmproj.h"
#include "support/check.h"

static bool note(void *tried, const char *path) {
    rp_buffer_printf(tried, "%s%s", ((rp_buffer *)tried)->size ? " " : "", path);
    return false;
}

/* Both lists have spaces between their paths. */
static void check_order(const char *model, const char *others, const char *expected) {
    rp_buffer files = {0}, tried = {0};
    rp_buffer_printf(&files, "%s %s ", others, model);
    for (size_t i = 0; i < files.size; i++) {
        if (files.data[i] == ' ') files.data[i] = '\0';
    }
    assert_null(rp_mmproj_choose(&files, model, note, &tried));
    assert_string_equal(rp_buffer_string(&tried), expected);
    rp_buffer_free(&files);
    rp_buffer_free(&tried);
}

TEST(each_publishers_names_are_ranked_by_precision) {
    check_order("gemma-4-E4B-it-UD-Q4_K_XL.gguf",
                "mmproj-F32.gguf mmproj-F16.gguf mmproj-BF16.gguf imatrix_unsloth.gguf",
                "mmproj-BF16.gguf mmproj-F16.gguf mmproj-F32.gguf");
    check_order("gemma-4-E2B-it-Q8_0.gguf",
                "mmproj-gemma-4-E2B-it-Q8_0.gguf mmproj-gemma-4-e2b-it-f16.gguf",
                "mmproj-gemma-4-e2b-it-f16.gguf mmproj-gemma-4-E2B-it-Q8_0.gguf");
    check_order("google_gemma-3-4b-it-IQ3_XXS.gguf",
                "mmproj-google_gemma-3-4b-it-f32.gguf mmproj-google_gemma-3-4b-it-f16.gguf",
                "mmproj-google_gemma-3-4b-it-f16.gguf mmproj-google_gemma-3-4b-it-f32.gguf");
    check_order("gemma-3-4b-it-q4_0.gguf", "mmproj-model-f16-4B.gguf", "mmproj-model-f16-4B.gguf");
    check_order("gemma-4-E2B_q4_0-it.gguf", "gemma-4-E2B-it-mmproj.gguf mmproj.txt .mmproj.gguf",
                "gemma-4-E2B-it-mmproj.gguf");
    check_order("m.Q4_K_M.gguf", "m.mmproj-Q4_K_M.gguf m.mmproj-Q8_0.gguf m.MMPROJ-fp16.gguf",
                "m.MMPROJ-fp16.gguf m.mmproj-Q8_0.gguf m.mmproj-Q4_K_M.gguf");
}

TEST(another_models_file_is_never_taken) {
    check_order("gemma-3-4b-Q8_0.gguf", "medgemma-4b-Q4_0.gguf mmproj-medgemma-4b-f16.gguf", "");
    check_order("renamed.gguf", "mmproj-medgemma-4b-f16.gguf", "mmproj-medgemma-4b-f16.gguf");
    check_order("gemma-3-4b-tuned-Q8_0.gguf",
                "gemma-3-4b-Q8_0.gguf mmproj-BF16.gguf mmproj-gemma-3-4b-Q8_0.gguf",
                "mmproj-gemma-3-4b-Q8_0.gguf mmproj-BF16.gguf");
}

TEST(the_folder_above_counts_only_for_a_quantizations_folder) {
    const char *others = "mmproj-BF16.gguf m-Q8_0/mmproj-F32.gguf F16/mmproj-F16.gguf";
    check_order("m-Q8_0/m.gguf", others, "m-Q8_0/mmproj-F32.gguf mmproj-BF16.gguf");
    check_order("large/m-00001-of-00002.gguf", others, "mmproj-BF16.gguf");
    check_order("models/m-Q8_0.gguf", others, "");
    check_order("m-Q8_0.gguf", others, "mmproj-BF16.gguf");
}

static bool is_not_bf16(void *context, const char *path) {
    (void)context;
    return !strstr(path, "mmproj-BF16");
}

TEST(the_best_file_that_fits_is_found) {
    const rp_path folder = scratch_create();
    rp_path model, found;
    check_ok(rp_path_join(&model, folder.text, "Q8_0", &check_error));
    assert_int_equal(mkdir(model.text, 0700), 0);
    check_ok(rp_path_join(&model, folder.text, "Q8_0/m.gguf", &check_error));
    scratch_write(&folder, "mmproj-BF16.gguf", "", 0);
    check_fails(rp_mmproj_find(model.text, is_not_bf16, NULL, &found, &check_error), RP_NOT_FOUND,
                "no mmproj file");
    scratch_write(&folder, "mmproj-F32.gguf", "", 0);
    rp_alloc_fail_after(0);
    const rp_status status = rp_mmproj_find(model.text, is_not_bf16, NULL, &found, &check_error);
    rp_alloc_fail_after(-1);
    assert_int_equal(status, RP_NO_MEMORY);
    check_ok(rp_mmproj_find(model.text, is_not_bf16, NULL, &found, &check_error));
    assert_string_equal(found.text + strlen(folder.text), "/mmproj-F32.gguf");
    scratch_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_publishers_names_are_ranked_by_precision),
        cmocka_unit_test(another_models_file_is_never_taken),
        cmocka_unit_test(the_folder_above_counts_only_for_a_quantizations_folder),
        cmocka_unit_test(the_best_file_that_fits_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
