/* tokenizer/known_patterns.h: the regular expressions with which well-known tokenizers split text
 * into words, spelled as in their tokenizer.json. */
#ifndef RP_TOKENIZER_KNOWN_PATTERNS_H
#define RP_TOKENIZER_KNOWN_PATTERNS_H

/* ByteLevel uses the first. */
extern const char rp_gpt2_pattern[], rp_llama3_pattern[], rp_qwen2_pattern[], rp_qwen35_pattern[];
extern const char rp_tekken_pattern[], rp_gpt4o_pattern[];

#endif
