/* The stages, in the order in which a text goes through them:
 *
 *   added tokens -> normalizer -> normalized added tokens -> splitter -> BPE -> framing
 *
 * The file's "truncation" and "padding" are settings left from training, which transformers
 * overrides as well. */
#include "text/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/utf8.h"
#include "text/tokenizer/added.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/framing.h"
#include "text/tokenizer/part.h"
#include "text/tokenizer/run.h"
#include "text/tokenizer/splitter.h"

/* NFC can triple a text, and a word's length must still fit an int32_t. */
enum { MAX_TEXT_SIZE = 512 << 20 };

struct rp_tokenizer {
    rp_vocabulary vocabulary;
    rp_added added;
    rp_normalizer normalizer;
    rp_splitter splitter;
    rp_bpe bpe;
    rp_framing framing;
    rp_memo *memo;
};

/* `lists` is empty if they are still in the definition. */
static rp_status load(rp_tokenizer *t, const rp_json *definition, rp_lists *lists, rp_error *err) {
    static const rp_part_type decoders[] = {{"ByteLevel", NULL}, {NULL, NULL}};
    const rp_json *model = rp_json_get(definition, "model"), *added = NULL;
    RP_TRY(rp_bpe_check(model, err));
    RP_TRY(rp_normalizer_load(&t->normalizer, rp_json_get(definition, "normalizer"), err));
    RP_TRY(rp_splitter_load(&t->splitter, rp_json_get(definition, "pre_tokenizer"), err));
    RP_TRY(rp_part_load(rp_json_get(definition, "decoder"), "decoder", "decoders", decoders, NULL,
                        err));
    RP_TRY(rp_json_field(definition, "added_tokens", RP_JSON_ARRAY, &added, err));
    if (lists->ids.count == 0) RP_TRY(rp_lists_from_tree(lists, model, err));
    RP_TRY(rp_vocabulary_load(&t->vocabulary, lists, rp_json_count(added), err));
    RP_TRY(rp_added_load(&t->added, added, &t->normalizer, &t->vocabulary, err));
    RP_TRY(rp_bpe_load(&t->bpe, model, lists, &t->vocabulary, err));
    RP_TRY(rp_memo_create(&t->memo, err));
    return rp_framing_load(&t->framing, rp_json_get(definition, "post_processor"),
                           t->vocabulary.size, err);
}

static rp_status create(const rp_json *definition, rp_lists *lists, rp_tokenizer **out,
                        rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    const rp_status status = *out ? load(*out, definition, lists, err) : rp_no_memory(err);
    if (status != RP_OK) rp_tokenizer_free(out);
    rp_lists_free(lists);
    return status;
}

rp_status rp_tokenizer_create(const rp_json *definition, rp_tokenizer **out, rp_error *err) {
    rp_lists lists = {0};
    return create(definition, &lists, out, err);
}

rp_status rp_tokenizer_parse(const char *text, size_t size, rp_tokenizer **out, rp_error *err) {
    *out = NULL;
    rp_lists lists = {0};
    rp_json *definition = rp_lists_from_text(&lists, text, size);
    if (!definition) RP_TRY(rp_json_parse(text, size, RP_JSON_FILE, &definition, err));
    const rp_status status = create(definition, &lists, out, err);
    rp_json_free(&definition);
    return status;
}

rp_status rp_tokenizer_open(const char *folder, rp_tokenizer **out, rp_error *err) {
    *out = NULL;
    rp_path path;
    rp_map map;
    RP_TRY(rp_path_join(&path, folder, "tokenizer.json", err));
    RP_TRY(rp_map_open(path.text, &map, err));
    const rp_status status = rp_tokenizer_parse(map.data, map.size, out, err);
    rp_map_close(&map);
    return rp_error_context(err, status, "%s", path.text);
}

void rp_tokenizer_free(rp_tokenizer **tokenizer) {
    rp_tokenizer *t = *tokenizer;
    if (!t) return;
    rp_vocabulary_free(&t->vocabulary);
    rp_added_free(&t->added);
    rp_splitter_free(&t->splitter);
    rp_bpe_free(&t->bpe);
    rp_framing_free(&t->framing);
    rp_memo_free(&t->memo);
    rp_free(t);
    *tokenizer = NULL;
}

typedef struct {
    const rp_tokenizer *tokenizer;
    rp_normalizer_scratch normalizer;
    rp_split_state splitter;
    rp_bpe_encoder bpe;
    rp_run run; /* stays empty if there is no owner */
    rp_tokens *out;
} encoding;

static void encode_word(void *bpe, const char *word, size_t size) {
    rp_bpe_word(bpe, word, size);
}

static rp_status encode_normalized(encoding *e, rp_marked_text text, rp_error *err) {
    rp_added_scan scan = {.set = &e->tokenizer->added.normalized, .text = text};
    for (;;) {
        rp_marked_text before;
        const int32_t id = rp_added_next(&scan, &before);
        RP_TRY(rp_splitter_apply(&e->tokenizer->splitter, before.text, before.size, &e->splitter,
                                 err));
        rp_run_end(&e->run);
        if (id < 0) return RP_OK;
        rp_tokens_push(e->out, id);
    }
}

static rp_status encode_raw(encoding *e, rp_marked_text text, rp_error *err) {
    rp_added_scan scan = {.set = &e->tokenizer->added.raw, .text = text};
    for (;;) {
        rp_marked_text before;
        const int32_t id = rp_added_next(&scan, &before);
        RP_TRY(rp_normalizer_apply(&e->tokenizer->normalizer, &before, &e->normalizer, err));
        RP_TRY(encode_normalized(e, before, err));
        if (id < 0) return RP_OK;
        rp_tokens_push(e->out, id);
    }
}

rp_status rp_tokenizer_encode(const rp_tokenizer *tokenizer, const char *text, size_t size,
                              const uint8_t *plain, bool add_special, rp_tokens *out,
                              rp_error *err) {
    return rp_tokenizer_encode_for(tokenizer, NULL, text, size, plain, add_special, out, err);
}

rp_status rp_tokenizer_encode_for(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                                  const char *text, size_t size, const uint8_t *plain,
                                  bool add_special, rp_tokens *out, rp_error *err) {
    if (size > MAX_TEXT_SIZE) {
        return rp_fail(err, RP_INVALID, "the text is longer than %d MiB", MAX_TEXT_SIZE >> 20);
    }
    const size_t valid = rp_utf8_valid_prefix(text, size), start = out->count;
    if (valid < size) return rp_fail(err, RP_INVALID, "invalid UTF-8 at byte %zu", valid);

    encoding e = {
        .tokenizer = tokenizer, .run = {.memo = tokenizer->memo, .owner = owner}, .out = out};
    e.run.bpe = &e.bpe;
    e.splitter = owner ? (rp_split_state){.sink = rp_run_add, .context = &e.run}
                       : (rp_split_state){.sink = encode_word, .context = &e.bpe};
    RP_TRY(rp_searcher_create(size, &e.splitter.searcher, err));
    rp_bpe_begin(&e.bpe, &tokenizer->bpe, &tokenizer->vocabulary, size, out);
    rp_status status = size > 0 ? encode_raw(&e, (rp_marked_text){text, plain, size}, err) : RP_OK;
    rp_bpe_end(&e.bpe);
    rp_split_state_free(&e.splitter);
    rp_normalizer_scratch_free(&e.normalizer);

    if (status == RP_OK && add_special) rp_framing_apply(&tokenizer->framing, out, start);
    if (status == RP_OK && out->failed) status = rp_no_memory(err);
    if (status != RP_OK) out->count = start;
    return status;
}

size_t rp_tokenizer_forget(const rp_tokenizer *tokenizer, const rp_digest *key) {
    return rp_memo_forget(tokenizer->memo, key);
}

int32_t rp_tokenizer_size(const rp_tokenizer *tokenizer) {
    return tokenizer->vocabulary.size;
}

static rp_token_entry entry_of(const rp_tokenizer *tokenizer, int32_t id) {
    const bool is_known = id >= 0 && id < tokenizer->vocabulary.size;
    return is_known ? tokenizer->vocabulary.entries[id] : (rp_token_entry){0};
}

const char *rp_tokenizer_bytes(const rp_tokenizer *tokenizer, int32_t id, size_t *size) {
    const rp_token_entry entry = entry_of(tokenizer, id);
    *size = entry.size;
    return tokenizer->vocabulary.bytes.data + entry.offset;
}

bool rp_tokenizer_is_control(const rp_tokenizer *tokenizer, int32_t id) {
    return entry_of(tokenizer, id).control;
}

int32_t rp_tokenizer_find(const rp_tokenizer *tokenizer, const char *bytes, size_t size) {
    const int32_t id = rp_vocabulary_find(&tokenizer->vocabulary, bytes, size, true);
    return id >= 0 ? id : rp_vocabulary_find(&tokenizer->vocabulary, bytes, size, false);
}
