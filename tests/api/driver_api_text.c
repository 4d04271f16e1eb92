/* driver_api_text MODEL TEXT: tokenizes the text, and prints it again under each set of flags. */
#include <reprise.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    reprise_model *model;
    if (argc != 3 || reprise_model_load(argv[1], NULL, &model) != REPRISE_OK) return 2;
    int32_t *tokens = NULL;
    size_t count = 0;
    reprise_status status =
        reprise_tokenize(model, argv[2], strlen(argv[2]), REPRISE_TEXT_FRAME, &tokens, &count);
    const uint32_t all = REPRISE_TEXT_CONTROL | REPRISE_TEXT_FRAME;
    for (uint32_t flags = 0; flags <= all && status == REPRISE_OK; flags++) {
        char *text = NULL;
        status = reprise_detokenize(model, tokens, count, flags, &text, NULL);
        if (status == REPRISE_OK) puts(text);
        reprise_free(text);
    }
    reprise_free(tokens);
    reprise_model_free(model);
    return status != REPRISE_OK;
}
