/* Upper and lower case. Unlike Python, this has no rule for the final sigma. */
#include <utf8proc.h>

#include "base/utf8.h"
#include "jinja/text.h"

enum { CAPITAL_I_WITH_DOT = 0x130, COMBINING_DOT = 0x307 };

typedef struct {
    rp_case wanted;
    bool in_word;
} casing;

static size_t lower(int32_t code, char *out) {
    if (code != CAPITAL_I_WITH_DOT) return rp_utf8_encode(utf8proc_tolower(code), out);
    out[0] = 'i';
    return 1 + rp_utf8_encode(COMBINING_DOT, out + 1);
}

/* A small letter with no single capital, such as sharp s or a ligature, expands as it folds. */
static size_t upper(int32_t code, bool only_first, char *out) {
    int32_t parts[3];
    utf8proc_ssize_t count = 0;
    if (utf8proc_category(code) == UTF8PROC_CATEGORY_LL) {
        count = utf8proc_decompose_char(code, parts, 3, UTF8PROC_CASEFOLD, NULL);
    }
    if (count < 2 || count > 3) {
        return rp_utf8_encode(only_first ? utf8proc_totitle(code) : utf8proc_toupper(code), out);
    }
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        size += rp_utf8_encode(only_first && i ? parts[i] : utf8proc_toupper(parts[i]), out + size);
    }
    return size;
}

static size_t change_case(int32_t code, char out[RP_REWRITE_ROOM], void *state) {
    casing *c = state;
    if (c->wanted == RP_CASE_UPPER) return upper(code, false, out);
    if (c->wanted == RP_CASE_LOWER) return lower(code, out);
    const bool first = !c->in_word;
    const utf8proc_category_t category = utf8proc_category(code);
    c->in_word = c->wanted == RP_CASE_CAPITAL ||
                 (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT);
    return first ? upper(code, true, out) : lower(code, out);
}

rp_value rp_string_case(rp_heap *heap, rp_value string, rp_case wanted) {
    rp_object *text = rp_heap_object(heap);
    rp_text_rewrite(heap, text, string, change_case, &(casing){wanted, false});
    return rp_text_finish(text);
}
