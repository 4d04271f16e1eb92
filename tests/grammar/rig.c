#include "grammar/rig.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_write.h"
#include "base/utf8.h"
#include "grammar/threads.h"
#include "support/check.h"
#include "tokenizer/tokenizer.h"

static const char WORDS[] =
    "{\"|\":|\": \"|\",|\"}|\"]}|\", \"|\"\"|\"a|a\"|[[|]]|},|: |\n  |    "
    "|true|null|nu|12|007|1.|.5|e-"
    "|-1|0,|ab|abc|abcabc| a|a b|a.c|name|kind|left|2024|-02|@c.|\\n|\\u|\\ud83d|\\\"|é|é€|€|😀|aé"
    "|\xE2\x82|\x82\xAC|\xAC\"|a\xF0\x9F|<c|all>|ll>{|>[|<call>|a<call>1|<<|x</"
    "|'s|',|='|a=|a:|:[|a>|>\n|')|\\'|a\n|\n</|\n\n|</parameter>|\n</parameter>\n|<parameter=|</"
    "function>"
    "|aaaaaaaaaaaaaaaaaaaaaaaa|aaaaaaaaaaaaaaaaaaaaaaaaa";

/* In the alphabet of byte-level BPE. */
static void write_entry(rp_writer *writer, const char *bytes, size_t size, int32_t id) {
    char name[64] = {0}, *at = name;
    for (size_t i = 0; i < size; i++) {
        const int32_t b = (uint8_t)bytes[i];
        const bool is_blank = b >= 127 && b <= 160;
        at += rp_utf8_encode(b <= 32 ? 256 + b : is_blank ? 162 + b : b == 173 ? 323 : b, at);
    }
    rp_write_int(writer, name, id);
}

const rp_token_index *rig_index(void) {
    static rp_token_index *index;
    if (index) return index;
    rp_buffer text = {0};
    rp_buffer_text(&text, "{\"pre_tokenizer\":{\"type\":\"ByteLevel\"},\"added_tokens\":["
                          "{\"content\":\"<end>\",\"special\":true},"
                          "{\"content\":\"<go>\",\"special\":true}],"
                          "\"model\":{\"merges\":[],\"vocab\":{\"<end>\":256,\"<go>\":257");
    rp_writer writer = {.out = &text, .needs_comma = true};
    for (int32_t id = 0; id < 256; id++) write_entry(&writer, &(char){(char)id}, 1, id);
    int32_t size = RIG_CONTROL + 1;
    for (const char *at = WORDS; at < WORDS + sizeof WORDS; at += strcspn(at, "|") + 1) {
        write_entry(&writer, at, strcspn(at, "|"), size++);
    }
    rp_buffer_text(&text, "}}}");
    rp_tokenizer *tokenizer;
    if (rp_tokenizer_parse(text.data, text.size, &tokenizer, NULL) != RP_OK ||
        rp_token_index_create(tokenizer, size + 3, &(int32_t){RIG_END}, 1, &index, NULL) != RP_OK) {
        abort();
    }
    rp_buffer_free(&text);
    return index;
}

int32_t rig_token(const char *text) {
    return rp_tokenizer_find(rig_index()->tokenizer, text, strlen(text));
}

rp_status rig_compile(const rp_json *schema, unsigned flags, rp_grammar **out, rp_error *err) {
    *out = NULL;
    rp_grammar_builder *builder;
    RP_TRY(rp_grammar_builder_create(&builder, err));
    rp_grammar_set_quote(builder, RIG_CONTROL);
    rp_grammar_part value;
    rp_status status = rp_grammar_json(builder, schema, flags, &value, err);
    if (status == RP_OK) status = rp_grammar_finish(builder, value, out, err);
    rp_grammar_builder_free(&builder);
    return status;
}

bool rig_accepts(const rp_grammar *grammar, const char *text, size_t size) {
    rp_matcher *matcher;
    if (rp_matcher_create(grammar, rig_index(), false, &matcher, NULL) != RP_OK) abort();
    size_t at = 0;
    while (at < size && rp_matcher_accept(matcher, (uint8_t)text[at], NULL) == RP_OK) at++;
    const bool accepted = at == size && rp_matcher_is_complete(matcher);
    rp_matcher_free(&matcher);
    return accepted;
}

/* Leaves what follows the token at level 1. */
static bool dully_take(rp_threads *threads, int32_t token) {
    if (token == RIG_END) return threads->levels[0].complete;
    size_t size, at = 0;
    const char *bytes = rp_tokenizer_bytes(rig_index()->tokenizer, token, &size);
    if (token == RIG_CONTROL) size = 0;
    while (at < size && rp_threads_take_byte(threads, (int)at, (uint8_t)bytes[at], true)) at++;
    return rp_threads_take_token(threads, 0, token, size && at == size ? (int)size : -1, 1);
}

static rp_status choose(rp_matcher *matcher, rp_threads *dull, uint64_t *seed, int32_t *out,
                        rp_error *err) {
    const uint64_t *mask = rp_matcher_mask(matcher);
    if (!mask) return rp_no_memory(err);
    bool has_words = false; /* an ambiguous grammar may be left with bytes alone */
    for (int32_t token = RIG_CONTROL + 1; token < rig_index()->size; token++) {
        has_words |= rp_token_set_has(mask, token);
    }
    int32_t total = 0;
    for (int32_t token = 0; token < rig_index()->size; token++) {
        const bool allowed = rp_token_set_has(mask, token);
        const bool may_differ = token > RIG_CONTROL && !has_words && dull->levels[0].end > 16;
        if (allowed != dully_take(dull, token) && !may_differ) {
            if (dull->tally.failed) return rp_no_memory(err);
            return rp_fail(err, RP_INVALID, "the mask is wrong about token %d", token);
        }
        const int32_t weight = token < 256 ? 1 : 8;
        if (allowed && random_below(seed, total += weight) < weight) *out = token;
    }
    return total ? RP_OK : rp_fail(err, RP_INVALID, "a dead end");
}

rp_status rig_wander(const rp_grammar *grammar, uint64_t seed, int n_steps, rp_buffer *text,
                     rp_error *err) {
    rp_matcher *matcher;
    RP_TRY(rp_matcher_create(grammar, rig_index(), false, &matcher, err));
    rp_threads dull;
    rp_status status = rp_threads_start(&dull, grammar, grammar->start) ? RP_OK : rp_no_memory(err);
    bool ended = false;
    for (int step = 0; step < n_steps && status == RP_OK && !ended; step++) {
        rp_draft draft = {.count = 2, .tokens = {0, '"', 'a'}};
        rp_matcher_shape_draft(matcher, 8, &draft); /* which must leave no trace */
        int32_t token = 0;
        status = choose(matcher, &dull, &seed, &token, err);
        if (status == RP_OK) status = rp_matcher_accept(matcher, token, err);
        ended = token == RIG_END;
        if (status != RP_OK || ended) break;
        size_t size;
        const char *bytes = rp_tokenizer_bytes(rig_index()->tokenizer, token, &size);
        rp_buffer_append(text, bytes, size);
        dully_take(&dull, token);
        if (dull.tally.failed) status = rp_no_memory(err);
        if (!dull.tally.failed) rp_threads_commit(&dull, 1);
    }
    if (!ended) rp_buffer_free(text);
    rp_threads_free(&dull);
    rp_matcher_free(&matcher);
    return status;
}
