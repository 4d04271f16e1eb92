/* As driver_logits, with the same arguments, but through the library. A device may follow. */
#include <reprise.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) return 2;
    static int32_t tokens[4096];
    const size_t count = fread(tokens, sizeof *tokens, sizeof tokens / sizeof *tokens, stdin);
    reprise_model_options options;
    reprise_model_options_defaults(&options, sizeof options);
    if (strcmp(argv[2], "int8") == 0) options.weight_format = REPRISE_WEIGHTS_INT8;
    if (strcmp(argv[2], "f16") == 0) options.weight_format = REPRISE_WEIGHTS_F16;
    if (strcmp(argv[2], "int4") == 0) options.weight_format = REPRISE_WEIGHTS_INT4;
    if (strcmp(argv[3], "f16") == 0) options.kv_format = REPRISE_KV_F16;
    options.device = argv[4];
    reprise_model *model;
    reprise_context *context = NULL;
    const bool failed = reprise_model_load(argv[1], &options, &model) ||
                        reprise_context_create(model, NULL, &context) ||
                        reprise_decode(context, &(reprise_batch_item){0, tokens, count, count}, 1);
    if (failed) fprintf(stderr, "%s\n", reprise_error_message());
    for (size_t i = 0; !failed && i < count; i++) {
        fwrite(reprise_logits(context, i), sizeof(float),
               (size_t)reprise_model_vocabulary_size(model), stdout);
    }
    reprise_model_free(model); /* before its context, which is allowed */
    reprise_context_free(context);
    return failed;
}
