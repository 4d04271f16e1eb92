/* Other servers' fields that we cannot honour. llama.cpp, SGLang and vLLM take their own on
 * OpenAI's routes too, so these are refused in every dialect. */
#include "server/fields.h"

rp_status rp_field_only_null(const rp_field_input *input, rp_error *err) {
    if (input->field->word) {
        return rp_fail_field(err, RP_UNSUPPORTED, input->name, "is not supported here; %s",
                             input->field->word);
    }
    return rp_fail_field(err, RP_UNSUPPORTED, input->name, "is not supported; leave it out");
}

rp_status rp_field_only_empty(const rp_field_input *input, rp_error *err) {
    size_t size;
    rp_json_string(input->value, &size);
    const bool is_empty = size == 0 && rp_json_count(input->value) == 0 &&
                          !rp_json_is_true(input->value) && rp_json_double(input->value) == 0;
    return is_empty ? RP_OK : rp_field_only_null(input, err);
}

rp_status rp_field_only_number(const rp_field_input *input, rp_error *err) {
    double number;
    if (rp_json_number(input->value, &number) && number == input->field->least) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, input->name, "is supported only as %g",
                         input->field->least);
}

rp_status rp_field_at_most(const rp_field_input *input, rp_error *err) {
    double number;
    if (rp_json_number(input->value, &number) && number <= input->field->most) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, input->name,
                         "is supported only up to %g, where it is off", input->field->most);
}

/* Where llama.cpp's "samplers", a list of names or a string of letters, has a sampler; or -1. */
static ptrdiff_t place_of_sampler(const rp_json *samplers, const char *name, char letter) {
    const char *letters = rp_json_string(samplers, NULL);
    if (letters) return strchr(letters, letter) ? strchr(letters, letter) - letters : -1;
    for (size_t i = 0; i < rp_json_count(samplers); i++) {
        if (rp_json_equals(rp_json_at(samplers, i), name)) return (ptrdiff_t)i;
    }
    return -1;
}

/* We cannot reorder the samplers that are in use, or leave one out. The temperature may stand
 * anywhere, since llama.cpp's default list, which its clients send unasked, has it last. */
static rp_status check_samplers(const rp_field_input *input, rp_error *err) {
    const rp_sampling *s = &input->settings->request.sampling;
    const bool draws = s->temperature > 0;
    const struct {
        const char *name;
        char letter;
        bool in_use;
    } order[] = {
        {"penalties", 'e',
         s->repetition_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0},
        {"top_k", 'k', draws && s->top_k > 0},
        {"top_p", 'p', draws && s->top_p < 1},
        {"min_p", 'm', draws && s->min_p > 0},
    };
    if (rp_field_only_empty(input, NULL) == RP_OK) return RP_OK;
    bool fits = s->temperature == 1 || place_of_sampler(input->value, "temperature", 't') >= 0;
    ptrdiff_t last = -1;
    for (size_t i = 0; i < RP_COUNT(order); i++) {
        if (!order[i].in_use) continue;
        const ptrdiff_t place = place_of_sampler(input->value, order[i].name, order[i].letter);
        fits &= place > last;
        last = place;
    }
    if (fits) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, "samplers",
                         "is supported only with temperature, and with penalties, top_k, top_p "
                         "and min_p in that order; leave it out");
}

/* Our penalty counts the whole context. With no penalty, any window does as well. */
static rp_status check_penalty_window(const rp_field_input *input, rp_error *err) {
    int32_t window = -1;
    RP_TRY(rp_json_field_int(input->object, input->name, -1, INT32_MAX, &window, err));
    if (window == -1 || input->settings->request.sampling.repetition_penalty == 1) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, input->name,
                         "is supported only as -1, the whole context");
}

const rp_field rp_refused_fields[] = {
    /* Constraints other than a JSON schema. */
    RP_ONLY_EMPTY("grammar"),
    RP_ONLY_EMPTY("regex"),
    RP_ONLY_EMPTY("ebnf"),
    RP_ONLY_EMPTY("guided_regex"),
    RP_ONLY_EMPTY("guided_choice"),
    RP_ONLY_EMPTY("guided_grammar"),
    RP_ONLY_EMPTY("structured_outputs"),
    RP_ONLY_EMPTY("structural_tag"),
    RP_ONLY_EMPTY("allowed_token_ids"),
    RP_ONLY_EMPTY("bad_words"),
    RP_ONLY_EMPTY("guided_whitespace_pattern"),
    /* Other ways to stop. */
    RP_ONLY_EMPTY("min_tokens"),
    RP_ONLY_EMPTY("min_new_tokens"),
    RP_ONLY_EMPTY("stop_token_ids"),
    RP_ONLY_EMPTY("stop_regex"),
    RP_ONLY_EMPTY("include_stop_str_in_output"),
    RP_ONLY_EMPTY("no_stop_trim"),
    RP_ONLY_EMPTY("n_indent"),
    RP_ONLY_EMPTY("repetition_detection"),
    RP_AT_MOST("t_max_predict_ms", 0),
    /* Other samplers. */
    RP_ONLY_EMPTY("use_beam_search"),
    RP_ONLY_EMPTY("mirostat"),
    RP_ONLY_EMPTY("dynatemp_range"),
    RP_ONLY_EMPTY("dry_multiplier"),
    RP_ONLY_EMPTY("xtc_probability"),
    RP_ONLY_EMPTY("custom_logit_processor"),
    RP_ONLY_EMPTY("logits_processors"),
    RP_ONLY_EMPTY("vllm_xargs"),
    RP_ONLY_EMPTY("watermark"),
    RP_ONLY_EMPTY("watermarking"),
    RP_ONLY_NUMBER("typical_p", 1),
    RP_AT_MOST("top_n_sigma", 0),
    RP_AT_MOST("adaptive_target", 0),
    RP_AT_MOST("min_keep", 1),
    RP_CUSTOM("samplers", check_samplers),
    RP_CUSTOM("repeat_last_n", check_penalty_window),
    /* Other prompts. */
    RP_ONLY_EMPTY("truncate_prompt_tokens"),
    RP_ONLY_EMPTY("image_data"),
    RP_ONLY_EMPTY("audio_data"),
    RP_ONLY_EMPTY("video_data"),
    RP_ONLY_EMPTY("input_embeds"),
    RP_ONLY_EMPTY("prompt_embeds"),
    RP_ONLY_EMPTY("positional_embed_overrides"),
    RP_ONLY_EMPTY("multi_item_delimiter_indices"),
    /* Other ways to prepare media. */
    RP_ONLY_EMPTY("mm_processor_kwargs"),
    RP_ONLY_EMPTY("media_io_kwargs"),
    RP_ONLY_EMPTY("images_config"),
    RP_ONLY_EMPTY("max_dynamic_patch"),
    RP_ONLY_EMPTY("min_dynamic_patch"),
    /* Other outputs. */
    RP_ONLY_EMPTY("logprob_token_ids"),
    RP_ONLY_EMPTY("return_tokens_as_token_ids"),
    RP_ONLY_EMPTY("token_ids_logprob"),
    RP_ONLY_EMPTY("return_hidden_states"),
    RP_ONLY_EMPTY("post_sampling_probs"),
    /* State on the server. */
    RP_ONLY_EMPTY("previous_response_id"),
    RP_ONLY_EMPTY("session_params"),
    RP_ONLY_EMPTY("lora"),
    RP_ONLY_EMPTY("lora_path"),
    RP_ONLY_EMPTY("lora_id"),
    RP_ONLY_EMPTY("kv_transfer_params"),
    {0},
};
