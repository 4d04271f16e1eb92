/* A tokenizer from tokenizer.json. The file's "truncation" and "padding" are settings left from
 * training, which transformers overrides as well. */
#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"
#include "format/gguf_model.h"
#include "tokenizer/stages.h"

static rp_status load(rp_tokenizer *t, const rp_json *definition, rp_lists *lists, rp_error *err) {
    const rp_json *model = rp_json_get(definition, "model"), *added = NULL;
    RP_TRY(rp_bpe_check(model, err));
    RP_TRY(rp_stages_begin(t, definition, err));
    RP_TRY(rp_json_field(definition, "added_tokens", RP_JSON_ARRAY, &added, err));
    if (rp_json_type_of(rp_json_get(model, "merges")) != RP_JSON_ARRAY) {
        return rp_fail(err, RP_INVALID, "a BPE model must have an array of 'merges'");
    }
    RP_TRY(rp_vocabulary_load(&t->vocabulary, lists, rp_json_count(added), err));
    RP_TRY(rp_added_load(&t->added, added, &t->normalizer, &t->vocabulary, err));
    RP_TRY(rp_bpe_load(&t->bpe, model, &t->vocabulary, err));
    RP_TRY(rp_merges_load(&t->bpe.merges, lists, &t->vocabulary, err));
    RP_TRY(rp_framing_load(&t->framing, rp_json_get(definition, "post_processor"),
                           t->vocabulary.size, err));
    return rp_stages_finish(t, err);
}

rp_status rp_tokenizer_parse(const char *text, size_t size, rp_tokenizer **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    rp_lists lists = {0};
    rp_json *definition;
    rp_status status = rp_lists_read(text, size, &lists, &definition, err);
    if (status == RP_OK) status = load(*out, definition, &lists, err);
    if (status != RP_OK) rp_tokenizer_free(out);
    rp_lists_free(&lists);
    rp_json_free(&definition);
    return status;
}

static rp_status refuse_other_forms(const char *folder, rp_error *err) {
    static const char *const names[] = {"tokenizer.model", "tekken.json", "vocab.json"};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        rp_path path;
        RP_TRY(rp_path_join(&path, folder, names[i], err));
        if (!rp_is_file(path.text)) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "%s is not supported, and there is no tokenizer.json beside it; "
                       "transformers writes one with "
                       "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
                       path.text);
    }
    return RP_OK;
}

rp_status rp_tokenizer_open_folder(const char *folder, rp_tokenizer **out, rp_error *err) {
    *out = NULL;
    rp_path path;
    RP_TRY(rp_path_join(&path, folder, "tokenizer.json", err));
    if (!rp_is_file(path.text)) RP_TRY(refuse_other_forms(folder, err));
    rp_buffer text = {0};
    rp_status status = rp_text_load(path.text, &text, err);
    if (status == RP_OK) {
        status = rp_tokenizer_parse(text.data, text.size, out, err);
        rp_error_prefix(err, status, "%s", path.text);
    }
    rp_buffer_free(&text);
    return status;
}

rp_status rp_tokenizer_open(const char *model, rp_tokenizer **out, rp_error *err) {
    *out = NULL;
    rp_gguf_model gguf;
    RP_TRY(rp_gguf_model_open(model, &gguf, err));
    if (!gguf.n_parts) return rp_tokenizer_open_folder(model, out, err);
    const rp_status status = rp_tokenizer_from_gguf(&gguf.first, out, err);
    rp_gguf_close(&gguf.first);
    return rp_error_context(err, status, "%s", gguf.path.text);
}
