#include "tokenizer/bpe.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum { MAX_RECENT_SIZE = 16, MAX_RECENT_WORDS = 1 << 14, MAX_PROBES = 4 };

typedef struct rp_recent_word {
    uint64_t head, tail; /* with the size, these identify the word */
    uint32_t tokens;     /* the id if there is one token, else where the first is in `out` */
    uint16_t size, count;
} recent_word;

rp_status rp_bpe_check(const rp_json *model, rp_error *err) {
    if (rp_json_type_of(model) != RP_JSON_OBJECT) {
        return rp_fail(err, RP_INVALID, "'model' must be an object");
    }
    const char *type = "BPE"; /* old files, such as GPT-2's, leave it out */
    RP_TRY(rp_json_field_string(model, "type", &type, NULL, err));
    if (strcmp(type, "BPE") != 0) {
        return rp_fail(err, RP_UNSUPPORTED, "the model '%s' is not supported, only BPE", type);
    }
    static const char *const options[] = {"dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (size_t i = 0; i < RP_COUNT(options); i++) {
        const rp_json *value = rp_json_get(model, options[i]);
        size_t size;
        rp_json_string(value, &size);
        if (size > 0 || rp_json_is_true(value) || rp_json_double(value) != 0) {
            return rp_fail(err, RP_UNSUPPORTED, "BPE with '%s' is not supported", options[i]);
        }
    }
    return RP_OK;
}

static rp_status find_unknown(rp_bpe *bpe, const rp_json *model, const rp_vocabulary *vocabulary,
                              rp_error *err) {
    const char *name = NULL;
    RP_TRY(rp_json_field_string(model, "unk_token", &name, NULL, err));
    bpe->unknown_id = -1;
    if (!name || bpe->covers_all) return RP_OK;
    rp_buffer bytes = {0};
    bpe->unknown_id = rp_vocabulary_find_spelled(vocabulary, name, strlen(name), &bytes);
    const bool failed = bytes.failed;
    rp_buffer_free(&bytes);
    if (failed) return rp_no_memory(err);
    if (bpe->unknown_id < 0) {
        return rp_fail(err, RP_INVALID, "the unk_token '%s' is not in 'vocab'", name);
    }
    return RP_OK;
}

static void find_bytes(rp_bpe *bpe, const rp_vocabulary *vocabulary) {
    bpe->covers_all = true;
    for (size_t i = 0; i < 256; i++) {
        const char byte = (char)i;
        bpe->byte_ids[i] = rp_vocabulary_find(vocabulary, &byte, 1, false);
        bpe->covers_all &= bpe->byte_ids[i] >= 0;
    }
}

static void find_characters(rp_bpe *bpe, const rp_vocabulary *vocabulary, bool byte_fallback) {
    bpe->covers_all = true;
    for (unsigned i = 0; i < 256; i++) {
        char name[8];
        const size_t size = (size_t)snprintf(name, sizeof name, "<0x%02X>", i);
        bpe->byte_ids[i] = byte_fallback ? rp_vocabulary_find_ordinary(vocabulary, name, size) : -1;
        const char byte = (char)i;
        if (i < 128) bpe->ascii_ids[i] = rp_vocabulary_find_ordinary(vocabulary, &byte, 1);
        bpe->covers_all &= bpe->byte_ids[i] >= 0 || (i < 128 && bpe->ascii_ids[i] >= 0);
    }
}

rp_status rp_bpe_load(rp_bpe *bpe, const rp_json *model, const rp_vocabulary *vocabulary,
                      rp_error *err) {
    bool byte_fallback = false;
    RP_TRY(rp_json_field_bool(model, "byte_fallback", &byte_fallback, err));
    if (vocabulary->of_characters) {
        find_characters(bpe, vocabulary, byte_fallback);
    } else if (byte_fallback) {
        return rp_fail(err, RP_UNSUPPORTED, "'byte_fallback' with 'ByteLevel' is not supported");
    } else {
        find_bytes(bpe, vocabulary);
    }
    RP_TRY(find_unknown(bpe, model, vocabulary, err));
    RP_TRY(rp_json_field_bool(model, "fuse_unk", &bpe->fuse_unknown, err));
    return rp_json_field_bool(model, "ignore_merges", &bpe->ignore_merges, err);
}

void rp_bpe_free(rp_bpe *bpe) {
    rp_merges_free(&bpe->merges);
}

void rp_bpe_begin(rp_bpe_encoder *encoder, const rp_bpe *bpe, const rp_vocabulary *vocabulary,
                  size_t text_size, rp_tokens *out) {
    size_t count = 1;
    while (count < MAX_RECENT_WORDS && count < text_size / 8) count *= 2;
    recent_word *recent = rp_alloc(count + MAX_PROBES, sizeof *recent);
    *encoder = (rp_bpe_encoder){bpe, vocabulary, out, recent, count - 1};
    if (!encoder->recent) out->failed = true;
}

void rp_bpe_end(rp_bpe_encoder *encoder) {
    rp_free(encoder->recent);
    encoder->recent = NULL;
}

/* Writes a word's first symbols, at most `size`, and returns their number. */
static size_t start_from_bytes(const rp_bpe *bpe, const char *word, size_t size, int32_t *ids) {
    size_t count = 0;
    bool after_unknown = false;
    for (size_t i = 0; i < size; i++) {
        const int32_t id = bpe->byte_ids[(uint8_t)word[i]];
        if (id >= 0) {
            ids[count++] = id;
        } else if (bpe->unknown_id >= 0 && !(after_unknown && bpe->fuse_unknown)) {
            ids[count++] = bpe->unknown_id;
        }
        after_unknown = id < 0;
    }
    return count;
}

static bool has_bytes(const rp_bpe *bpe, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (bpe->byte_ids[(uint8_t)text[i]] < 0) return false;
    }
    return true;
}

/* The same. As in the `tokenizers` package, an unknown token waits until after any bytes that
 * follow it. */
static size_t start_from_characters(const rp_bpe *bpe, const rp_vocabulary *vocabulary,
                                    const char *word, size_t size, int32_t *ids) {
    size_t count = 0;
    bool is_waiting = false;
    for (size_t at = 0, length; at < size; at += length) {
        int32_t code = (uint8_t)word[at];
        length = code < 0x80 ? 1 : rp_utf8_decode(word + at, size - at, &code);
        const int32_t id = length == 1 ? bpe->ascii_ids[(uint8_t)word[at]]
                                       : rp_vocabulary_find_ordinary(vocabulary, word + at, length);
        if (id < 0 && has_bytes(bpe, word + at, length)) {
            count += start_from_bytes(bpe, word + at, length, ids + count);
            continue;
        }
        if (is_waiting && (id >= 0 || !bpe->fuse_unknown)) ids[count++] = bpe->unknown_id;
        if (id >= 0) ids[count++] = id;
        is_waiting = id < 0 && bpe->unknown_id >= 0;
    }
    if (is_waiting) ids[count++] = bpe->unknown_id;
    return count;
}

/* Writes at most `size` ids, and their number to *count. */
static bool encode_word(const rp_bpe_encoder *encoder, const char *word, size_t size, int32_t *ids,
                        size_t *count) {
    const rp_bpe *bpe = encoder->bpe;
    const rp_vocabulary *vocabulary = encoder->vocabulary;
    if (bpe->ignore_merges) {
        ids[0] = rp_vocabulary_find_ordinary(vocabulary, word, size);
        *count = 1;
        if (ids[0] >= 0) return true;
    }
    *count = vocabulary->of_characters ? start_from_characters(bpe, vocabulary, word, size, ids)
                                       : start_from_bytes(bpe, word, size, ids);
    return *count <= INT32_MAX && rp_merges_apply(&bpe->merges, ids, count);
}

/* Two loads that may overlap cover the word, and read nothing past it. */
static recent_word key_of(const char *word, size_t size) {
    recent_word key = {.size = (uint16_t)size};
    if (size >= 8) {
        memcpy(&key.head, word, 8);
        memcpy(&key.tail, word + size - 8, 8);
    } else if (size >= 4) {
        uint32_t head, tail;
        memcpy(&head, word, 4);
        memcpy(&tail, word + size - 4, 4);
        key.head = (uint64_t)head << 32 | tail;
    } else {
        key.head = (uint8_t)word[0] << 16 | (uint8_t)word[size / 2] << 8 | (uint8_t)word[size - 1];
    }
    return key;
}

static bool is_same_word(const recent_word *entry, recent_word key) {
    return entry->head == key.head && entry->tail == key.tail && entry->size == key.size;
}

/* The word's entry, or else the one that it should take. */
static recent_word *find_recent(const rp_bpe_encoder *encoder, recent_word key) {
    const uint64_t hash =
        (key.head + key.size) * 0x9E3779B97F4A7C15U + key.tail * 0xD6E8FEB86659FD93U;
    recent_word *entry = &encoder->recent[hash >> 50 & encoder->recent_mask];
    for (int probe = 1; probe < MAX_PROBES && entry->size > 0 && !is_same_word(entry, key);
         probe++) {
        entry++;
    }
    return entry;
}

void rp_bpe_word(rp_bpe_encoder *encoder, const char *word, size_t size) {
    rp_tokens *out = encoder->out;
    if (out->failed || size == 0) return;
    if (out->capacity - out->count < size &&
        !rp_grow(&out->ids, &out->capacity, out->count + size, sizeof *out->ids)) {
        out->failed = true;
        return;
    }
    int32_t *ids = out->ids + out->count;

    recent_word key = {0}, *recent = NULL;
    if (size <= MAX_RECENT_SIZE && out->count <= UINT32_MAX) {
        key = key_of(word, size);
        recent = find_recent(encoder, key);
        if (is_same_word(recent, key)) {
            if (recent->count == 1) {
                ids[0] = (int32_t)recent->tokens;
            } else {
                for (size_t i = 0; i < recent->count; i++) ids[i] = out->ids[recent->tokens + i];
            }
            out->count += recent->count;
            return;
        }
    }
    size_t count;
    if (!encode_word(encoder, word, size, ids, &count)) {
        out->failed = true;
        return;
    }
    key.tokens = count == 1 ? (uint32_t)ids[0] : (uint32_t)out->count;
    key.count = (uint16_t)count;
    if (recent) *recent = key;
    out->count += count;
}
