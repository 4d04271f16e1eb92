/* Makes three contexts and an engine on one model, after its files have gone. The contexts decode
 * at the same time. It fails unless all of them agree, and prints the logits.
 *
 *     driver_api_sharing FOLDER DEVICE */
#include <pthread.h>
#include <reprise.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_CONTEXTS = 3, N_TOKENS = 70, VOCABULARY = 512 };

static int32_t tokens[N_TOKENS];

static void require(reprise_status status) {
    if (status == REPRISE_OK) return;
    fprintf(stderr, "%s\n", reprise_error_message());
    exit(1);
}

static void *decode(void *context) {
    for (int i = 0; i < N_TOKENS; i += 10)
        require(reprise_decode(context, &(reprise_batch_item){0, tokens + i, 10, 1}, 1));
    return NULL;
}

static bool keep_token(void *token, const reprise_piece *piece) {
    if (*(int32_t *)token < 0) *(int32_t *)token = piece->token;
    return true;
}

/* The engine's greedy token must be the one that these logits make likeliest. */
static bool engine_agrees(reprise_model *model, const float *logits) {
    reprise_engine *engine;
    const reprise_engine_options options = {.size = sizeof options, .cache_bytes = 1 << 20};
    require(reprise_engine_create(model, &options, &engine));
    reprise_sampling greedy;
    reprise_generate_options once;
    require(reprise_sampling_defaults(model, &greedy, sizeof greedy));
    require(reprise_generate_options_defaults(&once, sizeof once));
    greedy.temperature = 0;
    once.sampling = &greedy;
    once.max_tokens = 1;
    int32_t token = -1, best = 0;
    require(reprise_generate(engine, tokens, N_TOKENS, &once, keep_token, &token, NULL));
    reprise_engine_free(engine);
    for (int32_t i = 0; i < VOCABULARY; i++) best = logits[i] > logits[best] ? i : best;
    return token == best;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    for (int i = 0; i < N_TOKENS; i++) tokens[i] = 5 + 7 * i;
    const reprise_model_options options = {
        .size = sizeof options, .n_threads = 1, .max_batch_tokens = 10, .device = argv[2]};
    reprise_model *model;
    require(reprise_model_load(argv[1], &options, &model));
    char moved[4096];
    snprintf(moved, sizeof moved, "%s.moved", argv[1]);
    if (rename(argv[1], moved) != 0) return 2;

    reprise_context *contexts[N_CONTEXTS];
    pthread_t threads[N_CONTEXTS];
    const reprise_context_options small = {.size = sizeof small, .max_tokens = N_TOKENS};
    for (int i = 0; i < N_CONTEXTS; i++) {
        require(reprise_context_create(model, &small, &contexts[i]));
        if (pthread_create(&threads[i], NULL, decode, contexts[i]) != 0) exit(2);
    }
    for (int i = 0; i < N_CONTEXTS; i++) pthread_join(threads[i], NULL);
    const size_t size = VOCABULARY * sizeof(float);
    const void *first = reprise_logits(contexts[0], 0);
    bool agree = engine_agrees(model, first);
    for (int i = 1; i < N_CONTEXTS; i++)
        agree &= memcmp((const void *)reprise_logits(contexts[i], 0), first, size) == 0;
    fwrite(first, 1, size, stdout);
    for (int i = 0; i < N_CONTEXTS; i++) reprise_context_free(contexts[i]);
    reprise_model_free(model);
    return rename(moved, argv[1]) != 0 || !agree;
}
