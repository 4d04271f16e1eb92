#include "speech/speech_rules.h"

#include <math.h>

#include "base/bounds.h"
#include "base/math.h"
#include "media/mel.h"

enum {
    SECOND = RP_SAMPLE_RATE,
    TICK = SECOND / 50,  /* from one time token to the next */
    PAUSE = SECOND / 10, /* longer than a gap within a word */
    PAUSE_SEARCH = 3 * SECOND,
    LONGEST_UNDIVIDED = 12 * SECOND,
    SYLLABLE_SWING = 6, /* a ratio of powers */
    LOOP_REPEATS = 3,
    LOOP_TOKENS = 24,
};
static const double SILENT_POWER = 2e-4 * 2e-4; /* 74 dB below full scale */

/* Less any constant offset. */
static double power(const rp_sound *sound, int32_t begin, int32_t count) {
    count = rp_smaller(count, sound->n_samples - begin);
    double sum = 0, squares = 0;
    for (int32_t i = begin; i < begin + count; i++) {
        sum += sound->samples[i];
        squares += (double)sound->samples[i] * sound->samples[i];
    }
    return (squares - sum * sum / count) / count;
}

/* The middle of the quietest pause shortly before `limit`; of equals, the last. */
static int32_t find_pause(const rp_sound *sound, int32_t limit) {
    int32_t best = limit;
    double least = INFINITY;
    for (int32_t begin = limit - PAUSE_SEARCH; begin + PAUSE <= limit; begin += TICK) {
        const double here = power(sound, begin, PAUSE);
        if (here > least) continue;
        least = here;
        best = begin + PAUSE / 2;
    }
    return best;
}

rp_window rp_window_place(const rp_sound *sound, int32_t seek, int32_t longest, bool has_times) {
    const int32_t total = sound->n_samples;
    int32_t onset = seek;
    while (onset < total && power(sound, onset, TICK) < SILENT_POWER) onset += TICK;
    if (total - onset < PAUSE) return (rp_window){seek, total, .is_last = true, .is_silent = true};
    /* The model may not put its first time later than a second. */
    const int32_t begin = has_times && onset - seek > SECOND ? onset - SECOND / 5 : seek;
    if (total - begin <= longest) return (rp_window){begin, total, .is_last = true};
    return (rp_window){.begin = begin, .end = find_pause(sound, begin + longest)};
}

/* The cut then falls in the window's second half, so what follows it fits too. */
int32_t rp_window_halve(const rp_window *window) {
    const int32_t length = window->end - window->begin;
    return length > LONGEST_UNDIVIDED ? length / 2 + PAUSE_SEARCH : 0;
}

/* Speech rises and falls with its syllables, even over noise. Wind and traffic are slower. */
static bool is_steady(const rp_sound *sound, const rp_window *window) {
    double recent[3];
    size_t count = 0;
    for (int32_t begin = window->begin; begin + PAUSE <= window->end; begin += PAUSE) {
        const double here = power(sound, begin, PAUSE);
        for (size_t i = 0; i < count && i < RP_COUNT(recent); i++) {
            if (here > SYLLABLE_SWING * recent[i] || recent[i] > SYLLABLE_SWING * here)
                return false;
        }
        recent[count++ % RP_COUNT(recent)] = here;
    }
    return window->end - window->begin >= SECOND;
}

/* Whisper's own test, a chance over 0.6 with a logprob under -1, lets the likes of " you" through
 * for a faint hiss. So the surer it is that nobody speaks, the surer it must be of its words. */
bool rp_window_is_noise(const rp_sound *sound, const rp_window *window, float no_speech_chance,
                        float mean_logprob) {
    if (no_speech_chance > 0.6F && mean_logprob < -1 + (no_speech_chance - 0.6F)) return true;
    return no_speech_chance > 0.3F && is_steady(sound, window);
}

static void forbid_range(float *logits, int32_t begin, int32_t end) {
    for (int32_t id = begin; id < end; id++) logits[id] = -INFINITY;
}

static void forbid_list(float *logits, const rp_tokens *list) {
    for (size_t i = 0; i < list->count; i++) logits[list->ids[i]] = -INFINITY;
}

static bool times_outweigh_any_word(const rp_speech_tokens *tokens, const float *logits) {
    float best = -INFINITY;
    for (int32_t id = 0; id <= tokens->no_times; id++) {
        if (logits[id] > best) best = logits[id];
    }
    double weight = 0;
    for (int32_t id = tokens->no_times + 1; id < tokens->vocabulary_size; id++) {
        const double lead = (double)logits[id] - best;
        if (lead > 0) return true;
        if (lead > -30) weight += rp_math_exp(lead);
    }
    return weight > 1;
}

/* A time stands before and after each phrase, and times never go back. */
static void forbid_for_times(const rp_speech_tokens *tokens, const int32_t *said, int32_t count,
                             float *logits) {
    const int32_t first_time = tokens->no_times + 1, size = tokens->vocabulary_size;
    logits[tokens->no_times] = -INFINITY;
    if (count == 0) {
        forbid_range(logits, 0, first_time);
        forbid_range(logits, tokens->latest_first_time + 1, size);
        return;
    }
    int32_t last = count - 1;
    while (last > 0 && !rp_is_time(tokens, said[last])) last--;
    if (last < count - 1) {
        forbid_range(logits, first_time, said[last] + 1);
    } else if (last == 0 || rp_is_time(tokens, said[last - 1])) {
        forbid_range(logits, first_time, size);
    } else {
        forbid_range(logits, 0, tokens->end);
        forbid_range(logits, first_time, said[last]);
    }
    if (times_outweigh_any_word(tokens, logits)) forbid_range(logits, 0, first_time);
}

void rp_speech_forbid(const rp_speech_tokens *tokens, bool has_times, const int32_t *said,
                      int32_t count, float *logits) {
    forbid_list(logits, &tokens->suppressed);
    if (count == 0) forbid_list(logits, &tokens->suppressed_first);
    if (has_times) forbid_for_times(tokens, said, count, logits);
}

int32_t rp_speech_find_loop(const rp_speech_tokens *tokens, const int32_t *said, int32_t count) {
    int32_t first = count;
    for (int32_t period = 1; period * LOOP_REPEATS <= count; period++) {
        int32_t at = count;
        for (; at > period; at--) {
            const int32_t a = said[at - 1], b = said[at - 1 - period];
            if (a != b && !(rp_is_time(tokens, a) && rp_is_time(tokens, b))) break;
        }
        if (count - at >= rp_larger((LOOP_REPEATS - 1) * period, LOOP_TOKENS)) {
            first = rp_smaller(first, at);
        }
    }
    return first;
}

int32_t rp_window_split(const rp_speech_tokens *tokens, const rp_window *window,
                        const int32_t *said, int32_t count, bool may_return, rp_phrase *out,
                        int32_t *n_phrases) {
    int32_t n = 0;
    rp_phrase open = {.begin = window->begin, .end = window->end};
    /* What it hears past the window's end, in the padding, was never said. */
    for (int32_t i = 0; i < count && open.begin < window->end; i++) {
        if (!rp_is_time(tokens, said[i])) {
            open.count++;
            continue;
        }
        const int32_t ticks = rp_smaller(said[i] - tokens->no_times - 1, RP_WINDOW_SAMPLES / TICK);
        const int32_t time =
            rp_larger(open.begin, rp_smaller(window->begin + ticks * TICK, window->end));
        if (open.count > 0) out[n++] = (rp_phrase){open.first, open.count, open.begin, time};
        open = (rp_phrase){.first = i + 1, .begin = time, .end = window->end};
    }
    /* A time that opens a phrase says that more is spoken. */
    const bool has_more = open.count > 0 || (count >= 2 && rp_is_time(tokens, said[count - 1]) &&
                                             rp_is_time(tokens, said[count - 2]));
    if (may_return && n > 0 && (has_more || !window->is_last)) {
        /* A phrase that reaches the edge is better heard with what follows it. */
        const bool is_cut = !window->is_last && n > 1 && out[n - 1].end > window->end - SECOND;
        const int32_t n_kept = is_cut ? n - 1 : n, seek = out[n_kept - 1].end;
        if (seek > window->begin) {
            *n_phrases = n_kept;
            return seek;
        }
    }
    if (open.count > 0) out[n++] = open;
    *n_phrases = n;
    return window->end;
}
