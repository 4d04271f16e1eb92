/* driver_api_stops MODEL: makes the model answer a chat with "xxxx" under the stop string "x", and
 * prints the text that comes. */
#include <reprise.h>
#include <stdio.h>

static bool print_piece(void *user, const reprise_piece *piece) {
    return fputs(piece->text, user) >= 0;
}

static reprise_status answer(reprise_model *model, reprise_engine *engine, int32_t token) {
    reprise_sampling sampling;
    reprise_sampling_defaults(model, &sampling, sizeof sampling);
    sampling.bias = &(reprise_bias){token, 100};
    sampling.n_bias = 1;
    reprise_generate_options options;
    reprise_generate_options_defaults(&options, sizeof options);
    options.sampling = &sampling;
    options.stops = (const char *[]){"x"};
    options.n_stops = 1;
    options.max_tokens = 4;
    reprise_prompt *prompt;
    reprise_status status =
        reprise_prompt_create(engine, "[{\"role\":\"user\",\"content\":\"Hi\"}]", NULL, &prompt);
    if (status == REPRISE_OK) {
        status = reprise_generate_from(engine, prompt, &options, print_piece, stdout, NULL);
    }
    reprise_prompt_free(prompt);
    return status;
}

int main(int argc, char **argv) {
    reprise_model *model;
    if (argc != 2 || reprise_model_load(argv[1], NULL, &model) != REPRISE_OK) return 2;
    reprise_engine *engine = NULL;
    int32_t *tokens = NULL;
    size_t count = 0;
    reprise_status status = reprise_tokenize(model, "x", 1, 0, &tokens, &count);
    if (status == REPRISE_OK) status = reprise_engine_create(model, NULL, &engine);
    if (status == REPRISE_OK) status = answer(model, engine, tokens[0]);
    reprise_free(tokens);
    reprise_engine_free(engine);
    reprise_model_free(model);
    return status != REPRISE_OK;
}
