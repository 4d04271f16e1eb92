/* A tower's tensors, and its pack. */
#include <stdio.h>

#include "base/alloc.h"
#include "model/tower.h"

typedef struct {
    const char *model_type, *layers, *positions, *last_norm;
    const char *attention_norm, *feed_forward_norm, *up, *down;
    rp_linear_mode gelu;
    bool keys_have_bias;
} tower_naming;

#define WHISPER_NAMING(model_type)                                                                 \
    {                                                                                              \
        model_type, "layers", "embed_positions", "layer_norm", "self_attn_layer_norm",             \
            "final_layer_norm", "fc1", "fc2", RP_LINEAR_GELU_ERF, false                            \
    }

static const tower_naming namings[] = {
    [RP_TOWER_VISION] = {"vision", "encoder.layers", "embeddings.position_embedding",
                         "post_layernorm", "layer_norm1", "layer_norm2", "mlp.fc1", "mlp.fc2",
                         RP_LINEAR_GELU_TANH, true},
    [RP_TOWER_SOUND] = WHISPER_NAMING("sound"),
    [RP_TOWER_SPEECH] = WHISPER_NAMING("whisper"),
};

typedef struct {
    char text[160];
} tensor_name;

static tensor_name join(const char *prefix, const char *name, const char *ending) {
    tensor_name out;
    snprintf(out.text, sizeof out.text, "%.100s%.40s%.10s", prefix, name, ending);
    return out;
}

/* A list of names ends with NULL. The first n_biases of them have a bias. */
static rp_status bind_linear(rp_binder *b, const char *prefix, const char *const *names,
                             int n_biases, rp_sizes sizes, bool keeps_16_bits, rp_linear *linear) {
    rp_section bias = {.kind = RP_SECTION_BIAS, .linear = linear};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    for (int i = 0; names[i]; i++) {
        RP_TRY(rp_binder_take(b, join(prefix, names[i], ".weight").text, sizes, &matrix));
        if (i >= n_biases) continue;
        RP_TRY(
            rp_binder_take(b, join(prefix, names[i], ".bias").text, RP_SIZES(sizes.of[0]), &bias));
    }
    rp_bind_matrix(b, bias, matrix, keeps_16_bits);
    return RP_OK;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

rp_status rp_tower_bind_end(rp_binder *binder, const char *prefix, const char *name, rp_sizes sizes,
                            bool has_bias, rp_linear *linear) {
    return bind_linear(binder, prefix, NAMES(name), has_bias, sizes, true, linear);
}

static rp_status bind_norm(rp_binder *b, const char *prefix, const char *name, int32_t size,
                           const float **gain, const float **offset) {
    RP_TRY(rp_bind_floats(b, join(prefix, name, ".weight").text, RP_SIZES(size), 0, gain));
    return rp_bind_floats(b, join(prefix, name, ".bias").text, RP_SIZES(size), 0, offset);
}

static rp_status bind_own(rp_binder *b, const tower_naming *names, const char *prefix,
                          const rp_tower_config *config, rp_tower_layer *l) {
    const int32_t size = config->hidden_size, inner = config->feed_forward_size;
    l->heads.output = RP_HEADS;
    l->up.mode = names->gelu;
    l->output.mode = l->down.mode = RP_LINEAR_ADD;
    RP_TRY(bind_norm(b, prefix, names->attention_norm, size, &l->heads.gain, &l->heads.offset));
    RP_TRY(bind_linear(b, prefix, NAMES("self_attn.q_proj", "self_attn.v_proj", "self_attn.k_proj"),
                       2 + names->keys_have_bias, RP_SIZES(size, size), false, &l->heads));
    RP_TRY(bind_linear(b, prefix, NAMES("self_attn.out_proj"), 1, RP_SIZES(size, size), false,
                       &l->output));
    RP_TRY(bind_norm(b, prefix, names->feed_forward_norm, size, &l->up.gain, &l->up.offset));
    RP_TRY(bind_linear(b, prefix, NAMES(names->up), 1, RP_SIZES(inner, size), false, &l->up));
    return bind_linear(b, prefix, NAMES(names->down), 1, RP_SIZES(size, inner), false, &l->down);
}

static rp_status bind_cross(rp_binder *b, const char *prefix, int32_t size, rp_tower_layer *l) {
    const rp_sizes square = RP_SIZES(size, size);
    l->cross_queries.output = l->cross_heads.output = RP_HEADS;
    l->cross_output.mode = RP_LINEAR_ADD;
    RP_TRY(bind_norm(b, prefix, "encoder_attn_layer_norm", size, &l->cross_queries.gain,
                     &l->cross_queries.offset));
    RP_TRY(
        bind_linear(b, prefix, NAMES("encoder_attn.q_proj"), 1, square, false, &l->cross_queries));
    RP_TRY(bind_linear(b, prefix, NAMES("encoder_attn.v_proj", "encoder_attn.k_proj"), 1, square,
                       false, &l->cross_heads));
    return bind_linear(b, prefix, NAMES("encoder_attn.out_proj"), 1, square, false,
                       &l->cross_output);
}

static rp_status bind_all(rp_binder *b, const rp_tower_plan *plan, rp_tower *t) {
    const tower_naming *names = &namings[plan->kind];
    const int32_t size = t->config.hidden_size;
    RP_TRY(rp_bind_floats(b, join(plan->prefix, names->positions, ".weight").text,
                          RP_SIZES(t->config.n_positions, size), 0, &t->positions));
    for (int32_t i = 0; i < t->config.n_layers; i++) {
        char prefix[96];
        snprintf(prefix, sizeof prefix, "%s%s.%d.", plan->prefix, names->layers, i);
        RP_TRY(bind_own(b, names, prefix, &t->config, &t->layers[i]));
        if (plan->kind == RP_TOWER_SPEECH) RP_TRY(bind_cross(b, prefix, size, &t->layers[i]));
    }
    RP_TRY(bind_norm(b, plan->prefix, names->last_norm, size, &t->last_gain, &t->last_offset));
    RP_TRY(plan->bind_ends(b, plan->prefix, plan->context));
    return rp_binder_check_rest(b, names->model_type, plan->is_spare, plan->context);
}

static rp_status load_weights(const rp_tower_source *source, const rp_tower_plan *plan, rp_tower *t,
                              rp_error *err) {
    rp_binder binder;
    rp_binding binding;
    const rp_weight_format format = t->kv_format == RP_KV_F16 ? RP_WEIGHTS_F16 : RP_WEIGHTS_INT8;
    rp_status status = rp_binder_begin(&binder, source->checkpoint, format, &binding, err);
    binding.part = plan->kind != RP_TOWER_SPEECH;
    if (status == RP_OK) status = bind_all(&binder, plan, t);
    if (status == RP_OK) {
        status = rp_pack_open(source->checkpoint, &binding, source->workers, source->options,
                              &t->pack, err);
    }
    if (status == RP_OK) rp_binding_attach(&binding, t->pack.weights);
    t->weight_bytes = binding.size;
    rp_binding_free(&binding);
    return status;
}

rp_status rp_tower_load(const rp_tower_source *source, const rp_tower_plan *plan, rp_tower *t,
                        rp_error *err) {
    t->kind = plan->kind;
    t->config = *plan->config;
    t->kv_format = source->options->backend.weight_format == RP_WEIGHTS_F16 ? RP_KV_F16 : RP_KV_U8;
    t->layers = rp_alloc((size_t)t->config.n_layers, sizeof *t->layers);
    if (!t->layers) return rp_no_memory(err);
    RP_TRY(load_weights(source, plan, t, err));
    rp_tower_build(t);
    plan->add_ends(plan->context);
    RP_TRY(rp_device_open(&(rp_backend_options){.device.kind = RP_DEVICE_CPU}, &t->device, err));
    return rp_device_load(t->device, &t->program, rp_pack_is_file(&t->pack), &t->loaded, err);
}

void rp_tower_unload(rp_tower *tower) {
    rp_loaded_free(&tower->loaded);
    rp_device_close(&tower->device);
    rp_program_free(&tower->program);
    rp_pack_close(&tower->pack);
    rp_free(tower->layers);
    *tower = (rp_tower){0};
}
