/* grammar/endings.h: keeps a grammar from changing a value that the model has finished.
 *
 * A model that has written `"limit": 40` may want a brace where a required member is still missing.
 * With the brace masked out, its next best token can be a digit, and 40 becomes 400. So the tokens
 * that would end the number or string at hand take part in the draw even if they are forbidden. If
 * one of those is drawn, the draw is repeated among the allowed tokens that end the value alike. */
#ifndef RP_GRAMMAR_ENDINGS_H
#define RP_GRAMMAR_ENDINGS_H

#include "grammar/threads.h"

typedef enum { RP_IN_NO_VALUE, RP_IN_NUMBER, RP_IN_STRING } rp_open_value;

/* What the next token may end, at level 0. `last_byte` is the reply's. */
rp_open_value rp_endings_find_value(const rp_threads *threads, uint8_t last_byte);

/* Sets `out` to the tokens of `mask` and those that may end the value. */
void rp_endings_widen(const rp_token_index *index, rp_open_value value, const uint64_t *mask,
                      uint64_t *out);

/* Sets `out` to the tokens of `mask` that end the value as the forbidden token `wanted` does, or
 * lead there. Returns false if there are none. */
bool rp_endings_narrow(const rp_token_index *index, rp_open_value value, int32_t wanted,
                       const uint64_t *mask, uint64_t *out);

#endif
