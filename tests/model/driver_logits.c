/* Prints the logits after each of a list of tokens, straight from the model.
 *
 *     driver_logits MODEL auto|int8|int4|f16 u8|f16 < int32 tokens > float32 [tokens][vocabulary]
 */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "kv/seq.h"
#include "model/model.h"

static void print_logits(rp_model *model, int32_t n_rows) {
    const size_t vocabulary = (size_t)rp_model_config(model)->spec.vocabulary_size;
    for (int32_t first = 0; first < n_rows; first += RP_LOGIT_ROWS) {
        const int32_t count = n_rows - first < RP_LOGIT_ROWS ? n_rows - first : RP_LOGIT_ROWS;
        size_t stride;
        const float *logits = rp_model_logits(model, first, count, &stride);
        for (int32_t r = 0; r < count; r++)
            fwrite(logits + r * stride, sizeof(float), vocabulary, stdout);
    }
}

/* A recurrent state has the pages after those of the pool. */
static rp_status run(rp_model *model, const rp_tokens *tokens, rp_error *err) {
    const int32_t n = (int32_t)tokens->count;
    const int32_t chunk = rp_runner_max_rows(rp_model_runner(model));
    const int32_t n_state = rp_runner_state_pages(rp_model_runner(model));
    rp_pages pool;
    rp_seq seq = {0};
    RP_TRY(rp_runner_reserve_pages(rp_model_runner(model), rp_pages_for(n) + n_state, err));
    RP_TRY(rp_pages_init(&pool, rp_pages_for(n), NULL, NULL, err));
    int32_t *state = rp_alloc((size_t)n_state + 1, sizeof *state);
    for (int32_t i = 0; state && i < n_state; i++) state[i] = rp_pages_for(n) + i;
    const rp_status status = state ? rp_seq_reserve(&seq, n, err) : rp_no_memory(err);
    while (status == RP_OK && seq.length < n) {
        const int32_t begin = seq.length, count = n - begin < chunk ? n - begin : chunk;
        rp_seq_extend(&seq, &pool, count);
        rp_model_forward(model,
                         &(rp_batch_item){.tokens = tokens->ids + begin,
                                          .n_tokens = count,
                                          .n_outputs = count,
                                          .spans = seq.spans,
                                          .n_spans = seq.n_spans,
                                          .state_from = begin > 0 ? state : NULL,
                                          .state_to = state},
                         1);
        print_logits(model, count);
    }
    rp_free(state);
    rp_seq_clear(&seq, &pool);
    rp_pages_free(&pool);
    return status;
}

static rp_weight_format weight_format(const char *name) {
    if (strcmp(name, "auto") == 0) return RP_WEIGHTS_AUTO;
    if (strcmp(name, "int4") == 0) return RP_WEIGHTS_INT4;
    return strcmp(name, "f16") == 0 ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    const rp_model_options options = {
        .backend = {.weight_format = weight_format(argv[2]),
                    .kv_format = strcmp(argv[3], "f16") != 0 ? RP_KV_U8 : RP_KV_F16,
                    .isa = rp_isa_best(),
                    .n_threads = 2}};
    rp_tokens tokens = {0};
    for (int32_t id; fread(&id, sizeof id, 1, stdin) == 1;) rp_tokens_push(&tokens, id);
    rp_model *model;
    rp_error err;
    rp_status status = rp_model_open(argv[1], &options, &model, &err);
    if (status == RP_OK) status = run(model, &tokens, &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_model_free(&model);
    rp_tokens_free(&tokens);
    return status != RP_OK;
}
