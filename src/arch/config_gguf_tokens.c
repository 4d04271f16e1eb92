/* A GGUF model's vocabulary size and end tokens. The metadata has room for only one `eos`, so the
 * others, such as the end of a turn in Llama 3 and Gemma, are known by their text. */
#include "arch/config_parts.h"

enum { CONTROL_TYPE = 3, MAX_PADDING = 64 };

static const char *const end_keys[] = {
    "tokenizer.ggml.eos_token_id",     "tokenizer.ggml.eot_token_id",
    "tokenizer.ggml.eom_token_id",     "tokenizer.ggml.fim_pad_token_id",
    "tokenizer.ggml.fim_rep_token_id", "tokenizer.ggml.fim_sep_token_id",
};

/* These count whatever their type, which older files often have wrong. */
static const char *const end_texts[] = {
    "<|eot_id|>",       "<|eom_id|>",    "<|end_of_text|>", "<|im_end|>",
    "<|endoftext|>",    "<turn|>",       "<end_of_turn>",   "<end_of_utterance>",
    "<|fim_pad|>",      "<|repo_name|>", "<|file_sep|>",    "<｜end▁of▁sentence｜>",
    "<|tool_response>", "<|return|>",    "<|call|>",
};

/* These count only as control tokens: to Qwen and Gemma, </s> is a piece of HTML. */
static const char *const control_end_texts[] = {"</s>", "<eos>", "<EOT>", "▁<EOT>"};

static bool is_among(rp_gguf_string text, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (rp_gguf_equals(text, texts[i])) return true;
    }
    return false;
}

static rp_status add_stated_ends(const rp_gguf *file, rp_config *out, rp_error *err) {
    rp_gguf_string kind = {0};
    RP_TRY(rp_gguf_field_string(file, "tokenizer.ggml.model", &kind, err));
    for (size_t i = 0; i < RP_COUNT(end_keys); i++) {
        double id = i == 0 && rp_gguf_equals(kind, "llama") ? RP_GGUF_USUAL_EOS : -1;
        RP_TRY(rp_gguf_field_number(file, end_keys[i], -1, UINT32_MAX, &id, err));
        RP_TRY(rp_config_add_end_token((int64_t)id, out, err));
    }
    return RP_OK;
}

/* Gemma 3's tokens may include one for images, which has no embedding, or lack the padding. */
static int32_t count_embeddings(const rp_gguf *file, int32_t n_tokens) {
    for (size_t i = 0; i < file->n_tensors; i++) {
        const int64_t rows = file->tensors[i].shape[0];
        if (rp_gguf_equals(file->tensors[i].name, RP_GGUF_EMBEDDINGS_TENSOR) && rows > 0 &&
            rows <= RP_MAX_MODEL_SIZE && rows >= n_tokens - 1 && rows < n_tokens + MAX_PADDING) {
            return (int32_t)rows;
        }
    }
    return n_tokens;
}

rp_status rp_config_read_gguf_tokens(const rp_gguf *file, rp_config *out, rp_error *err) {
    rp_gguf_array tokens = {0}, types = {0};
    RP_TRY(rp_gguf_field_strings(file, "tokenizer.ggml.tokens", &tokens, err));
    RP_TRY(rp_gguf_field_ints(file, "tokenizer.ggml.token_type", &types, err));
    if (tokens.count == 0 || tokens.count > RP_MAX_MODEL_SIZE) {
        return rp_fail(err, RP_INVALID, "'tokenizer.ggml.tokens' must list from 1 to %d tokens",
                       RP_MAX_MODEL_SIZE);
    }
    out->spec.vocabulary_size = count_embeddings(file, (int32_t)tokens.count);
    RP_TRY(add_stated_ends(file, out, err));
    rp_gguf_string text;
    int64_t end = -1; /* of <|end|>, which ends Phi's turns, but only one message of gpt-oss's */
    bool has_channels = false;
    for (size_t id = 0; rp_gguf_next_string(&tokens, &text); id++) {
        if (text.size == 0 || text.data[text.size - 1] != '>') continue;
        if (rp_gguf_equals(text, "<|end|>")) end = (int64_t)id;
        has_channels |= rp_gguf_equals(text, "<|channel|>");
        const bool is_control = id < types.count && rp_gguf_int_at(&types, id) == CONTROL_TYPE;
        if (is_among(text, end_texts, RP_COUNT(end_texts)) ||
            (is_control && is_among(text, control_end_texts, RP_COUNT(control_end_texts)))) {
            RP_TRY(rp_config_add_end_token((int64_t)id, out, err));
        }
    }
    return has_channels ? RP_OK : rp_config_add_end_token(end, out, err);
}
