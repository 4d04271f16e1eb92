/* driver_api_oversized MODEL: prints the error for a chat of one 4 MB word, in a context of 100. */
#include <reprise.h>
#include <stdio.h>
#include <string.h>

enum { WORD_SIZE = 4000000 };

int main(int argc, char **argv) {
    static char word[WORD_SIZE + 1], messages[WORD_SIZE + 100];
    memset(word, 'a', WORD_SIZE);
    snprintf(messages, sizeof messages, "[{\"role\": \"user\", \"content\": \"%s\"}]", word);
    reprise_model *model;
    if (argc != 2 || reprise_model_load(argv[1], NULL, &model) != REPRISE_OK) return 2;
    reprise_chat_options options;
    reprise_chat_options_defaults(&options, sizeof options);
    options.context_size = 100;
    int32_t *tokens = NULL;
    size_t count = 0;
    const reprise_status status =
        reprise_chat_render(model, messages, &options, &tokens, &count, NULL);
    fputs(reprise_error_message(), stdout);
    reprise_free(tokens);
    reprise_model_free(model);
    return status != REPRISE_TOO_LONG;
}
