/* sample/track_record.h: how often a draft model's guesses are right in one reply.
 *
 * Guesses are classed by the probability that the draft model gave them. The reply's own tokens
 * test each, whether it was used as a draft or not. A record starts as {0}, and belongs to one
 * sequence that only grows. */
#ifndef RP_SAMPLE_TRACK_RECORD_H
#define RP_SAMPLE_TRACK_RECORD_H

#include "sample/prompt_lookup.h"

enum { RP_GUESS_CLASSES = 6 };

typedef struct {
    rp_hit_rate all, classes[RP_GUESS_CLASSES];
    /* The guesses that wait for their test, for the tokens from `first` on. */
    int32_t first, count;
    int32_t guesses[RP_MAX_DRAFT_TOKENS], guess_classes[RP_MAX_DRAFT_TOKENS];
    int32_t n_misses; /* the latest tests, in a row */
} rp_track_record;

/* Tests the waiting guesses up to the first wrong one. The next are for tokens[n_tokens] on. */
void rp_track_record_test(rp_track_record *record, const int32_t *tokens, int32_t n_tokens);

/* Returns the chance that this next guess is right, if those before it are. */
float rp_track_record_add(rp_track_record *record, int32_t guess, float probability);

/* The same for a guess that is not made yet. */
float rp_track_record_chance(const rp_track_record *record);

/* While guesses are too often wrong to pay, one is made only now and then, to notice a change. This
 * many tokens should pass between two: it doubles with each miss. */
int32_t rp_track_record_rest(const rp_track_record *record);

#endif
