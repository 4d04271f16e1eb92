#include "tokenizer/tokenizer.h"

#include <string.h>

#include "base/utf8.h"
#include "tokenizer/run.h"
#include "tokenizer/stages.h"

/* Normalizing can triple a text, and a word's length must still fit an int32_t. */
enum { MAX_TEXT_SIZE = 512 << 20 };

typedef struct {
    const rp_tokenizer *tokenizer;
    rp_normalizer_scratch normalizer;
    rp_split_state splitter;
    rp_bpe_encoder bpe;
    rp_word_run run;    /* stays empty if there is no owner */
    rp_word_sink *sink; /* takes each word, with its context */
    void *context;
    rp_tokens *out;
    size_t limit;    /* on out->count */
    size_t at_least; /* 0 until the encoding gives up */
} encoding;

/* A word of up to this many bytes is merged without a look at its least number of tokens. */
enum { LONG_WORD = 1024 };

static void encode_word(void *bpe, const char *word, size_t size) {
    rp_bpe_word(bpe, word, size);
}

/* Whether the text is now sure to pass the limit by so much that counting on is a waste. */
static bool gives_up(encoding *e) {
    if (!e->at_least && e->out->count / 2 > e->limit) e->at_least = e->out->count;
    return e->at_least > 0;
}

/* Merging takes many times a word's size in memory, so a word that cannot fit is never merged. */
static void take_word_within_limit(void *context, const char *word, size_t size) {
    encoding *e = context;
    if (size > LONG_WORD && !e->at_least) {
        const size_t least = rp_bound_apply(&e->tokenizer->word_bound, word, size);
        if (least > e->limit) e->at_least = e->out->count + least;
    }
    if (gives_up(e)) return;
    if (e->run.owner) {
        rp_word_run_add(&e->run, word, size);
    } else {
        rp_bpe_word(&e->bpe, word, size);
    }
}

static void cut_word(void *context, const char *word, size_t size) {
    const encoding *e = context;
    if (!e->at_least) rp_cuts_apply(&e->tokenizer->cuts, word, size, e->sink, e->context);
}

/* Runs start afresh at a control token, so that a message is recalled wherever it stands. They go
 * on through other tokens, which for Gemma include every line break. */
static void put_added(encoding *e, int32_t id) {
    if (e->run.owner && !rp_tokenizer_is_control(e->tokenizer, id)) {
        rp_word_run_add_token(&e->run, id);
    } else {
        rp_word_run_end(&e->run);
        rp_tokens_push(e->out, id);
    }
}

static rp_status encode_normalized(encoding *e, rp_marked_text text, bool is_first, rp_error *err) {
    rp_added_scan scan = {.set = &e->tokenizer->added.normalized, .text = text};
    for (;; is_first = false) {
        rp_marked_text before;
        const int32_t id = rp_added_next(&scan, &before);
        RP_TRY(rp_splitter_apply(&e->tokenizer->splitter, before.text, before.size, is_first,
                                 &e->splitter, err));
        if (id < 0 || gives_up(e)) return RP_OK;
        put_added(e, id);
    }
}

static rp_status encode_raw(encoding *e, rp_marked_text text, rp_error *err) {
    rp_added_scan scan = {.set = &e->tokenizer->added.raw, .text = text};
    for (bool is_first = true;; is_first = false) {
        rp_marked_text before;
        const int32_t id = rp_added_next(&scan, &before);
        RP_TRY(rp_normalizer_apply(&e->tokenizer->normalizer, &before, &e->normalizer, err));
        RP_TRY(encode_normalized(e, before, is_first, err));
        if (id < 0 || gives_up(e)) break;
        put_added(e, id);
    }
    rp_word_run_end(&e->run);
    return RP_OK;
}

rp_status rp_tokenizer_encode(const rp_tokenizer *tokenizer, const char *text, size_t size,
                              const uint8_t *plain, bool add_special, rp_tokens *out,
                              rp_error *err) {
    return rp_tokenizer_encode_for(tokenizer, NULL, text, size, plain, add_special, out, err);
}

rp_status rp_tokenizer_encode_for(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                                  const char *text, size_t size, const uint8_t *plain,
                                  bool add_special, rp_tokens *out, rp_error *err) {
    size_t at_least;
    return rp_tokenizer_encode_within(tokenizer, owner, text, size, plain, add_special, SIZE_MAX,
                                      out, &at_least, err);
}

size_t rp_tokenizer_least_tokens(const rp_tokenizer *tokenizer, const char *text, size_t size) {
    return rp_bound_apply(&tokenizer->text_bound, text, size);
}

rp_status rp_tokenizer_encode_within(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                                     const char *text, size_t size, const uint8_t *plain,
                                     bool add_special, size_t limit, rp_tokens *out,
                                     size_t *at_least, rp_error *err) {
    if (size <= RP_ALWAYS_TOKENIZED_BYTES) limit = SIZE_MAX;
    const size_t least = limit < SIZE_MAX ? rp_tokenizer_least_tokens(tokenizer, text, size) : 0;
    *at_least = out->count + least > limit ? out->count + least : 0;
    if (*at_least) return RP_OK;
    if (size > MAX_TEXT_SIZE) {
        return rp_fail(err, RP_INVALID, "the text is longer than %d MiB", MAX_TEXT_SIZE >> 20);
    }
    const size_t valid = rp_utf8_valid_prefix(text, size), start = out->count;
    if (valid < size) return rp_fail(err, RP_INVALID, "invalid UTF-8 at byte %zu", valid);

    encoding e = {.tokenizer = tokenizer,
                  .run = {.memo = tokenizer->memo, .owner = owner},
                  .out = out,
                  .limit = limit};
    e.run.bpe = &e.bpe;
    e.sink = owner ? rp_word_run_add : encode_word;
    e.context = owner ? (void *)&e.run : &e.bpe;
    if (limit < SIZE_MAX) {
        e.sink = take_word_within_limit;
        e.context = &e;
    }
    e.splitter = tokenizer->cuts.pairs ? (rp_split_state){.sink = cut_word, .context = &e}
                                       : (rp_split_state){.sink = e.sink, .context = e.context};
    RP_TRY(rp_searcher_create(size, &e.splitter.searcher, err));
    rp_bpe_begin(&e.bpe, &tokenizer->bpe, &tokenizer->vocabulary, size, out);
    rp_status status = size > 0 ? encode_raw(&e, (rp_marked_text){text, plain, size}, err) : RP_OK;
    rp_bpe_end(&e.bpe);
    rp_split_state_free(&e.splitter);
    rp_normalizer_scratch_free(&e.normalizer);

    if (status == RP_OK && add_special) rp_framing_apply(&tokenizer->framing, out, start);
    if (status == RP_OK && out->failed) status = rp_no_memory(err);
    if (status != RP_OK || e.at_least) out->count = start;
    *at_least = e.at_least;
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
    return is_known ? tokenizer->texts->entries[id] : (rp_token_entry){0};
}

const char *rp_tokenizer_bytes(const rp_tokenizer *tokenizer, int32_t id, size_t *size) {
    const rp_token_entry entry = entry_of(tokenizer, id);
    *size = entry.size;
    return tokenizer->texts->bytes.data + entry.offset;
}

bool rp_tokenizer_is_control(const rp_tokenizer *tokenizer, int32_t id) {
    return entry_of(tokenizer, id).control;
}

int32_t rp_tokenizer_find(const rp_tokenizer *tokenizer, const char *bytes, size_t size) {
    const int32_t id = rp_vocabulary_find(tokenizer->texts, bytes, size, true);
    return id >= 0 ? id : rp_vocabulary_find(tokenizer->texts, bytes, size, false);
}

bool rp_tokenizer_has_prefix_space(const rp_tokenizer *tokenizer) {
    return tokenizer->decoder.strips_space;
}

const char *rp_tokenizer_bytes_in(const rp_tokenizer *tokenizer, int32_t id, const char *text,
                                  size_t text_size, size_t at, size_t *size) {
    const char *bytes = rp_tokenizer_bytes(tokenizer, id, size);
    if (!tokenizer->decoder.strips_space || *size == 0 || bytes[0] != ' ' || at >= text_size) {
        return bytes;
    }
    const size_t rest = text_size - at;
    if (rest >= *size && memcmp(text + at, bytes, *size) == 0) return bytes;
    if (rest < *size - 1 || memcmp(text + at, bytes + 1, *size - 1) != 0) return bytes;
    (*size)--;
    return bytes + 1;
}
