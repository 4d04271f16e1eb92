/* A GGUF model's encoder through the library. The folder has a tiny Qwen3.5 with its mmproj file.
 */
#include "model/encoder_set.h"
/* After it, since that has parameters named as a type of the rig. */
#include "api/rig.h"

/* A picture of one pixel, which the model scales up to 64 tokens. */
static const char CHAT[] =
    "[{\"role\": \"user\", \"content\": [{\"type\": \"image_url\", \"image_url\": \"data:image/png;"
    "base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/"
    "pLvAAAAAElFTkSuQmCC\"}]}]";

/* Leaves *n_tokens alone unless the model can answer about the picture. */
static reprise_status answer(reprise_model_options options, size_t *n_tokens) {
    const reprise_generate_options brief = {.size = sizeof brief, .max_tokens = 2};
    reprise_model *own;
    reprise_engine *engine = NULL;
    reprise_prompt *prompt = NULL;
    options.size = sizeof options;
    reprise_status status = reprise_model_load(folder, &options, &own);
    if (status == REPRISE_OK) status = reprise_engine_create(own, NULL, &engine);
    if (status == REPRISE_OK) status = reprise_prompt_create(engine, CHAT, NULL, &prompt);
    if (status == REPRISE_OK)
        status = reprise_generate_from(engine, prompt, &brief, NULL, NULL, NULL);
    if (status == REPRISE_OK) *n_tokens = reprise_prompt_n_tokens(prompt);
    reprise_prompt_free(prompt);
    reprise_engine_free(engine);
    reprise_model_free(own);
    return status;
}

TEST(the_options_choose_the_encoder_and_its_limit) {
    size_t usual = 0, fewer = 0;
    rp_path mmproj;
    check_ok(rp_path_join(&mmproj, folder, "mmproj-BF16.gguf", &check_error));
    succeeds(answer((reprise_model_options){0}, &usual));
    succeeds(answer((reprise_model_options){.mmproj = mmproj.text, .image_max_tokens = 9}, &fewer));
    assert_int_equal(usual - fewer, 64 - 9);
    fails(answer((reprise_model_options){.text_only = 1}, &fewer), REPRISE_UNSUPPORTED,
          "text only");
    fails(answer((reprise_model_options){.mmproj = "none"}, &fewer), REPRISE_NOT_FOUND, "none");
    invalid(answer((reprise_model_options){.image_max_tokens = -1}, &fewer), "'image_max_tokens'");
}

/* A lack of memory is an error, and never a reason to leave the encoder aside. */
TEST(any_allocation_may_fail) {
    const rp_model_options options = {0};
    rp_config config;
    rp_workers workers;
    check_ok(rp_config_read(folder, &config, &check_error));
    check_ok(rp_workers_start(1, rp_isa_best(), &workers, &check_error));
    const rp_module_source source = {.options = &options, .workers = &workers};
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status == RP_NO_MEMORY; successes++) {
        rp_encoder_set set = {0};
        rp_alloc_fail_after(successes);
        status = rp_encoder_set_read(folder, &config, &options, &set, &check_error);
        if (status == RP_OK) status = rp_encoder_set_load(&source, &config, &set, &check_error);
        rp_alloc_fail_after(-1);
        assert_true(status == RP_NO_MEMORY || (status == RP_OK && set.models[RP_MEDIA_IMAGE]));
        rp_encoder_set_free(&set);
    }
    rp_workers_stop(&workers);
}

int main(int argc, char **argv) {
    if (!rig_open(argc, argv)) return 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_options_choose_the_encoder_and_its_limit),
        cmocka_unit_test(any_allocation_may_fail),
    };
    const int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    reprise_model_free(model);
    return n_failed;
}
