/* driver_api_chat MODEL MESSAGES [TOOLS]: prints the prompt that the library makes of a chat. */
#include <reprise.h>
#include <stdio.h>

int main(int argc, char **argv) {
    reprise_model *model;
    if (argc < 3 || reprise_model_load(argv[1], NULL, &model) != REPRISE_OK) return 2;
    reprise_chat_options options;
    reprise_chat_options_defaults(&options, sizeof options);
    options.tools = argc > 3 ? argv[3] : NULL;
    int32_t *tokens = NULL;
    size_t count = 0;
    char *text = NULL;
    reprise_status status = reprise_chat_render(model, argv[2], &options, &tokens, &count, NULL);
    if (status == REPRISE_OK) {
        status = reprise_detokenize(model, tokens, count, REPRISE_TEXT_CONTROL, &text, NULL);
    }
    fputs(status == REPRISE_OK ? text : reprise_error_message(), stdout);
    reprise_free(text);
    reprise_free(tokens);
    reprise_model_free(model);
    return status != REPRISE_OK;
}
