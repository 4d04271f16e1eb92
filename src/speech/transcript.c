#include "speech/transcript.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

void rp_transcript_free(rp_transcript *transcript) {
    rp_buffer_free(&transcript->text);
    rp_tokens_free(&transcript->tokens);
    rp_free(transcript->segments);
    *transcript = (rp_transcript){0};
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* The space before a segment stays, except before the first. */
static void append_trimmed(rp_buffer *text, const char *bytes, size_t size) {
    while (size > 0 && is_space(bytes[size - 1])) size--;
    for (; text->size == 0 && size > 0 && is_space(*bytes); size--) bytes++;
    rp_utf8_repair(text, bytes, size);
}

rp_status rp_transcript_add(rp_transcript *t, rp_segment segment, const rp_tokenizer *tokenizer,
                            const int32_t *tokens, int32_t count, int32_t n_words, rp_error *err) {
    segment.text_begin = (int32_t)t->text.size;
    segment.first_token = (int32_t)t->tokens.count;
    rp_buffer spelled = {0};
    for (int32_t i = 0; i < count; i++) {
        if (tokens[i] >= n_words) continue;
        size_t size;
        const char *bytes = rp_tokenizer_bytes(tokenizer, tokens[i], &size);
        rp_buffer_append(&spelled, bytes, size);
        rp_tokens_push(&t->tokens, tokens[i]);
    }
    append_trimmed(&t->text, rp_buffer_string(&spelled), spelled.size);
    const bool failed = spelled.failed || t->text.failed || t->tokens.failed;
    rp_buffer_free(&spelled);
    if (failed || !rp_grow(&t->segments, &t->segment_capacity, t->n_segments + 1, sizeof segment)) {
        return rp_no_memory(err);
    }
    segment.text_size = (int32_t)t->text.size - segment.text_begin;
    segment.n_tokens = (int32_t)t->tokens.count - segment.first_token;
    if (segment.text_size > 0) {
        t->segments[t->n_segments++] = segment;
    } else {
        t->tokens.count = (size_t)segment.first_token;
    }
    return RP_OK;
}

/* The tokens, the segments and the text follow. */
typedef struct {
    char language[RP_LANGUAGE_SIZE];
    size_t n_tokens, n_segments, text_size;
} header;

rp_status rp_transcript_save(const rp_transcript *t, rp_buffer *out, rp_error *err) {
    header head = {{0}, t->tokens.count, t->n_segments, t->text.size};
    memcpy(head.language, t->language, sizeof head.language);
    rp_buffer_append(out, &head, sizeof head);
    if (t->n_segments > 0) {
        rp_buffer_append(out, t->tokens.ids, t->tokens.count * sizeof *t->tokens.ids);
        rp_buffer_append(out, t->segments, t->n_segments * sizeof *t->segments);
        rp_buffer_append(out, t->text.data, t->text.size);
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

rp_status rp_transcript_load(rp_transcript *t, const rp_buffer *saved, rp_error *err) {
    rp_transcript_free(t);
    if (saved->failed) return rp_no_memory(err);
    header head;
    memcpy(&head, saved->data, sizeof head);
    memcpy(t->language, head.language, sizeof t->language);
    if (head.n_segments == 0) return RP_OK;
    const char *tokens = saved->data + sizeof head;
    const char *segments = tokens + head.n_tokens * sizeof *t->tokens.ids;
    const char *text = segments + head.n_segments * sizeof *t->segments;
    rp_tokens_append(&t->tokens, (const int32_t *)(const void *)tokens, head.n_tokens);
    rp_buffer_append(&t->text, text, head.text_size);
    if (t->tokens.failed || t->text.failed ||
        !rp_grow(&t->segments, &t->segment_capacity, head.n_segments, sizeof *t->segments)) {
        return rp_no_memory(err);
    }
    memcpy(t->segments, segments, head.n_segments * sizeof *t->segments);
    t->n_segments = head.n_segments;
    return RP_OK;
}
