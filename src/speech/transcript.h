/* speech/transcript.h: what was said in a recording, and when. */
#ifndef RP_SPEECH_TRANSCRIPT_H
#define RP_SPEECH_TRANSCRIPT_H

#include "base/buffer.h"
#include "tokenizer/tokenizer.h"

enum { RP_LANGUAGE_SIZE = 8 };

typedef struct {
    int32_t begin, end; /* in samples */
    int32_t text_begin, text_size, first_token, n_tokens;
    /* Of the window that it was heard in. */
    int32_t window_begin;
    float mean_logprob, no_speech_chance;
} rp_segment;

/* Starts as {0}, and only grows. */
typedef struct {
    rp_buffer text;                  /* valid UTF-8, with no space at either end; it may be empty */
    char language[RP_LANGUAGE_SIZE]; /* a code; empty if it was neither given nor heard */
    rp_tokens tokens;
    rp_segment *segments; /* in order; together they hold all the text and all the tokens */
    size_t n_segments, segment_capacity;
} rp_transcript;

void rp_transcript_free(rp_transcript *transcript);

/* Appends the tokens below `n_words` as a segment, whose times and figures are given, unless they
 * spell nothing. */
rp_status rp_transcript_add(rp_transcript *transcript, rp_segment segment,
                            const rp_tokenizer *tokenizer, const int32_t *tokens, int32_t count,
                            int32_t n_words, rp_error *err);

/* Appends it to `out` as bytes that only this process reads; and replaces it with such bytes. */
rp_status rp_transcript_save(const rp_transcript *transcript, rp_buffer *out, rp_error *err);
rp_status rp_transcript_load(rp_transcript *transcript, const rp_buffer *saved, rp_error *err);

#endif
