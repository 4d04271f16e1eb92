#include "tokenizer/known_patterns.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS "| ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

const char rp_gpt2_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+" SIGNS "|\\s+(?!\\S)|\\s+";

const char rp_llama3_pattern[] =
    CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1,3}" SIGNS "[\\r\\n]*" SPACES;
const char rp_qwen2_pattern[] = CONTRACTION "|" LEAD "\\p{L}+|\\p{N}" SIGNS "[\\r\\n]*" SPACES;

/* Qwen2's, with combining marks counted as letters. */
const char rp_qwen35_pattern[] =
    CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES;

const char rp_tekken_pattern[] =
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}" SIGNS "[\\r\\n/]*" SPACES;
const char rp_gpt4o_pattern[] =
    LEAD UPPER "*" LOWER "+" CONTRACTION "?|" LEAD UPPER "+" LOWER "*" CONTRACTION
               "?|\\p{N}{1,3}" SIGNS "[\\r\\n/]*" SPACES;
