/* Runs a script on one sequence, with f16 weights and KV, and prints floats.
 *
 *     driver_rope FOLDER < int32 [command, first argument, second argument]...
 *
 *     'a' POSITION 0    prints the cosines, then the sines
 *     't' TOKEN 0       appends it, and prints the logits
 *     'r' BEGIN END     removes these positions
 *     's' BEGIN BY      shifts the tokens from this position on */
#include <stdio.h>

#include "backend/rope.h"
#include "kv/edit.h"
#include "model/model.h"
#include "model/shared.h"

enum { N_PAGES = 256 };

static rp_status append(rp_model *model, rp_seq *seq, rp_pages *pool, int32_t token,
                        rp_error *err) {
    RP_TRY(rp_seq_reserve(seq, N_PAGES * RP_PAGE_TOKENS, err));
    rp_seq_extend(seq, pool, 1);
    const rp_batch_item item = {.tokens = &token,
                                .n_tokens = 1,
                                .n_outputs = 1,
                                .spans = seq->spans,
                                .n_spans = seq->n_spans};
    rp_model_forward(model, &item, 1);
    size_t stride;
    fwrite(rp_model_logits(model, 0, 1, &stride), sizeof(float),
           (size_t)rp_model_config(model)->spec.vocabulary_size, stdout);
    return RP_OK;
}

static rp_status obey(rp_model *model, rp_seq *seq, rp_pages *pool, const int32_t words[3],
                      rp_error *err) {
    if (words[0] == 't') return append(model, seq, pool, words[1], err);
    if (words[0] == 'r') return rp_seq_remove(seq, 1, pool, words[1], words[2], err);
    if (words[0] == 's') return rp_seq_shift(seq, pool, words[1], -1, words[2], err);
    const rp_attention_shape *shape = &rp_model_shared(model)->decoder.program.shapes[0];
    float angles[RP_MAX_HEAD + 1];
    rp_rope_fill_row(shape, words[1], angles);
    fwrite(angles, sizeof *angles, (size_t)shape->head_size, stdout);
    return RP_OK;
}

static void copy_page(void *backend, int32_t to, int32_t from) {
    rp_runner_copy_page(backend, to, from);
}

static rp_status run(rp_model *model, rp_error *err) {
    rp_pages pool;
    rp_seq seq = {0};
    RP_TRY(rp_runner_reserve_pages(rp_model_runner(model), N_PAGES, err));
    RP_TRY(rp_pages_init(&pool, N_PAGES, copy_page, rp_model_runner(model), err));
    rp_status status = RP_OK;
    for (int32_t words[3]; status == RP_OK && fread(words, sizeof words, 1, stdin) == 1;) {
        status = obey(model, &seq, &pool, words, err);
    }
    rp_seq_clear(&seq, &pool);
    rp_pages_free(&pool);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    const rp_model_options options = {.backend = {.weight_format = RP_WEIGHTS_F16,
                                                  .kv_format = RP_KV_F16,
                                                  .isa = rp_isa_best(),
                                                  .n_threads = 1}};
    rp_model *model;
    rp_error err;
    rp_status status = rp_model_open(argv[1], &options, &model, &err);
    if (status == RP_OK) status = run(model, &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_model_free(&model);
    return status != RP_OK;
}
