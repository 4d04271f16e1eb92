#include "server/fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "server/output_format.h"
#include "server/salt.h"

rp_status rp_fields_read(const rp_field *table, const rp_json *object, rp_call *call,
                         rp_settings *settings, rp_error *err) {
    for (const rp_field *field = table; field->name; field++) {
        const rp_json *value = rp_json_get(object, field->name);
        const rp_field_input input = {field, field->name, object, value, call, settings};
        if (value) RP_TRY(field->read(&input, err));
    }
    return RP_OK;
}

rp_status rp_fields_read_shared(const rp_json *body, rp_call *call, rp_error *err) {
    static const rp_field sglangs[] = {
        RP_INSTEAD("sampling_params", "put its members at the top of the request"),
        RP_INSTEAD("input_ids", "send token ids as the 'prompt' of /v1/completions"),
        {0},
    };
    RP_TRY(rp_fields_read(sglangs, body, call, &call->settings, err));
    RP_TRY(rp_key_fields_read(call, err));
    RP_TRY(rp_fields_read(rp_sampling_fields, body, call, &call->settings, err));
    RP_TRY(rp_fields_read(rp_cache_fields, body, call, &call->settings, err));
    return rp_fields_read(rp_refused_fields, body, call, &call->settings, err);
}

rp_status rp_fields_read_chat(const rp_json *body, rp_call *call, rp_error *err) {
    RP_TRY(rp_salts_read(body, &call->settings, err));
    return rp_fields_read(rp_reasoning_fields, body, call, &call->settings, err);
}

static void *member(const rp_field_input *input) {
    return (char *)input->settings + input->field->offset;
}

rp_status rp_field_flag(const rp_field_input *input, rp_error *err) {
    return rp_json_field_bool(input->object, input->name, member(input), err);
}

rp_status rp_field_int(const rp_field_input *input, rp_error *err) {
    return rp_json_field_int(input->object, input->name, (int32_t)input->field->least,
                             (int32_t)input->field->most, member(input), err);
}

rp_status rp_field_float(const rp_field_input *input, rp_error *err) {
    double number = 0;
    RP_TRY(rp_json_field_number(input->object, input->name, input->field->least, input->field->most,
                                &number, err));
    *(float *)member(input) = (float)number;
    return RP_OK;
}

rp_status rp_field_limit(const rp_field_input *input, rp_error *err) {
    double limit;
    if (!rp_json_number(input->value, &limit) || limit != trunc(limit) ||
        limit < input->field->least) {
        return rp_fail_field(err, RP_INVALID, input->name, "must be an integer of at least %g",
                             input->field->least);
    }
    input->settings->request.max_tokens = (int32_t)fmin(limit, INT32_MAX);
    return RP_OK;
}

rp_status rp_field_seed(const rp_field_input *input, rp_error *err) {
    int64_t small = 0;
    uint64_t seed = 0;
    if (!rp_json_uint(input->value, &seed) && !rp_json_int(input->value, &small)) {
        return rp_fail_field(err, RP_INVALID, input->name, "must be an integer of at most 64 bits");
    }
    if (small == -1) return RP_OK; /* llama.cpp and vLLM take this to mean "draw one" */
    input->settings->request.sampling.seed = small < 0 ? (uint64_t)small : seed;
    input->settings->seed_given = true;
    input->settings->seed_negative = small < 0;
    return RP_OK;
}

rp_status rp_field_n_probs(const rp_field_input *input, rp_error *err) {
    int32_t count = 0;
    RP_TRY(rp_json_field_int(input->object, input->name, 0, RP_MAX_TOP_LOGPROBS, &count, err));
    input->settings->request.n_logprobs = count > 0 ? count : -1;
    return RP_OK;
}

static rp_status read_top_k(const rp_field_input *input, rp_error *err) {
    int32_t top_k = 0;
    RP_TRY(rp_json_field_int(input->object, input->name, -1, INT32_MAX, &top_k, err));
    input->settings->request.sampling.top_k = top_k < 0 ? 0 : top_k;
    return RP_OK;
}

static rp_status read_skip_special(const rp_field_input *input, rp_error *err) {
    bool skip = true;
    RP_TRY(rp_json_field_bool(input->object, input->name, &skip, err));
    input->settings->request.show_control = !skip;
    return RP_OK;
}

/* They add to those of an earlier field. */
rp_status rp_field_stops(const rp_field_input *input, rp_error *err) {
    const bool is_list = rp_json_type_of(input->value) == RP_JSON_ARRAY;
    const size_t count = is_list ? rp_json_count(input->value) : 1;
    size_t n_stops = input->settings->request.n_stops;
    if (n_stops + count > RP_MAX_STOPS) {
        return rp_fail_field(err, RP_INVALID, input->name,
                             "makes %zu stop strings; the limit is %d", n_stops + count,
                             RP_MAX_STOPS);
    }
    rp_stop *stops = rp_call_alloc(input->call, n_stops + count, sizeof *stops);
    if (!stops) return rp_no_memory(err);
    for (size_t i = 0; i < n_stops; i++) stops[i] = input->settings->request.stops[i];
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *text =
            rp_json_string(is_list ? rp_json_at(input->value, i) : input->value, &size);
        if (!text || size > RP_MAX_STOP_SIZE) {
            return rp_fail_field(err, RP_INVALID, input->name,
                                 "must be a string of at most %d bytes, or an array of them",
                                 RP_MAX_STOP_SIZE);
        }
        if (size == 0) continue;
        char *copy = rp_call_alloc(input->call, size + 1, 1);
        if (!copy) return rp_no_memory(err);
        stops[n_stops++] = (rp_stop){memcpy(copy, text, size), size};
    }
    input->settings->request.stops = stops;
    input->settings->request.n_stops = n_stops;
    return RP_OK;
}

static rp_status read_bias_value(const rp_json *value, const char *name, float *out,
                                 rp_error *err) {
    double number = -INFINITY;
    const bool is_ban = rp_json_type_of(value) == RP_JSON_BOOL && !rp_json_is_true(value);
    if (!is_ban && (!rp_json_number(value, &number) || fabs(number) > 100)) {
        return rp_fail_field(err, RP_INVALID, name, "must hold numbers from -100 to 100, or false");
    }
    *out = (float)number;
    return RP_OK;
}

static rp_status read_bias_key(const rp_field_input *input, const char *key, int32_t *out,
                               rp_error *err) {
    const int32_t vocabulary_size = input->call->service->info.vocabulary_size;
    char *end;
    const long id = strtol(key, &end, 10);
    if (key[0] < '0' || key[0] > '9' || *end || id >= vocabulary_size) {
        return rp_fail_field(err, RP_INVALID, input->name,
                             "must have token ids from 0 to %d as its keys", vocabulary_size - 1);
    }
    *out = (int32_t)id;
    return RP_OK;
}

/* OpenAI's {"id": bias, ...} or llama.cpp's [[id, bias], ...]. */
static rp_status read_bias(const rp_field_input *input, rp_error *err) {
    const rp_service *service = input->call->service;
    const rp_json_type type = rp_json_type_of(input->value);
    const size_t count = rp_json_count(input->value);
    if ((type != RP_JSON_OBJECT && type != RP_JSON_ARRAY) ||
        count > (size_t)service->info.vocabulary_size) {
        return rp_fail_field(err, RP_INVALID, input->name,
                             "must map token ids to numbers, each at most once");
    }
    rp_token_value *bias = rp_call_alloc(input->call, count, sizeof *bias);
    if (!bias) return rp_no_memory(err);
    rp_json_member entry = {0};
    for (size_t i = 0; i < count; i++) {
        if (rp_json_next(input->value, &entry)) {
            RP_TRY(read_bias_key(input, entry.key, &bias[i].token, err));
        } else {
            const rp_json *pair = rp_json_at(input->value, i);
            RP_TRY(
                rp_read_token_id(service, rp_json_at(pair, 0), input->name, &bias[i].token, err));
            entry.value = rp_json_at(pair, 1);
        }
        RP_TRY(read_bias_value(entry.value, input->name, &bias[i].value, err));
    }
    input->settings->request.sampling.bias = bias;
    input->settings->request.sampling.n_bias = count;
    return RP_OK;
}

const rp_field rp_sampling_fields[] = {
    RP_FLOAT("temperature", request.sampling.temperature, 0, 100),
    RP_FLOAT("top_p", request.sampling.top_p, 0, 1),
    RP_FLOAT("min_p", request.sampling.min_p, 0, 1),
    RP_CUSTOM("top_k", read_top_k),
    RP_FLOAT("presence_penalty", request.sampling.presence_penalty, -2, 2),
    RP_FLOAT("frequency_penalty", request.sampling.frequency_penalty, -2, 2),
    RP_FLOAT("repeat_penalty", request.sampling.repetition_penalty, 0.01, 100),
    RP_FLOAT("repetition_penalty", request.sampling.repetition_penalty, 0.01, 100),
    RP_CUSTOM("logit_bias", read_bias),
    RP_CUSTOM("seed", rp_field_seed),
    RP_CUSTOM("sampling_seed", rp_field_seed),
    RP_LIMIT("n_predict", -1), /* a dialect's own name for the limit is read later, and wins */
    RP_LIMIT("max_new_tokens", 0),
    RP_INT("n_cmpl", request.n_choices, 1, RP_MAX_CHOICES),
    RP_INT("n", request.n_choices, 1, RP_MAX_CHOICES),
    RP_CUSTOM("stop", rp_field_stops),
    RP_CUSTOM("stop_sequences", rp_field_stops),
    RP_FLAG("ignore_eos", request.ignore_end),
    RP_CUSTOM("skip_special_tokens", read_skip_special),
    RP_CUSTOM("json_schema", rp_field_schema),
    RP_CUSTOM("guided_json", rp_field_schema),
    {0},
};
