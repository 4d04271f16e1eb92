/* speech/speech_tokens.h: Whisper's special tokens, from its generation_config.json.
 *
 *   [previous, prompt...] start [language, task] [no_times]  words and times...  end
 *
 * Words have the ids below `end`, and times all those above `no_times`. */
#ifndef RP_SPEECH_SPEECH_TOKENS_H
#define RP_SPEECH_SPEECH_TOKENS_H

#include "speech/transcript.h"

enum { RP_MAX_LANGUAGES = 256 };

typedef struct {
    char code[RP_LANGUAGE_SIZE];
    int32_t token;
} rp_language;

/* Every id is within the vocabulary. */
typedef struct {
    int32_t vocabulary_size;
    int32_t start, end, no_times;
    int32_t previous;              /* -1 if the model takes no prompt */
    int32_t transcribe, translate; /* only if it has languages */
    int32_t latest_first_time;     /* the token that the first time may not exceed */
    rp_tokens suppressed, suppressed_first;
    rp_language languages[RP_MAX_LANGUAGES];
    int32_t n_languages;          /* 0 if it knows only English */
    char usual[RP_LANGUAGE_SIZE]; /* the language that it is set to, or empty to detect one */
} rp_speech_tokens;

/* The caller frees *out, on failure too. */
rp_status rp_speech_tokens_read(const char *folder, const rp_tokenizer *tokenizer,
                                int32_t vocabulary_size, rp_speech_tokens *out, rp_error *err);
void rp_speech_tokens_free(rp_speech_tokens *tokens);

/* NULL if it has no token for this code. */
const rp_language *rp_speech_language(const rp_speech_tokens *tokens, const char *code);

static inline bool rp_is_time(const rp_speech_tokens *tokens, int32_t id) {
    return id > tokens->no_times;
}

#endif
