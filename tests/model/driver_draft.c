/* Prints a draft model's logits while it follows a list of tokens.
 *
 *     driver_draft MODEL DRAFT_MODEL|- int8|int4|f16 LENGTH... < int32 tokens
 *
 * At each length it makes three passes in a row. The first guess is the list's next token, and so
 * is the second at every other length. It prints the first two rows, as float32 [vocabulary]. With
 * "-" the model's own MTP head drafts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bounds.h"
#include "base/buffer.h"
#include "kv/seq.h"
#include "kv/states.h"
#include "model/draft_model.h"
#include "model/mtp.h"

typedef struct {
    rp_model *target;
    rp_draft_model *draft;
    rp_tokens tokens;
    rp_pages pages;
    rp_seq kv;
    rp_state state;
} rig;

static const int32_t SEAT = 1;

static void run_target(rig *r, int32_t length) {
    while (r->kv.length < length) {
        const int32_t begin = r->kv.length, count = rp_smaller(length - begin, 100);
        rp_seq_extend(&r->kv, &r->pages, count);
        const rp_batch_item item = {.tokens = r->tokens.ids + begin,
                                    .n_tokens = count,
                                    .n_outputs = count,
                                    .spans = r->kv.spans,
                                    .n_spans = r->kv.n_spans,
                                    .state_from = begin > 0 ? r->state : NULL,
                                    .state_to = r->state};
        rp_model_forward(r->target, &item, 1);
        rp_draft_model_keep_outputs(r->draft, SEAT, rp_mtp_read_outputs(r->target, count), begin,
                                    count);
    }
}

static void guess(rig *r, int32_t length, bool is_second_right) {
    const size_t vocabulary = (size_t)rp_model_config(r->target)->spec.vocabulary_size;
    if (rp_draft_model_is_mtp(r->draft)) run_target(r, length - 1);
    rp_draft_model_follow(r->draft, SEAT, r->tokens.ids, length);
    for (int32_t pass = 0; pass < 3; pass++) {
        rp_draft_model_step(r->draft, &SEAT, 1);
        if (pass < 2) fwrite(rp_draft_model_logits(r->draft, 0), sizeof(float), vocabulary, stdout);
        rp_draft_model_append(r->draft, SEAT,
                              pass == 0 || is_second_right ? r->tokens.ids[length + pass] : 0);
    }
}

static rp_status run(rig *r, int argc, char **argv, rp_error *err) {
    const bool is_exact = strcmp(argv[3], "f16") == 0;
    const rp_weight_format rounded =
        strcmp(argv[3], "int4") == 0 ? RP_WEIGHTS_INT4 : RP_WEIGHTS_INT8;
    const rp_model_options options = {
        .backend = {.weight_format = is_exact ? RP_WEIGHTS_F16 : rounded,
                    .kv_format = is_exact ? RP_KV_F16 : RP_KV_U8,
                    .isa = rp_isa_best(),
                    .n_threads = 1}};
    RP_TRY(rp_model_open(argv[1], &options, &r->target, err));
    const char *path = strcmp(argv[2], "-") != 0 ? argv[2] : NULL;
    RP_TRY(rp_draft_model_open(r->target, argv[1], path, &options, &r->draft, err));
    if (!r->draft) return rp_fail(err, RP_INVALID, "it has no MTP head");
    RP_TRY(rp_draft_model_add_seats(r->draft, SEAT + 1, err));

    rp_runner *runner = rp_model_runner(r->target);
    const int32_t count = (int32_t)r->tokens.count, n_state = rp_runner_state_pages(runner);
    RP_TRY(rp_pages_open(&r->pages, runner, rp_pages_for(count) + n_state, err));
    RP_TRY(rp_seq_reserve(&r->kv, count, err));
    if (n_state > 0) r->state = rp_state_take(&r->pages);
    for (int i = 4; i < argc; i++) guess(r, (int32_t)strtol(argv[i], NULL, 10), i % 2);
    return RP_OK;
}

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    rig r = {0};
    for (int32_t id; fread(&id, sizeof id, 1, stdin) == 1;) rp_tokens_push(&r.tokens, id);
    rp_error err;
    const rp_status status = r.tokens.ids ? run(&r, argc, argv, &err) : rp_no_memory(&err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_seq_clear(&r.kv, &r.pages);
    rp_pages_free(&r.pages);
    rp_draft_model_free(&r.draft);
    rp_model_free(&r.target);
    rp_tokens_free(&r.tokens);
    return status != RP_OK;
}
