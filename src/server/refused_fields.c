/* Other servers' fields that we cannot honour. llama.cpp, SGLang and vLLM take their own on
 * OpenAI's routes too, so these are refused in every dialect. */
#include "server/fields.h"

rp_status rp_field_only_null(const rp_field_input *input, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED, "'%s' is not supported; leave it out", input->name);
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
    return rp_fail(err, RP_UNSUPPORTED, "'%s' is supported only as %g", input->name,
                   input->field->least);
}

/* Our penalty counts the whole context. With no penalty, any window does as well. */
static rp_status check_penalty_window(const rp_field_input *input, rp_error *err) {
    int32_t window = -1;
    RP_TRY(rp_json_field_int(input->object, input->name, -1, INT32_MAX, &window, err));
    if (window == -1 || input->settings->request.sampling.repetition_penalty == 1) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "'%s' is supported only as -1, the whole context",
                   input->name);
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
    /* Other ways to stop. */
    RP_ONLY_EMPTY("min_tokens"),
    RP_ONLY_EMPTY("min_new_tokens"),
    RP_ONLY_EMPTY("stop_token_ids"),
    RP_ONLY_EMPTY("stop_regex"),
    RP_ONLY_EMPTY("include_stop_str_in_output"),
    RP_ONLY_EMPTY("no_stop_trim"),
    RP_ONLY_EMPTY("n_indent"),
    /* Other samplers. */
    RP_ONLY_EMPTY("use_beam_search"),
    RP_ONLY_EMPTY("mirostat"),
    RP_ONLY_EMPTY("dynatemp_range"),
    RP_ONLY_EMPTY("dry_multiplier"),
    RP_ONLY_EMPTY("xtc_probability"),
    RP_ONLY_EMPTY("custom_logit_processor"),
    RP_ONLY_NUMBER("typical_p", 1),
    RP_CUSTOM("repeat_last_n", check_penalty_window),
    /* Other prompts. */
    RP_ONLY_EMPTY("truncate_prompt_tokens"),
    RP_ONLY_EMPTY("image_data"),
    RP_ONLY_EMPTY("audio_data"),
    RP_ONLY_EMPTY("video_data"),
    RP_ONLY_EMPTY("input_embeds"),
    RP_ONLY_EMPTY("prompt_embeds"),
    /* Other outputs. */
    RP_ONLY_EMPTY("token_ids_logprob"),
    RP_ONLY_EMPTY("return_hidden_states"),
    RP_ONLY_EMPTY("post_sampling_probs"),
    /* State on the server. */
    RP_ONLY_EMPTY("previous_response_id"),
    RP_ONLY_EMPTY("session_params"),
    RP_ONLY_EMPTY("lora"),
    RP_ONLY_EMPTY("lora_path"),
    {0},
};
