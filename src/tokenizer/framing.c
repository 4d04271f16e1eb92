#include "tokenizer/framing.h"

#include <string.h>

#include "tokenizer/part.h"

enum { MAX_FRAME_TOKENS = 1024 };

typedef struct {
    rp_framing *framing;
    int32_t n_ids;
    bool has_template;
} loader;

static rp_status add_special(const loader *l, const rp_json *part, const rp_json *item,
                             rp_tokens *side, rp_error *err) {
    const char *name = rp_json_string(rp_json_get(rp_json_get(item, "SpecialToken"), "id"), NULL);
    if (!name) return rp_fail(err, RP_INVALID, "'single' must hold a Sequence and SpecialTokens");
    const rp_json *ids = rp_json_get(rp_json_get(rp_json_get(part, "special_tokens"), name), "ids");
    if (!ids) return rp_fail(err, RP_INVALID, "'%s' is not in 'special_tokens'", name);
    for (size_t i = 0; i < rp_json_count(ids); i++) {
        int64_t id;
        if (!rp_json_int(rp_json_at(ids, i), &id) || id < 0 || id >= l->n_ids) {
            return rp_fail(err, RP_INVALID, "'%s' has an id outside the vocabulary", name);
        }
        if (side->count == MAX_FRAME_TOKENS) {
            return rp_fail(err, RP_UNSUPPORTED, "it adds over %d tokens", MAX_FRAME_TOKENS);
        }
        rp_tokens_push(side, (int32_t)id);
    }
    return side->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status load_template(void *stage, const rp_json *part, rp_error *err) {
    loader *l = stage;
    if (l->has_template) return rp_fail(err, RP_UNSUPPORTED, "it may come only once");
    l->has_template = true;
    const rp_json *single = NULL;
    RP_TRY(rp_json_field(part, "single", RP_JSON_ARRAY, &single, err));
    size_t n_texts = 0;
    for (size_t i = 0; i < rp_json_count(single); i++) {
        const rp_json *item = rp_json_at(single, i);
        if (rp_json_get(item, "Sequence")) {
            n_texts++;
        } else {
            rp_tokens *side = n_texts == 0 ? &l->framing->before : &l->framing->after;
            RP_TRY(add_special(l, part, item, side, err));
        }
    }
    return n_texts == 1 ? RP_OK : rp_fail(err, RP_UNSUPPORTED, "'single' must hold the text once");
}

rp_status rp_framing_load(rp_framing *framing, const rp_json *definition, int32_t n_ids,
                          rp_error *err) {
    static const rp_part_type types[] = {
        {"ByteLevel", NULL}, {"TemplateProcessing", load_template}, {NULL, NULL}};
    loader l = {framing, n_ids, false};
    return rp_part_load(definition, "post_processor", "processors", types, &l, err);
}

void rp_framing_free(rp_framing *framing) {
    rp_tokens_free(&framing->before);
    rp_tokens_free(&framing->after);
}

void rp_framing_apply(const rp_framing *framing, rp_tokens *tokens, size_t start) {
    const rp_tokens *before = &framing->before;
    const size_t count = tokens->count - start, size = before->count * sizeof *before->ids;
    if (size > 0 &&
        (count < before->count || memcmp(tokens->ids + start, before->ids, size) != 0)) {
        rp_tokens_append(tokens, before->ids, before->count); /* for the room */
        if (tokens->failed) return;
        memmove(tokens->ids + start + before->count, tokens->ids + start,
                count * sizeof *tokens->ids);
        memcpy(tokens->ids + start, before->ids, size);
    }
    rp_tokens_append(tokens, framing->after.ids, framing->after.count);
}
