#include "tokenizer/vocabulary.h"

#include <string.h>

#include "base/alloc.h"

enum { ID_MASK = (1 << RP_ID_BITS) - 1 };

/* GPT-2's alphabet: a printable Latin-1 byte is its own character, and the other 68 bytes follow
 * from U+0100 in order. Returns the byte, or -1. */
static int byte_of(int code) {
    if (code < 0x100)
        return (code > 0x20 && code < 0x7F) || (code > 0xA0 && code != 0xAD) ? code : -1;
    if (code <= 0x120) return code - 0x100;
    if (code <= 0x142) return code - 0x121 + 0x7F;
    return code == 0x143 ? 0xAD : -1;
}

static void copy_spelling(char *bytes, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) bytes[i] = text[i] == RP_SPELLED_NUL ? '\0' : text[i];
}

/* Appends the bytes that a spelling stands for. Returns whether it is literal. */
static bool unspell(const rp_vocabulary *vocabulary, const char *text, size_t size,
                    rp_buffer *out) {
    const size_t start = out->size;
    char *bytes = rp_buffer_extend(out, size);
    if (!bytes) return false;
    if (vocabulary->of_characters) {
        copy_spelling(bytes, text, size);
        return false;
    }
    size_t count = 0;
    for (size_t at = 0; at < size;) {
        int code = (uint8_t)text[at++];
        if (code >= 0x80) code = code < 0xE0 ? (code & 0x1F) << 6 | (text[at++] & 0x3F) : 0x800;
        const int byte = byte_of(code);
        if (byte < 0) {
            copy_spelling(bytes, text, size);
            return true;
        }
        bytes[count++] = (char)byte;
    }
    rp_buffer_truncate(out, start + count);
    return false;
}

/* The slot that holds this token, or the empty one where it belongs. */
static uint32_t *slot_of(const rp_vocabulary *vocabulary, const char *bytes, size_t size,
                         bool literal, uint32_t *tag) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < size; i++) hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001B3U;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
    *tag = (uint32_t)hash & ~(uint32_t)ID_MASK;
    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (*slot == 0) return slot;
        if ((*slot ^ *tag) > ID_MASK) continue;
        const rp_token_entry *entry = &vocabulary->entries[(*slot & ID_MASK) - 1];
        if (entry->size == size && entry->literal == literal &&
            memcmp(vocabulary->bytes.data + entry->offset, bytes, size) == 0) {
            return slot;
        }
    }
}

int32_t rp_vocabulary_find(const rp_vocabulary *vocabulary, const char *bytes, size_t size,
                           bool literal) {
    uint32_t tag;
    return (int32_t)(*slot_of(vocabulary, bytes, size, literal, &tag) & ID_MASK) - 1;
}

int32_t rp_vocabulary_find_ordinary(const rp_vocabulary *vocabulary, const char *bytes,
                                    size_t size) {
    const int32_t id = rp_vocabulary_find(vocabulary, bytes, size, false);
    return id >= 0 && !vocabulary->entries[id].control ? id : -1;
}

int32_t rp_vocabulary_find_spelled(const rp_vocabulary *vocabulary, const char *text, size_t size,
                                   rp_buffer *bytes) {
    const size_t start = bytes->size;
    const bool literal = unspell(vocabulary, text, size, bytes);
    if (bytes->failed) return -1;
    return rp_vocabulary_find(vocabulary, bytes->data + start, bytes->size - start, literal);
}

/* Makes the bytes from `start` to the end of the pool into a token. */
static rp_status enter(rp_vocabulary *vocabulary, int32_t id, size_t start, bool literal,
                       rp_error *err) {
    if (vocabulary->bytes.failed) return rp_no_memory(err);
    const size_t size = vocabulary->bytes.size - start;
    if (size == 0 || size > RP_MAX_TOKEN_SIZE) {
        return rp_fail(err, RP_INVALID, "token %d must have 1 to %d bytes", id, RP_MAX_TOKEN_SIZE);
    }
    if (start > UINT32_MAX) return rp_fail(err, RP_UNSUPPORTED, "the tokens take over 4 GiB");
    if (vocabulary->entries[id].size > 0) {
        return rp_fail(err, RP_INVALID, "two tokens have the id %d", id);
    }
    uint32_t tag;
    uint32_t *slot = slot_of(vocabulary, vocabulary->bytes.data + start, size, literal, &tag);
    if (*slot && !vocabulary->allows_repeats) {
        return rp_fail(err, RP_INVALID, "token %d repeats an earlier one", id);
    }
    if (!*slot) *slot = tag | (uint32_t)(id + 1);
    vocabulary->entries[id] = (rp_token_entry){(uint32_t)start, (uint16_t)size, literal, false};
    if (id >= vocabulary->size) vocabulary->size = id + 1;
    return RP_OK;
}

rp_status rp_vocabulary_create(rp_vocabulary *vocabulary, size_t n_tokens, size_t n_ids,
                               rp_error *err) {
    if (n_ids > RP_MAX_ID + 1) {
        return rp_fail(err, RP_UNSUPPORTED, "there are over %d tokens", RP_MAX_ID + 1);
    }
    size_t n_slots = 16;
    while (n_slots < n_tokens + n_tokens / 2) n_slots *= 2;
    vocabulary->entries = rp_alloc(n_ids, sizeof *vocabulary->entries);
    vocabulary->slots = rp_alloc(n_slots, sizeof *vocabulary->slots);
    vocabulary->slot_mask = n_slots - 1;
    return vocabulary->entries && vocabulary->slots ? RP_OK : rp_no_memory(err);
}

rp_status rp_vocabulary_put(rp_vocabulary *vocabulary, int32_t id, const char *bytes, size_t size,
                            bool literal, rp_error *err) {
    const size_t start = vocabulary->bytes.size;
    rp_buffer_append(&vocabulary->bytes, bytes, size);
    return enter(vocabulary, id, start, literal, err);
}

rp_status rp_vocabulary_put_spelled(rp_vocabulary *vocabulary, int32_t id, const char *text,
                                    size_t size, rp_error *err) {
    const size_t start = vocabulary->bytes.size;
    const bool literal = unspell(vocabulary, text, size, &vocabulary->bytes);
    return enter(vocabulary, id, start, literal, err);
}

rp_status rp_vocabulary_load(rp_vocabulary *vocabulary, const rp_lists *lists, size_t n_added,
                             rp_error *err) {
    const size_t count = lists->ids.count;
    if (count == 0) return rp_fail(err, RP_INVALID, "'vocab' must be an object of tokens and ids");
    size_t n_ids = count + n_added;
    for (size_t i = 0; i < count; i++) {
        if ((size_t)lists->ids.ids[i] >= n_ids) n_ids = (size_t)lists->ids.ids[i] + 1;
    }
    RP_TRY(rp_vocabulary_create(vocabulary, count + n_added, n_ids, err));
    vocabulary->next_added = (int32_t)count;

    const char *spelling = lists->tokens.data;
    for (size_t i = 0; i < count; i++) {
        const size_t size = strlen(spelling);
        if (size > 0) { /* Whisper has an empty token, which no text can give */
            RP_TRY(rp_vocabulary_put_spelled(vocabulary, lists->ids.ids[i], spelling, size, err));
        }
        spelling += size + 1;
    }
    return RP_OK;
}

rp_status rp_vocabulary_add(rp_vocabulary *vocabulary, const char *text, size_t size, int32_t *id,
                            rp_error *err) {
    rp_buffer bytes = {0};
    *id = rp_vocabulary_find_spelled(vocabulary, text, size, &bytes);
    const bool failed = bytes.failed;
    rp_buffer_free(&bytes);
    if (failed) return rp_no_memory(err);
    if (*id < 0) *id = rp_vocabulary_find(vocabulary, text, size, true);
    if (*id >= 0) return RP_OK;

    *id = vocabulary->next_added++;
    return rp_vocabulary_put(vocabulary, *id, text, size, true, err);
}

void rp_vocabulary_free(rp_vocabulary *vocabulary) {
    rp_buffer_free(&vocabulary->bytes);
    rp_free(vocabulary->entries);
    rp_free(vocabulary->slots);
    *vocabulary = (rp_vocabulary){0};
}
