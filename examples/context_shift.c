/* Writes a text that is longer than its context. When the context is full, the older half goes and
 * the rest moves down, with nothing computed again.
 *
 *     example_context_shift MODEL_FOLDER */
#include <reprise.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Models park attention on the first tokens, so those stay where they are. */
enum { CONTEXT = 96, KEPT = 4, DROPPED = (CONTEXT - KEPT) / 2, LENGTH = 200 };

static void check(reprise_status status) {
    if (status == REPRISE_OK) return;
    fprintf(stderr, "error: %s\n", reprise_error_message());
    exit(1);
}

static void print_token(const reprise_model *model, int32_t token) {
    char *text;
    check(reprise_detokenize(model, &token, 1, 0, &text, NULL));
    fputs(text, stdout);
    reprise_free(text);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL_FOLDER\n", argv[0]);
        return 2;
    }
    reprise_model *model;
    check(reprise_model_load(argv[1], NULL, &model));
    reprise_context_options options;
    check(reprise_context_options_defaults(&options, sizeof options));
    options.max_tokens = CONTEXT;
    reprise_context *context;
    check(reprise_context_create(model, &options, &context));

    const char *start = "Once upon a time, in a village by the sea,";
    int32_t *prompt, token;
    size_t n_prompt;
    check(reprise_tokenize(model, start, strlen(start), REPRISE_TEXT_FRAME, &prompt, &n_prompt));
    reprise_sampler *sampler;
    check(reprise_sampler_create(model, NULL, prompt, n_prompt, &sampler));
    fputs(start, stdout);

    int n_shifts = 0;
    reprise_batch_item item = {.seq = 0, .tokens = prompt, .n_tokens = n_prompt, .n_logits = 1};
    for (int i = 0; i < LENGTH; i++) {
        if (reprise_seq_pos_max(context, 0) + 1 == CONTEXT) {
            check(reprise_seq_remove(context, 0, KEPT, KEPT + DROPPED));
            check(reprise_seq_shift(context, 0, KEPT + DROPPED, -1, -DROPPED));
            n_shifts++;
        }
        check(reprise_decode(context, &item, 1));
        check(reprise_sample(sampler, reprise_logits(context, 0), &token));
        print_token(model, token);
        item.tokens = &token;
        item.n_tokens = 1;
    }
    printf("\n[%d tokens in a context of %d, with %d shifts]\n", LENGTH, CONTEXT, n_shifts);

    reprise_free(prompt);
    reprise_sampler_free(sampler);
    reprise_context_free(context);
    reprise_model_free(model);
    return 0;
}
