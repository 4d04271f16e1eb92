#include "tokenizer/gguf_pipelines.h"

#include <stdio.h>
#include <string.h>

#include "base/json_write.h"
#include "base/log.h"
#include "tokenizer/known_patterns.h"

typedef struct {
    const char *names[6]; /* values of tokenizer.ggml.pre */
    const char *pattern;
    bool splits_digits, nfc, ignore_merges, adds_bos;
} byte_pipeline;

static const byte_pipeline PIPELINES[] = {
    {{"default", "gpt-2", "phi-2", "granite-docling"}, .pattern = rp_gpt2_pattern},
    {{"mpt", "olmo"}, .pattern = rp_gpt2_pattern, .nfc = true},
    {{"smollm", "starcoder", "refact"}, .pattern = rp_gpt2_pattern, .splits_digits = true},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"},
     .pattern = rp_llama3_pattern,
     .ignore_merges = true,
     .adds_bos = true},
    {{"smaug-bpe", "dbrx"}, .pattern = rp_llama3_pattern},
    {{"qwen2", "deepseek-r1-qwen", "megrez"}, .pattern = rp_qwen2_pattern, .nfc = true},
    {{"qwen35"}, .pattern = rp_qwen35_pattern, .nfc = true},
    {{"tekken", "pixtral"}, .pattern = rp_tekken_pattern, .ignore_merges = true, .adds_bos = true},
    {{"gpt-4o"}, .pattern = rp_gpt4o_pattern},
};

/* The converter picks a name by how one sample is split. These architectures get the name of a
 * tokenizer that differs from their own tokenizer.json on other texts. */
static const struct {
    const char *architecture;
    byte_pipeline pipeline;
} MISNAMED[] = {
    {"granite", {{"refact"}, .pattern = rp_gpt2_pattern}},
    {"granitemoe", {{"refact"}, .pattern = rp_gpt2_pattern}},
    {"granitehybrid", {{"refact"}, .pattern = rp_gpt2_pattern}},
    {"gpt-oss", {{"gpt-4o"}, .pattern = rp_gpt4o_pattern, .ignore_merges = true}},
    {"smollm3", {{"smaug-bpe"}, .pattern = rp_llama3_pattern, .ignore_merges = true}},
};

/* Older files name no pre-tokenizer, and some converters write "default" for one
 * that they do not know. These vocabularies are recognized by one special token. */
static const struct {
    size_t id;
    const char *token, *pipeline;
} KNOWN_VOCABULARIES[] = {
    {128000, "<|begin_of_text|>", "llama-bpe"}, {151643, "<|endoftext|>", "qwen2"},
    {248044, "<|endoftext|>", "qwen35"},        {10, "<|tool_call_start|>", "lfm2"},
    {999, "<SPECIAL_999>", "tekken"},
};

/* Leaves *name alone if the vocabulary is none of those. */
static rp_status recognize_vocabulary(const rp_gguf *file, rp_gguf_string *name, rp_error *err) {
    rp_gguf_array rest = {0};
    RP_TRY(rp_gguf_field_strings(file, "tokenizer.ggml.tokens", &rest, err));
    rp_gguf_string text;
    for (size_t id = 0; rp_gguf_next_string(&rest, &text); id++) {
        for (size_t i = 0; i < RP_COUNT(KNOWN_VOCABULARIES); i++) {
            const char *pipeline = KNOWN_VOCABULARIES[i].pipeline;
            if (id == KNOWN_VOCABULARIES[i].id &&
                rp_gguf_equals(text, KNOWN_VOCABULARIES[i].token)) {
                *name = (rp_gguf_string){pipeline, strlen(pipeline)};
            }
        }
    }
    return RP_OK;
}

static rp_status find_pipeline(const rp_gguf *file, rp_gguf_string architecture,
                               const byte_pipeline **out, rp_error *err) {
    rp_gguf_string wanted = {0};
    RP_TRY(rp_gguf_field_string(file, "tokenizer.ggml.pre", &wanted, err));
    if (wanted.size == 0 || rp_gguf_equals(wanted, "default")) {
        RP_TRY(recognize_vocabulary(file, &wanted, err));
    }
    *out = &PIPELINES[0];
    if (wanted.size == 0) {
        rp_log(RP_LOG_WARNING, "the GGUF file has no 'tokenizer.ggml.pre', so text is split as for "
                               "GPT-2, which may worsen replies; a newer conversion has it");
        return RP_OK;
    }
    for (size_t i = 0; i < RP_COUNT(MISNAMED); i++) {
        if (rp_gguf_equals(architecture, MISNAMED[i].architecture) &&
            rp_gguf_equals(wanted, MISNAMED[i].pipeline.names[0])) {
            *out = &MISNAMED[i].pipeline;
            return RP_OK;
        }
    }
    rp_buffer known = {0};
    bool is_found = false;
    for (size_t i = 0; i < RP_COUNT(PIPELINES); i++) {
        for (const char *const *name = PIPELINES[i].names; *name; name++) {
            rp_buffer_printf(&known, "%s%s", known.size ? ", " : "", *name);
            if (!rp_gguf_equals(wanted, *name)) continue;
            *out = &PIPELINES[i];
            is_found = true;
        }
    }
    if (!is_found) {
        rp_error_set(err, "'tokenizer.ggml.pre' is '%.*s', which is not supported; these are: %s",
                     rp_gguf_shown(wanted), wanted.data, rp_buffer_string(&known));
    }
    rp_buffer_free(&known);
    return is_found ? RP_OK : RP_UNSUPPORTED;
}

static void write_byte_level(const byte_pipeline *pipeline, rp_buffer *out) {
    rp_buffer_printf(
        out,
        "{\"model\":{\"ignore_merges\":%s},\"normalizer\":%s,"
        "\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[%s"
        "{\"type\":\"Split\",\"behavior\":\"Isolated\",\"pattern\":{\"Regex\":",
        pipeline->ignore_merges ? "true" : "false", pipeline->nfc ? "{\"type\":\"NFC\"}" : "null",
        pipeline->splits_digits ? "{\"type\":\"Digits\",\"individual_digits\":true}," : "");
    rp_write_text(&(rp_writer){.out = out}, NULL, pipeline->pattern);
    rp_buffer_text(out,
                   "}},{\"type\":\"ByteLevel\",\"add_prefix_space\":false,\"use_regex\":false}]}}");
}

static void write_sentencepiece(bool has_prefix, rp_buffer *out) {
    char metaspace[100];
    snprintf(metaspace, sizeof metaspace,
             "{\"type\":\"Metaspace\",\"replacement\":\"\\u2581\",\"split\":false,"
             "\"add_prefix_space\":%s}",
             has_prefix ? "true" : "false");
    rp_buffer_printf(
        out,
        "{\"model\":{\"byte_fallback\":true,\"fuse_unk\":true},\"pre_tokenizer\":%s,"
        "\"decoder\":{\"type\":\"Sequence\",\"decoders\":[%s,{\"type\":\"ByteFallback\"}]}}",
        metaspace, metaspace);
}

rp_status rp_gguf_pipeline(const rp_gguf *file, rp_json **out, bool *adds_bos, rp_error *err) {
    *out = NULL;
    rp_gguf_string model = {0}, architecture = {0};
    RP_TRY(rp_gguf_field_string(file, "general.architecture", &architecture, err));
    RP_TRY(rp_gguf_field_string(file, "tokenizer.ggml.model", &model, err));
    if (!model.data) return rp_fail(err, RP_INVALID, "'tokenizer.ggml.model' is missing");
    rp_buffer text = {0};
    if (rp_gguf_equals(model, "llama") || rp_gguf_equals(model, "gemma4")) {
        /* Ollama omits the key. */
        bool has_prefix = rp_gguf_equals(model, "llama") &&
                          !rp_gguf_equals(architecture, "gemma3") &&
                          !rp_gguf_equals(architecture, "gemma4");
        RP_TRY(rp_gguf_field_bool(file, "tokenizer.ggml.add_space_prefix", &has_prefix, err));
        write_sentencepiece(has_prefix, &text);
        *adds_bos = true;
    } else if (rp_gguf_equals(model, "gpt2")) {
        const byte_pipeline *pipeline;
        RP_TRY(find_pipeline(file, architecture, &pipeline, err));
        write_byte_level(pipeline, &text);
        *adds_bos = pipeline->adds_bos;
    } else {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'tokenizer.ggml.model' is '%.*s', which is not supported; these are: "
                       "gemma4, gpt2, llama",
                       rp_gguf_shown(model), model.data);
    }
    const rp_status status = text.failed
                                 ? rp_no_memory(err)
                                 : rp_json_parse(text.data, text.size, RP_JSON_FILE, out, err);
    rp_buffer_free(&text);
    return status;
}
