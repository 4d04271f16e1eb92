/* tokenizer/ascii.h: what the patterns of GPT-2, Llama 3, Qwen and Tekken match in ASCII text,
 * without the cost of starting a regular expression for each word. */
#ifndef RP_TOKENIZER_ASCII_H
#define RP_TOKENIZER_ASCII_H

#include <stddef.h>

#include "tokenizer/known_patterns.h"

typedef struct rp_ascii_rules rp_ascii_rules;

/* NULL unless the pattern is one of these, to the letter. */
const rp_ascii_rules *rp_ascii_rules_for(const char *pattern);

/* The size of the match at the start of `text`, or 0 if a character beyond ASCII could decide it.
 * `size` is not 0. */
size_t rp_ascii_match(const rp_ascii_rules *rules, const char *text, size_t size);

#endif
