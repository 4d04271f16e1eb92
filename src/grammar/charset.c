#include "grammar/charset.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/bounds.h"

void rp_charset_add(rp_effort *effort, rp_charset *set, int32_t low, int32_t high) {
    if (low <= high) (void)RP_LIST_PUSH(effort, *set, (rp_code_range){low, high});
}

static int by_low(const void *a, const void *b) {
    return ((const rp_code_range *)a)->low - ((const rp_code_range *)b)->low;
}

void rp_charset_tidy(rp_charset *set) {
    if (set->count < 2) return;
    qsort(set->items, set->count, sizeof *set->items, by_low);
    rp_code_range *last = set->items;
    for (size_t i = 1; i < set->count; i++) {
        if (set->items[i].low > last->high + 1) *++last = set->items[i];
        last->high = rp_larger(last->high, set->items[i].high);
    }
    set->count = (size_t)(last - set->items) + 1;
}

void rp_charset_invert(rp_effort *effort, rp_charset *set) {
    rp_charset_tidy(set);
    rp_charset rest = {0};
    int32_t low = 0;
    for (size_t i = 0; i < set->count; low = set->items[i++].high + 1) {
        rp_charset_add(effort, &rest, low, set->items[i].low - 1);
    }
    rp_charset_add(effort, &rest, low, RP_LAST_CODE);
    rp_free(set->items);
    *set = rest;
}

bool rp_charset_has(const rp_charset *set, int32_t code) {
    size_t low = 0, high = set->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (set->items[middle].high < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < set->count && set->items[low].low <= code;
}

void rp_charset_add_class(rp_effort *effort, rp_charset *set, char letter, bool wide) {
    static const struct {
        char letter;
        bool wide_only;
        int32_t low, high;
    } ranges[] = {
        {'d', false, '0', '9'},      {'w', false, '0', '9'},      {'w', false, 'A', 'Z'},
        {'w', false, '_', '_'},      {'w', false, 'a', 'z'},      {'w', true, 0x80, RP_LAST_CODE},
        {'s', false, '\t', '\r'},    {'s', false, ' ', ' '},      {'s', true, 0x1C, 0x1F},
        {'s', true, 0x85, 0x85},     {'s', true, 0xA0, 0xA0},     {'s', true, 0x1680, 0x1680},
        {'s', true, 0x2000, 0x200A}, {'s', true, 0x2028, 0x2029}, {'s', true, 0x202F, 0x202F},
        {'s', true, 0x205F, 0x205F}, {'s', true, 0x3000, 0x3000}, {'s', true, 0xFEFF, 0xFEFF},
    };
    for (size_t i = 0; i < RP_COUNT(ranges); i++) {
        if (ranges[i].letter != letter || (ranges[i].wide_only && !wide)) continue;
        rp_charset_add(effort, set, ranges[i].low, ranges[i].high);
    }
    if (letter == 'd' && wide) rp_charset_add_category(effort, set, "Nd", 2);
}

bool rp_charset_add_category(rp_effort *effort, rp_charset *set, const char *name, size_t size) {
    /* In the order of utf8proc's numbers. */
    static const char names[] = "CnLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCo";
    uint32_t wanted = 0;
    for (size_t i = 0; names[2 * i] && (size == 1 || size == 2); i++) {
        if (memcmp(names + 2 * i, name, size) == 0) wanted |= 1U << i;
    }
    if (!wanted || !rp_effort_spend(effort, RP_LAST_CODE)) return wanted;
    int32_t low = 0;
    for (int32_t code = 0; code <= RP_LAST_CODE; code++) {
        if (wanted >> utf8proc_category(code) & 1) continue;
        rp_charset_add(effort, set, low, code - 1);
        low = code + 1;
    }
    rp_charset_add(effort, set, low, RP_LAST_CODE);
    return true;
}
