/* speech/speech_rules.h: the decisions of a transcription that need no model: where a window lies,
 * which token may come next, and how far a window's tokens can be trusted. Times are in samples. */
#ifndef RP_SPEECH_SPEECH_RULES_H
#define RP_SPEECH_SPEECH_RULES_H

#include "media/sound.h"
#include "speech/speech_tokens.h"

typedef struct {
    int32_t begin, end;
    bool is_last;
    bool is_silent; /* there is nothing to hear, from `begin` to the recording's end */
} rp_window;

/* The next window at or after `seek`, of at most `longest` samples. Only one with times skips the
 * silence before it. If more follows, it ends at a quiet moment. */
rp_window rp_window_place(const rp_sound *sound, int32_t seek, int32_t longest, bool has_times);

/* The `longest` that cuts a window in two, or 0 if it is too short for that to help. */
int32_t rp_window_halve(const rp_window *window);

/* Whether what the model wrote for a window is its answer to mere noise. */
bool rp_window_is_noise(const rp_sound *sound, const rp_window *window, float no_speech_chance,
                        float mean_logprob);

/* Sets the logits of the tokens that may not follow said[0, count) to -infinity. */
void rp_speech_forbid(const rp_speech_tokens *tokens, bool has_times, const int32_t *said,
                      int32_t count, float *logits);

/* If the tokens end by repeating themselves, whatever their times, the index at which they first
 * do; otherwise `count`. */
int32_t rp_speech_find_loop(const rp_speech_tokens *tokens, const int32_t *said, int32_t count);

/* The tokens said[first, first + count), and when they were spoken. */
typedef struct {
    int32_t first, count, begin, end;
} rp_phrase;

/* Cuts a window's tokens at their times into out[0, *n_phrases), which has room for `count` + 1.
 * Returns where the next window starts, which is after this one's start. With `may_return`, that
 * can be within this window, whose later tokens are then left out. */
int32_t rp_window_split(const rp_speech_tokens *tokens, const rp_window *window,
                        const int32_t *said, int32_t count, bool may_return, rp_phrase *out,
                        int32_t *n_phrases);

#endif
