#include "model/weights.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "model/encoder.h"

/* Tied weights may be stored under either name, or both. Each use prefers its own. */
static const char *stored_name(const rp_role_binder *b, const char *own, const char *other) {
    const bool borrow = b->config->tied_embeddings && !rp_checkpoint_find(b->to->checkpoint, own) &&
                        rp_checkpoint_find(b->to->checkpoint, other);
    return borrow ? other : own;
}

static rp_status bind_all(rp_role_binder *b, rp_weights *weights) {
    const rp_config *config = b->config;
    const int32_t hidden = config->spec.hidden_size, vocabulary = config->spec.vocabulary_size;
    const rp_tensor_name table = rp_role_name(b, RP_ROLE_EMBEDDINGS);
    const char *table_name = stored_name(b, table.text, b->head);
    const char *head_name = stored_name(b, b->head, table.text);
    const bool is_tied = strcmp(table_name, head_name) == 0;
    RP_TRY((is_tied ? rp_bind_tied_table : rp_bind_table)(b->to, table_name, vocabulary, hidden,
                                                          &weights->embeddings));
    RP_TRY(rp_layer_embeddings_bind(b, &weights->layer_embeddings));

    for (b->layer = 0; b->layer < config->spec.n_layers; b->layer++) {
        RP_TRY(rp_layer_bind(b, &weights->layers[b->layer]));
    }
    RP_TRY(rp_ngrams_bind(b, &weights->ngrams));
    b->layer = -1;

    rp_linear *linear = &weights->head;
    *linear = (rp_linear){.output = RP_LOGITS, .mode = RP_LINEAR_STORE};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    RP_TRY(rp_residual_bind(b, RP_ROLE_FINAL_NORM, &linear->gain, &weights->before_head));
    if (config->logit_scale != 1) rp_binder_scale_last(b->to, config->logit_scale);
    RP_TRY(rp_binder_take(b->to, head_name, RP_SIZES(vocabulary, hidden), &matrix));
    if (is_tied) {
        rp_bind_tied_head(b->to, matrix, &weights->embeddings);
    } else {
        rp_bind_matrix(b->to, (rp_section){0}, matrix, false);
    }
    return RP_OK;
}

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

/* The layers for multi-token prediction only draft tokens. A GGUF has them as its last blocks. */
static bool is_mtp_tensor(const rp_config *config, const char *name) {
    for (int32_t i = 0; i < config->n_mtp_blocks; i++) {
        char block[24];
        snprintf(block, sizeof block, "blk.%d.", config->spec.n_layers + i);
        if (starts_with(name, block)) return true;
    }
    return starts_with(name, "mtp.") || starts_with(name, "model.mtp.");
}

/* What some checkpoints store of RoPE's frequencies is in the configuration already. */
static bool is_spare(const void *context, const char *name) {
    const rp_config *config = context;
    if (strstr(name, ".rotary_emb.inv_freq")) return true;
    if (config->is_gguf && strcmp(name, config->divisors_tensor) == 0) return true;
    if (config->family->has_long_rope && strcmp(name, RP_SHORT_FACTORS_TENSOR) == 0) return true;
    if (config->family->has_long_rope && strcmp(name, RP_LONG_FACTORS_TENSOR) == 0) return true;
    if (config->family->has_mtp && is_mtp_tensor(config, name)) return true;
    if (!config->is_wrapped) return false;
    if (rp_is_encoder_tensor(name)) return true;
    return config->is_gguf &&
           (starts_with(name, "v.") || starts_with(name, "a.") || starts_with(name, "mm."));
}

static rp_weight_format format_in_use(const rp_binder *b) {
    if (b->wanted != RP_WEIGHTS_AUTO || !b->is_unlike_int8)
        return b->wanted == RP_WEIGHTS_AUTO ? RP_WEIGHTS_INT8 : b->wanted;
    return b->is_unlike_int4 ? RP_WEIGHTS_AUTO : RP_WEIGHTS_INT4;
}

/* Some families are left as they are in int8 from floats, so that their stored pages keep hitting.
 */
static bool is_balanced(const rp_config *config, const rp_checkpoint *checkpoint,
                        rp_weight_format wanted) {
    if (wanted == RP_WEIGHTS_F16) return false;
    bool has_blocks = false;
    for (size_t i = 0; i < rp_checkpoint_count(checkpoint); i++)
        has_blocks |= rp_dtypes[rp_checkpoint_at(checkpoint, i)->dtype].unpack != NULL;
    return !config->family->is_unbalanced || wanted == RP_WEIGHTS_INT4 || has_blocks;
}

rp_status rp_weights_bind(const rp_config *config, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_weights *weights,
                          rp_error *err) {
    *weights =
        (rp_weights){.layers = rp_alloc((size_t)config->spec.n_layers, sizeof *weights->layers)};
    rp_binder to;
    RP_TRY(rp_binder_begin(&to, checkpoint, wanted, binding, err));
    if (config->is_gguf) to.described_by = "the metadata";
    binding->is_balanced = is_balanced(config, checkpoint, wanted);
    binding->keeps_inner = config->spec.gate == RP_GATE_CLAMPED; /* which is not linear in `up` */
    to.skips_ones = config->is_gguf;
    rp_role_binder b = rp_role_binder_begin(config, &to);
    if (!weights->layers) return rp_no_memory(err);
    weights->n_layers = config->spec.n_layers;
    RP_TRY(bind_all(&b, weights));
    RP_TRY(rp_binder_check_rest(&to, config->family->model_type, is_spare, config));
    binding->format = format_in_use(&to);
    return RP_OK;
}

void rp_weights_free(rp_weights *weights) {
    for (int32_t i = 0; i < weights->n_layers; i++) rp_free(weights->layers[i].gate_ups);
    rp_free(weights->layers);
    rp_free(weights->layer_embeddings.layers);
    rp_free(weights->ngrams.table.parts);
    *weights = (rp_weights){0};
}
