/* A small vocabulary for grammars, and a dull check of their masks. */
#ifndef RP_TESTS_GRAMMAR_RIG_H
#define RP_TESTS_GRAMMAR_RIG_H

#include "base/buffer.h"
#include "grammar/matcher.h"

/* Ids below 256 are the bytes. Many others cross the bounds of JSON's parts and of characters. */
enum { RIG_END = 256, RIG_CONTROL };

/* Made on the first call, and kept. */
const rp_token_index *rig_index(void);
int32_t rig_token(const char *text);

rp_status rig_compile(const rp_json *schema, unsigned flags, rp_grammar **out, rp_error *err);

/* Whether the text is a complete reply. */
bool rig_accepts(const rp_grammar *grammar, const char *text, size_t size);

/* Takes random tokens. Fails with RP_INVALID if a mask is empty, or is not what trying each token
 * by itself gives. Gives the text if the reply ended. */
rp_status rig_wander(const rp_grammar *grammar, uint64_t seed, int n_steps, rp_buffer *text,
                     rp_error *err);

#endif
