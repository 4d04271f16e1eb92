/* Answers questions about one document. The document is computed once, and then found in the cache.
 *
 *     example_generate MODEL_FOLDER */
#include <reprise.h>
#include <stdio.h>
#include <stdlib.h>

static void check(reprise_status status) {
    if (status == REPRISE_OK) return;
    fprintf(stderr, "error: %s\n", reprise_error_message());
    exit(1);
}

static bool print_piece(void *user, const reprise_piece *piece) {
    return fwrite(piece->text, 1, piece->text_size, user) == piece->text_size;
}

static void ask(reprise_model *model, reprise_engine *engine, const char *question) {
    char messages[512];
    snprintf(messages, sizeof messages,
             "[{\"role\": \"system\", \"content\": \"The museum opens at nine and closes at five. "
             "A ticket costs twelve euros. It is closed on Mondays.\"},"
             " {\"role\": \"user\", \"content\": \"%s\"}]",
             question);
    int32_t *prompt;
    size_t n_prompt;
    check(reprise_chat_render(model, messages, NULL, &prompt, &n_prompt, NULL));

    reprise_sampling sampling;
    check(reprise_sampling_defaults(model, &sampling, sizeof sampling));
    sampling.temperature = 0;
    reprise_generate_options options;
    check(reprise_generate_options_defaults(&options, sizeof options));
    options.sampling = &sampling;
    options.max_tokens = 32;

    reprise_report report = {.size = sizeof report};
    printf("> %s\n", question);
    check(reprise_generate(engine, prompt, n_prompt, &options, print_piece, stdout, &report));
    printf("\n[%d of %zu prompt tokens from the cache]\n", report.prefix_tokens, n_prompt);
    reprise_free(prompt);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL_FOLDER\n", argv[0]);
        return 2;
    }
    reprise_model *model;
    reprise_engine *engine;
    check(reprise_model_load(argv[1], NULL, &model));
    check(reprise_engine_create(model, NULL, &engine));
    ask(model, engine, "When does the museum open?");
    ask(model, engine, "How much is a ticket?");
    reprise_engine_free(engine);
    reprise_model_free(model);
    return 0;
}
