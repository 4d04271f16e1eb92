#include "tokenizer/ascii_check.h"

#include <string.h>

#include "tokenizer/ascii.h"
#include "tokenizer/pattern.h"

static const char LLAMA3[] =
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}|"
    " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
static const char QWEN2[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
                            " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

static bool agrees(const rp_ascii_rules *rules, const rp_pattern *pattern, rp_searcher *searcher,
                   const char *text, size_t size) {
    bool is_ascii = true;
    for (size_t at = size; at-- > 0;) {
        is_ascii &= !(text[at] & 0x80);
        if ((text[at] & 0xC0) == 0x80) continue;
        const size_t match = rp_ascii_match(rules, text + at, size - at);
        if (match == 0 && !is_ascii) continue;
        size_t begin, end;
        if (rp_pattern_find(pattern, searcher, text, size, at, &begin, &end, NULL) != RP_OK ||
            begin != at || end != at + match) {
            return false;
        }
    }
    return true;
}

bool ascii_matches_agree(const char *text, size_t size) {
    static const char *const sources[] = {rp_gpt2_pattern, LLAMA3, QWEN2, rp_qwen35_pattern,
                                          rp_tekken_pattern};
    static rp_pattern *patterns[RP_COUNT(sources)];
    rp_searcher *searcher;
    bool sound = rp_searcher_create(size, &searcher, NULL) == RP_OK;
    for (size_t i = 0; sound && i < RP_COUNT(sources); i++) {
        if (!patterns[i])
            rp_pattern_create(sources[i], strlen(sources[i]), false, &patterns[i], NULL);
        const rp_ascii_rules *rules = rp_ascii_rules_for(sources[i]);
        sound = patterns[i] && rules && agrees(rules, patterns[i], searcher, text, size);
    }
    rp_searcher_free(&searcher);
    return sound;
}
