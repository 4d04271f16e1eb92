#include "model/mtp.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "format/gguf_model.h"
#include "model/head_parts.h"
#include "model/shared.h"

enum { PACK_PART = 0x40 };

struct rp_mtp {
    rp_shared_model *model;
    rp_linear join;
    const float *embedding_gain, *hidden_gain;
    const float *target_gain, *own_gain; /* of the two last norms, as the checkpoint has them */
    float *head_gain;
    rp_stage join_stage;
    int32_t joined; /* a buffer */
};

/* A GGUF has the head as the block after the model's layers. */
static rp_tensor_name name_of(const rp_config *target, const char *safetensors, const char *gguf) {
    rp_tensor_name name;
    if (target->is_gguf) {
        snprintf(name.text, sizeof name.text, "blk.%d.nextn.%s.weight", target->spec.n_layers,
                 gguf);
    } else {
        snprintf(name.text, sizeof name.text, "mtp.%s.weight", safetensors);
    }
    return name;
}

/* Other families' heads have other forms, under the same names. */
static bool has_head(const rp_config *target, const rp_checkpoint *checkpoint) {
    const rp_spec *spec = &target->spec;
    return target->family->has_mtp && target->family->recurrence == RP_MIXER_DELTA_NET &&
           spec->streams.count == 0 && spec->n_layers < RP_MAX_LAYERS &&
           spec->hidden_size % RP_STRIP == 0 &&
           rp_checkpoint_find(checkpoint, name_of(target, "fc", "eh_proj").text);
}

static bool is_head_alone(const rp_checkpoint *checkpoint) {
    bool has_any = false;
    for (size_t i = 0; i < rp_checkpoint_count(checkpoint); i++) {
        const char *name = rp_checkpoint_at(checkpoint, i)->name;
        if (strncmp(name, "blk.0.", strlen("blk.0.")) == 0) return false;
        has_any |= strstr(name, ".nextn.") != NULL;
    }
    return has_any;
}

static rp_status bind_gain(const rp_role_binder *b, rp_tensor_name name, const float **gain) {
    const rp_config *config = b->config;
    return rp_bind_floats(b->to, name.text, RP_SIZES(config->spec.hidden_size), config->gain_offset,
                          gain);
}

/* The layer is like the model's last, but that it always attends. */
static rp_status bind(rp_mtp *mtp, const rp_config *target, rp_binder *to) {
    rp_config *config = &mtp->model->config;
    rp_spec *spec = &config->spec;
    const int32_t hidden = spec->hidden_size, index = config->is_gguf ? spec->n_layers : 0;
    const rp_layer_spec layer = {.mixer = RP_MIXER_ATTENTION,
                                 .ffn = spec->layers[spec->n_layers - 1].ffn};
    spec->layers[0] = spec->layers[index] = layer;
    spec->n_layers = index + 1; /* while it is bound under that number */

    rp_role_binder b = rp_role_binder_begin(config, to);
    RP_TRY(rp_bind_norm(&b, RP_ROLE_FINAL_NORM, &mtp->target_gain));
    RP_TRY(bind_gain(&b, name_of(target, "norm", "shared_head_norm"), &mtp->own_gain));
    RP_TRY(bind_gain(&b, name_of(target, "pre_fc_norm_embedding", "enorm"), &mtp->embedding_gain));
    RP_TRY(bind_gain(&b, name_of(target, "pre_fc_norm_hidden", "hnorm"), &mtp->hidden_gain));

    mtp->join = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_STORE};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = &mtp->join};
    RP_TRY(rp_binder_take(to, name_of(target, "fc", "eh_proj").text,
                          RP_SIZES(hidden, 2 * (int64_t)hidden), &matrix));
    rp_bind_matrix(to, (rp_section){0}, matrix, false);

    if (!config->is_gguf) b.body = "mtp.";
    b.layer = index;
    RP_TRY(rp_layer_bind(&b, mtp->model->weights.layers));
    spec->n_layers = 1;
    return RP_OK;
}

static rp_status load_weights(rp_mtp *mtp, const rp_model *target, const rp_checkpoint *checkpoint,
                              const rp_model_options *options, rp_error *err) {
    rp_shared_model *model = mtp->model;
    model->weights.layers = rp_alloc(1, sizeof *model->weights.layers);
    if (!model->weights.layers) return rp_no_memory(err);
    model->weights.n_layers = 1;
    rp_binder to;
    rp_binding binding;
    rp_status status =
        rp_binder_begin(&to, checkpoint, rp_model_weight_format(target), &binding, err);
    binding.part = PACK_PART;
    if (model->config.is_gguf) to.described_by = "the model's metadata";
    to.skips_ones = model->config.is_gguf;
    if (status == RP_OK) status = bind(mtp, rp_model_config(target), &to);
    if (status == RP_OK) {
        status = rp_pack_open(checkpoint, &binding, rp_runner_workers(rp_model_runner(target)),
                              options, &model->pack, err);
    }
    if (status == RP_OK) rp_binding_attach(&binding, model->pack.weights);
    model->weight_bytes = binding.size;
    rp_binding_free(&binding);
    return status;
}

/* Packing may have moved a factor for each channel from the model's last norm into its output head
 * (balance.h). The same must then come off this norm. */
static rp_status borrow_ends(rp_mtp *mtp, const rp_weights *target, rp_error *err) {
    const int32_t hidden = mtp->model->config.spec.hidden_size;
    mtp->head_gain = rp_alloc((size_t)rp_round_up(hidden, RP_BLOCK), sizeof *mtp->head_gain);
    if (!mtp->head_gain) return rp_no_memory(err);
    for (int32_t i = 0; i < hidden; i++) {
        const float stored = mtp->target_gain[i];
        mtp->head_gain[i] = mtp->own_gain[i] * (stored != 0 ? target->head.gain[i] / stored : 1);
    }
    rp_weights *weights = &mtp->model->weights;
    weights->embeddings = target->embeddings;
    weights->head = target->head;
    weights->head.gain = mtp->head_gain;
    return RP_OK;
}

static rp_status load(rp_mtp *mtp, const rp_model *target, const rp_checkpoint *checkpoint,
                      const rp_model_options *options, rp_error *err) {
    rp_shared_model *model = mtp->model = rp_alloc(1, sizeof *model);
    if (!model) return rp_no_memory(err);
    rp_shared_model_hold(model);
    model->config = *rp_model_config(target);
    model->options = rp_model_shared(target)->options;
    model->options.max_batch_tokens = options->backend.max_batch_tokens;
    model->device = rp_model_shared(target)->device;
    RP_TRY(load_weights(mtp, target, checkpoint, options, err));
    RP_TRY(borrow_ends(mtp, &rp_model_shared(target)->weights, err));

    rp_decoder *decoder = &model->decoder;
    rp_program *program = &decoder->program;
    rp_decoder_build(&model->config.spec, &model->weights, RP_LOGIT_ROWS, decoder);
    rp_head_split(decoder);
    if (program->failed) return rp_no_memory(err);
    RP_ASSERT(program->ops[decoder->layers.begin].kind == RP_OP_EMBED);
    mtp->joined = rp_program_add_buffer(program, 2 * model->config.spec.hidden_size, 0);
    rp_program_add_linear(program, mtp->joined, program->ops[decoder->layers.begin].out,
                          &mtp->join);
    mtp->join_stage = rp_program_end_stage(program);
    return rp_device_load(model->device, program, false, &model->loaded, err);
}

rp_status rp_mtp_load(const rp_model *target, const char *path, bool is_own_path,
                      const rp_model_options *options, rp_mtp **out, rp_error *err) {
    *out = NULL;
    const rp_config *config = rp_model_config(target);
    if (is_own_path ? !config->family->has_mtp : !rp_is_gguf(path)) return RP_OK;
    rp_checkpoint *checkpoint;
    RP_TRY(rp_checkpoint_open(path, &checkpoint, err));
    const bool is_apart = !is_own_path && is_head_alone(checkpoint);
    rp_status status = RP_OK;
    if ((is_own_path || is_apart) && has_head(config, checkpoint)) {
        *out = rp_alloc(1, sizeof **out);
        status = *out ? load(*out, target, checkpoint, options, err) : rp_no_memory(err);
    } else if (is_apart) {
        status = rp_fail(err, RP_UNSUPPORTED,
                         "it holds only an MTP head, which this model cannot take; use it with the "
                         "GGUF of Qwen3.5 or Qwen3-Next that it was published with");
    }
    rp_checkpoint_close(&checkpoint);
    if (status != RP_OK) rp_mtp_free(out);
    return rp_error_context(err, status, "%s", path);
}

void rp_mtp_free(rp_mtp **mtp) {
    if (!*mtp) return;
    rp_shared_model_release(&(*mtp)->model);
    rp_free((*mtp)->head_gain);
    rp_free(*mtp);
    *mtp = NULL;
}

rp_shared_model *rp_mtp_model(rp_mtp *mtp) {
    return mtp->model;
}

static void normalize(const rp_mtp *mtp, const rp_runner *runner, const float *x, const float *gain,
                      float *out) {
    const rp_spec *spec = &mtp->model->config.spec;
    rp_runner_kernels(runner)->normalize(x, gain, spec->hidden_size, spec->hidden_size,
                                         spec->norm_epsilon, out);
}

/* The joined rows take the place of the embeddings, with which the layers' stage begins. */
void rp_mtp_forward(const rp_mtp *mtp, rp_runner *runner, const rp_batch_item *items,
                    int32_t n_items, const float *const *hidden) {
    const rp_decoder *decoder = &mtp->model->decoder;
    const rp_stage layers = decoder->layers;
    const int32_t n_rows = rp_runner_begin(runner, items, n_items);
    rp_runner_run(runner, (rp_stage){layers.begin, layers.begin + 1}, 0, n_rows);
    const rp_rows embedded = rp_runner_read(runner, decoder->program.ops[layers.begin].out, n_rows);
    const rp_rows joined = rp_runner_rows(runner, mtp->joined);
    for (int32_t r = 0; r < n_rows; r++) {
        float *row = rp_row(&joined, r);
        normalize(mtp, runner, rp_row(&embedded, r), mtp->embedding_gain, row);
        normalize(mtp, runner, hidden[r], mtp->hidden_gain,
                  row + mtp->model->config.spec.hidden_size);
    }
    rp_runner_write(runner, mtp->joined, n_rows);
    rp_runner_run(runner, mtp->join_stage, 0, n_rows);
    rp_runner_run(runner, (rp_stage){layers.begin + 1, layers.end}, 0, n_rows);
    rp_runner_wait(runner);
}

rp_rows rp_mtp_read_outputs(const rp_model *model, int32_t n_rows) {
    const rp_decoder *decoder = &rp_model_shared(model)->decoder;
    return rp_runner_read(rp_model_runner(model), decoder->program.ops[decoder->head.begin].in,
                          n_rows);
}

void rp_mtp_hidden_state(const rp_mtp *mtp, const rp_model *model, const float *output,
                         float *out) {
    const bool is_own = rp_model_shared(model) == mtp->model;
    normalize(mtp, rp_model_runner(model), output, is_own ? mtp->own_gain : mtp->target_gain, out);
}
