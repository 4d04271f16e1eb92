/* A tokenizer from the `tokenizer.ggml` keys of a GGUF file. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "tokenizer/gguf_pipelines.h"
#include "tokenizer/stages.h"

#define KEY(name) "tokenizer.ggml." name

/* In the file's own numbering. */
typedef enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE } token_type;

typedef struct {
    const rp_gguf *file;
    rp_tokenizer *tokenizer;
    rp_gguf_string architecture;
    rp_gguf_array tokens, types, scores; /* the last two may be empty */
    int32_t bos, eos, unknown;           /* or -1 */
    bool is_gemma4;
    rp_tokens added;
    rp_scored_id *scored; /* the normal tokens */
    size_t n_scored;
} loader;

static rp_status check_count(const loader *l, const char *key, const rp_gguf_array *array,
                             rp_error *err) {
    if (array->count == l->tokens.count) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' has %zu items for %zu tokens", key, array->count,
                   l->tokens.count);
}

static rp_status read_keys(loader *l, rp_error *err) {
    const bool is_sentencepiece = l->tokenizer->vocabulary.of_characters;
    /* Gemma 4's scores are all the same, and its merges are listed. */
    const bool has_scores =
        is_sentencepiece && !(l->is_gemma4 && rp_gguf_find(l->file, KEY("merges")));
    RP_TRY(rp_gguf_field_strings(l->file, KEY("tokens"), &l->tokens, err));
    const size_t count = l->tokens.count;
    if (count == 0) return rp_fail(err, RP_INVALID, "'" KEY("tokens") "' is missing or empty");
    RP_TRY(rp_vocabulary_create(&l->tokenizer->vocabulary, count, count, err));
    RP_TRY(rp_gguf_field_ints(l->file, KEY("token_type"), &l->types, err));
    if (l->types.count > 0) RP_TRY(check_count(l, KEY("token_type"), &l->types, err));
    if (has_scores) {
        RP_TRY(rp_gguf_field_numbers(l->file, KEY("scores"), &l->scores, err));
        RP_TRY(check_count(l, KEY("scores"), &l->scores, err));
    }
    const int32_t last = (int32_t)count - 1;
    const bool has_defaults = is_sentencepiece && last >= 2;
    l->unknown = has_defaults ? RP_GGUF_USUAL_UNKNOWN : -1;
    l->bos = has_defaults ? RP_GGUF_USUAL_BOS : -1;
    l->eos = has_defaults ? RP_GGUF_USUAL_EOS : -1;
    if (is_sentencepiece) {
        RP_TRY(rp_gguf_field_int(l->file, KEY("unknown_token_id"), 0, last, &l->unknown, err));
    }
    RP_TRY(rp_gguf_field_int(l->file, KEY("bos_token_id"), 0, last, &l->bos, err));
    return rp_gguf_field_int(l->file, KEY("eos_token_id"), 0, last, &l->eos, err);
}

/* The converter makes up "[PAD7]" for an id that has no token, and has given it several types. */
static bool is_padding(rp_gguf_string text, int32_t id) {
    if (text.size == 0) return true;
    if (text.data[0] != '[') return false;
    char name[24];
    snprintf(name, sizeof name, "[PAD%d]", id);
    return rp_gguf_equals(text, name);
}

/* Control tokens that files give another type. Some published files call the first five normal
 * tokens, and the converter makes Gemma 4's user-defined, so that llama.cpp prints them. */
static bool is_known_control(rp_gguf_string text) {
    static const char *const names[] = {"<start_of_turn>",  "<end_of_turn>",    "<|im_start|>",
                                        "<|im_end|>",       "<|eot_id|>",       "<|channel>",
                                        "<channel|>",       "<|tool_call>",     "<tool_call|>",
                                        "<|tool_response>", "<tool_response|>", "<|\"|>"};
    for (size_t i = 0; text.data[0] == '<' && i < RP_COUNT(names); i++) {
        if (rp_gguf_equals(text, names[i])) return true;
    }
    return false;
}

/* Whether the byte-level alphabet spells these bytes as themselves. */
static bool is_visible_ascii(rp_gguf_string text) {
    for (size_t i = 0; i < text.size; i++) {
        if ((uint8_t)text.data[i] <= ' ' || (uint8_t)text.data[i] > '~') return false;
    }
    return true;
}

/* The file has an added token's own text, not its spelling. Merges may still name it. */
static rp_status put_added(loader *l, int32_t id, rp_gguf_string text, bool control,
                           rp_error *err) {
    rp_vocabulary *vocabulary = &l->tokenizer->vocabulary;
    const bool literal = !vocabulary->of_characters && !is_visible_ascii(text);
    RP_TRY(rp_vocabulary_put(vocabulary, id, text.data, text.size, literal, err));
    vocabulary->entries[id].control = control;
    rp_tokens_push(&l->added, id);
    return l->added.failed ? rp_no_memory(err) : RP_OK;
}

static rp_status put_token(loader *l, int32_t id, rp_gguf_string text, rp_error *err) {
    const int64_t type = l->types.count > 0 ? rp_gguf_int_at(&l->types, (size_t)id) : NORMAL;
    if (type < NORMAL || type > BYTE) {
        return rp_fail(err, RP_INVALID, "token %d has the unknown type %lld", id, (long long)type);
    }
    if (is_padding(text, id)) return RP_OK;
    if (rp_utf8_valid_prefix(text.data, text.size) < text.size) {
        return rp_fail(err, RP_INVALID, "token %d is not UTF-8", id);
    }
    const bool control = type == CONTROL || type == UNKNOWN || id == l->bos || id == l->eos ||
                         is_known_control(text);
    if (control || type == USER_DEFINED) return put_added(l, id, text, control, err);
    if (type == UNUSED) return RP_OK;
    if (type == NORMAL && l->scores.count > 0) {
        const double score = rp_gguf_number_at(&l->scores, (size_t)id);
        if (isnan(score)) return rp_fail(err, RP_INVALID, "the score of token %d is NaN", id);
        l->scored[l->n_scored++] = (rp_scored_id){score, id};
    }
    return rp_vocabulary_put_spelled(&l->tokenizer->vocabulary, id, text.data, text.size, err);
}

static rp_status put_tokens(loader *l, rp_error *err) {
    l->scored = rp_alloc(l->scores.count, sizeof *l->scored);
    if (!l->scored) return rp_no_memory(err);
    rp_gguf_array rest = l->tokens;
    rp_gguf_string text;
    for (int32_t id = 0; rp_gguf_next_string(&rest, &text); id++) {
        RP_TRY(put_token(l, id, text, err));
    }
    rp_tokenizer *t = l->tokenizer;
    if (t->vocabulary.size == 0) return rp_fail(err, RP_INVALID, "no token is in use");
    return rp_added_from_ids(&t->added, &l->added, &t->vocabulary, err);
}

static rp_status read_merges(const rp_gguf *file, rp_lists *lists, rp_error *err) {
    if (!rp_gguf_find(file, KEY("merges"))) {
        return rp_fail(err, RP_INVALID, "'" KEY("merges") "' is missing");
    }
    rp_gguf_array rest = {0};
    RP_TRY(rp_gguf_field_strings(file, KEY("merges"), &rest, err));
    for (rp_gguf_string text; rp_gguf_next_string(&rest, &text);) {
        RP_TRY(rp_lists_add_merge(lists, text.data, text.size, err));
    }
    return RP_OK;
}

static rp_status load_merges(loader *l, rp_error *err) {
    rp_tokenizer *t = l->tokenizer;
    if (l->scores.count > 0) {
        return rp_merges_from_scores(&t->bpe.merges, l->scored, l->n_scored, &t->vocabulary, err);
    }
    rp_lists lists = {0};
    rp_status status = read_merges(l->file, &lists, err);
    if (status == RP_OK) status = rp_merges_load(&t->bpe.merges, &lists, &t->vocabulary, err);
    rp_lists_free(&lists);
    return status;
}

static bool is_token(const loader *l, int32_t id) {
    return id >= 0 && l->tokenizer->vocabulary.entries[id].size > 0;
}

static rp_status add_frame(const loader *l, const char *key, bool is_wanted, int32_t id,
                           rp_tokens *side, rp_error *err) {
    RP_TRY(rp_gguf_field_bool(l->file, key, &is_wanted, err));
    if (!is_wanted) return RP_OK;
    if (!is_token(l, id)) return rp_fail(err, RP_INVALID, "there is no token for '%s' to add", key);
    rp_tokens_push(side, id);
    return side->failed ? rp_no_memory(err) : RP_OK;
}

/* Phi-3's own tokens follow Llama 2's 32,000 and <|endoftext|>. Its tokenizer.json has them take
 * the white space after them, which a GGUF cannot say. */
static void strip_as_phi3(const loader *l) {
    enum { FIRST_OWN_TOKEN = 32001 };
    if (rp_gguf_equals(l->architecture, "phi3") && l->tokenizer->vocabulary.of_characters) {
        rp_added_strip_after(&l->tokenizer->added, FIRST_OWN_TOKEN);
    }
}

static rp_status load(loader *l, const rp_json *definition, bool adds_bos, rp_error *err) {
    rp_tokenizer *t = l->tokenizer;
    RP_TRY(rp_stages_begin(t, definition, err));
    if (rp_tokenizer_has_prefix_space(t)) t->splitter.steps[0].metaspace.prepend = RP_PREPEND_GGUF;
    rp_gguf_string model = {0};
    RP_TRY(rp_gguf_field_string(l->file, KEY("model"), &model, err));
    RP_TRY(rp_gguf_field_string(l->file, "general.architecture", &l->architecture, err));
    l->is_gemma4 = rp_gguf_equals(model, "gemma4") || rp_gguf_equals(l->architecture, "gemma4");
    RP_TRY(read_keys(l, err));
    const rp_status status = put_tokens(l, err);
    RP_TRY(rp_error_context(err, status, "'" KEY("tokens") "'"));
    strip_as_phi3(l);
    RP_TRY(rp_bpe_load(&t->bpe, rp_json_get(definition, "model"), &t->vocabulary, err));
    if (is_token(l, l->unknown)) t->bpe.unknown_id = l->unknown;
    RP_TRY(load_merges(l, err));
    RP_TRY(add_frame(l, KEY("add_bos_token"), adds_bos, l->bos, &t->framing.before, err));
    /* Early files of Gemma 4 say false, though it writes nonsense without that token. */
    if (l->is_gemma4 && t->framing.before.count == 0 && is_token(l, l->bos)) {
        rp_tokens_push(&t->framing.before, l->bos);
        if (t->framing.before.failed) return rp_no_memory(err);
    }
    RP_TRY(add_frame(l, KEY("add_eos_token"), false, l->eos, &t->framing.after, err));
    return rp_stages_finish(t, err);
}

rp_status rp_tokenizer_from_gguf(const rp_gguf *file, rp_tokenizer **out, rp_error *err) {
    *out = NULL;
    rp_json *definition;
    bool adds_bos;
    RP_TRY(rp_gguf_pipeline(file, &definition, &adds_bos, err));
    *out = rp_alloc(1, sizeof **out);
    loader l = {.file = file, .tokenizer = *out};
    const rp_status status = *out ? load(&l, definition, adds_bos, err) : rp_no_memory(err);
    if (status != RP_OK) rp_tokenizer_free(out);
    rp_tokens_free(&l.added);
    rp_free(l.scored);
    rp_json_free(&definition);
    return status;
}
