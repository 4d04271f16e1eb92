#include "api/sampler.h"

#include <math.h>

#include "base/alloc.h"
#include "sample/sampler.h"

struct reprise_sampler {
    reprise_model *model;
    rp_sampler *state;
    rp_sampler_space *space;
};

static const rp_struct_layout LAYOUT = RP_LAYOUT(reprise_sampling, seed);

static reprise_sampling defaults(const reprise_model *model) {
    const rp_generation_config *own = &model->bundle->config.generation;
    return (reprise_sampling){.repetition_penalty = own->repetition_penalty,
                              .temperature = own->temperature,
                              .top_k = own->top_k,
                              .top_p = own->top_p,
                              .min_p = own->min_p};
}

reprise_status reprise_sampling_defaults(const reprise_model *model, reprise_sampling *sampling,
                                         size_t size) {
    RP_REQUIRE(model, "'model' is NULL");
    rp_error err;
    const reprise_sampling ours = defaults(model);
    return rp_api_result(rp_layout_write(&LAYOUT, &ours, sampling, size, &err), &err);
}

static rp_status check(const reprise_sampling *s, int32_t n_ids, rp_error *err) {
    RP_TRY(rp_check_range("repetition_penalty", s->repetition_penalty, 0.01F, 100, err));
    RP_TRY(rp_check_range("presence_penalty", s->presence_penalty, -2, 2, err));
    RP_TRY(rp_check_range("frequency_penalty", s->frequency_penalty, -2, 2, err));
    RP_TRY(rp_check_range("temperature", s->temperature, 0, 100, err));
    RP_TRY(rp_check_range("top_k", s->top_k, 0, INT32_MAX, err));
    RP_TRY(rp_check_range("top_p", s->top_p, 0, 1, err));
    RP_TRY(rp_check_range("min_p", s->min_p, 0, 1, err));
    RP_TRY(rp_check_range("reserved", s->reserved, 0, 0, err));
    RP_TRY(rp_check_range("n_bias", (double)s->n_bias, 0, n_ids, err));
    if (s->n_bias > 0 && !s->bias) return rp_fail(err, RP_INVALID, "'bias' is NULL");
    for (size_t i = 0; i < s->n_bias; i++) {
        RP_TRY(rp_check_range("bias.token", s->bias[i].token, 0, n_ids - 1, err));
        if (s->bias[i].value == -INFINITY) continue;
        RP_TRY(rp_check_range("bias.value", s->bias[i].value, -100, 100, err));
    }
    return RP_OK;
}

rp_status rp_api_read_sampling(const reprise_model *model, const reprise_sampling *theirs,
                               rp_sampling *out, rp_error *err) {
    *out = (rp_sampling){0};
    reprise_sampling s = defaults(model);
    RP_TRY(rp_layout_read(&LAYOUT, theirs, &s, err));
    if (theirs) RP_TRY(check(&s, model->bundle->config.spec.vocabulary_size, err));
    rp_token_value *bias = rp_alloc(s.n_bias, sizeof *bias);
    if (!bias) return rp_no_memory(err);
    for (size_t i = 0; i < s.n_bias; i++)
        bias[i] = (rp_token_value){s.bias[i].token, s.bias[i].value};
    *out = (rp_sampling){.bias = bias,
                         .n_bias = s.n_bias,
                         .suppressed = model->bundle->config.suppressed,
                         .n_suppressed = (size_t)model->bundle->config.n_suppressed,
                         .repetition_penalty = s.repetition_penalty,
                         .presence_penalty = s.presence_penalty,
                         .frequency_penalty = s.frequency_penalty,
                         .temperature = s.temperature,
                         .top_k = s.top_k,
                         .top_p = s.top_p,
                         .min_p = s.min_p,
                         .seed = s.seed};
    return RP_OK;
}

static rp_status create(reprise_sampler *sampler, const reprise_sampling *theirs,
                        const int32_t *prompt, size_t n_prompt, rp_error *err) {
    const reprise_model *model = sampler->model;
    const int32_t n_ids = model->bundle->config.spec.vocabulary_size;
    RP_TRY(rp_check_tokens("prompt", prompt, n_prompt, n_ids, err));
    rp_sampling sampling;
    rp_status status = rp_api_read_sampling(model, theirs, &sampling, err);
    if (status == RP_OK) {
        status = rp_sampler_create(&sampling, 0, prompt, (int32_t)n_prompt, &sampler->state, err);
    }
    rp_free((void *)sampling.bias);
    RP_TRY(status);
    return rp_sampler_space_create(rp_kernels_select(model->bundle->options.backend.isa), n_ids,
                                   &sampler->space, err);
}

reprise_status reprise_sampler_create(reprise_model *model, const reprise_sampling *sampling,
                                      const int32_t *prompt, size_t n_prompt,
                                      reprise_sampler **sampler) {
    RP_REQUIRE(sampler, "'sampler' is NULL");
    *sampler = NULL;
    RP_REQUIRE(model, "'model' is NULL");
    rp_error err;
    reprise_sampler *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
    made->model = rp_api_hold(model);
    const rp_host host = rp_api_enter();
    const rp_status status = create(made, sampling, prompt, n_prompt, &err);
    rp_api_leave(&host);
    if (status == RP_OK) {
        *sampler = made;
    } else {
        reprise_sampler_free(made);
    }
    return rp_api_result(status, &err);
}

void reprise_sampler_free(reprise_sampler *sampler) {
    if (!sampler) return;
    rp_sampler_free(&sampler->state);
    rp_sampler_space_free(&sampler->space);
    reprise_model_free(sampler->model);
    rp_free(sampler);
}

reprise_status reprise_sample(reprise_sampler *sampler, const float *logits, int32_t *token) {
    RP_REQUIRE(sampler && logits && token, "'sampler', 'logits' or 'token' is NULL");
    rp_error err;
    const rp_host host = rp_api_enter();
    const int32_t picked = rp_sampler_pick(sampler->state, sampler->space, logits);
    const rp_status status = rp_sampler_accept(sampler->state, picked, &err);
    rp_api_leave(&host);
    if (status == RP_OK) *token = picked;
    return rp_api_result(status, &err);
}
