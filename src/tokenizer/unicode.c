#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include "base/utf8.h"

typedef enum { LU, LL, LM, LO, MN, MC, ND, NO, PD, PO, SM, SO, CF } category;

/* For each category, old characters of three and of four bytes that no pattern is likely to name.
 */
static const int32_t STAND_INS[][2] = {
    [LU] = {0x2C00, 0x10400}, [LL] = {0x2C30, 0x10428}, [LM] = {0x2D6F, 0x16B40},
    [LO] = {0x2D30, 0x10000}, [MN] = {0x2DE0, 0x101FD}, [MC] = {0xA823, 0x11000},
    [ND] = {0xA620, 0x104A0}, [NO] = {0xA830, 0x10107}, [PD] = {0x2E17, 0x10EAD},
    [PO] = {0x2E00, 0x10100}, [SM] = {0x2AFF, 0x1D6C1}, [SO] = {0x2800, 0x10137},
    [CF] = {0x2061, 0x110BD},
};

typedef struct {
    int32_t first, last;
    category category;
} recent_range;

/* What changed from Unicode 14 to 16; and U+180E, which only PCRE2 still takes for a space. */
static const recent_range RECENT[] = {
    {0x0897, 0x0897, MN},   {0x0CF3, 0x0CF3, MC},   {0x0ECE, 0x0ECE, MN},   {0x180E, 0x180E, CF},
    {0x1B4E, 0x1B4F, PO},   {0x1B7F, 0x1B7F, PO},   {0x1C89, 0x1C89, LU},   {0x1C8A, 0x1C8A, LL},
    {0x2427, 0x2429, SO},   {0x2FFC, 0x2FFF, SO},   {0x31E4, 0x31E5, SO},   {0x31EF, 0x31EF, SO},
    {0xA7CB, 0xA7CC, LU},   {0xA7CD, 0xA7CD, LL},   {0xA7DA, 0xA7DA, LU},   {0xA7DB, 0xA7DB, LL},
    {0xA7DC, 0xA7DC, LU},   {0x105C0, 0x105F3, LO}, {0x10D40, 0x10D49, ND}, {0x10D4A, 0x10D4D, LO},
    {0x10D4E, 0x10D4E, LM}, {0x10D4F, 0x10D4F, LO}, {0x10D50, 0x10D65, LU}, {0x10D69, 0x10D6D, MN},
    {0x10D6E, 0x10D6E, PD}, {0x10D6F, 0x10D6F, LM}, {0x10D70, 0x10D85, LL}, {0x10D8E, 0x10D8F, SM},
    {0x10EC2, 0x10EC4, LO}, {0x10EFC, 0x10EFF, MN}, {0x1123F, 0x11240, LO}, {0x11241, 0x11241, MN},
    {0x11380, 0x11389, LO}, {0x1138B, 0x1138B, LO}, {0x1138E, 0x1138E, LO}, {0x11390, 0x113B5, LO},
    {0x113B7, 0x113B7, LO}, {0x113B8, 0x113BA, MC}, {0x113BB, 0x113C0, MN}, {0x113C2, 0x113C2, MC},
    {0x113C5, 0x113C5, MC}, {0x113C7, 0x113CA, MC}, {0x113CC, 0x113CD, MC}, {0x113CE, 0x113CE, MN},
    {0x113CF, 0x113CF, MC}, {0x113D0, 0x113D0, MN}, {0x113D1, 0x113D1, LO}, {0x113D2, 0x113D2, MN},
    {0x113D3, 0x113D3, LO}, {0x113D4, 0x113D5, PO}, {0x113D7, 0x113D8, PO}, {0x113E1, 0x113E2, MN},
    {0x116D0, 0x116E3, ND}, {0x1171E, 0x1171E, MC}, {0x11B00, 0x11B09, PO}, {0x11BC0, 0x11BE0, LO},
    {0x11BE1, 0x11BE1, PO}, {0x11BF0, 0x11BF9, ND}, {0x11F00, 0x11F01, MN}, {0x11F02, 0x11F02, LO},
    {0x11F03, 0x11F03, MC}, {0x11F04, 0x11F10, LO}, {0x11F12, 0x11F33, LO}, {0x11F34, 0x11F35, MC},
    {0x11F36, 0x11F3A, MN}, {0x11F3E, 0x11F3F, MC}, {0x11F40, 0x11F40, MN}, {0x11F41, 0x11F41, MC},
    {0x11F42, 0x11F42, MN}, {0x11F43, 0x11F4F, PO}, {0x11F50, 0x11F59, ND}, {0x11F5A, 0x11F5A, MN},
    {0x1342F, 0x1342F, LO}, {0x13439, 0x1343F, CF}, {0x13440, 0x13440, MN}, {0x13441, 0x13446, LO},
    {0x13447, 0x13455, MN}, {0x13460, 0x143FA, LO}, {0x16100, 0x1611D, LO}, {0x1611E, 0x16129, MN},
    {0x1612A, 0x1612C, MC}, {0x1612D, 0x1612F, MN}, {0x16130, 0x16139, ND}, {0x16D40, 0x16D42, LM},
    {0x16D43, 0x16D6A, LO}, {0x16D6B, 0x16D6C, LM}, {0x16D6D, 0x16D6F, PO}, {0x16D70, 0x16D79, ND},
    {0x18CFF, 0x18CFF, LO}, {0x1B132, 0x1B132, LO}, {0x1B155, 0x1B155, LO}, {0x1CC00, 0x1CCEF, SO},
    {0x1CCF0, 0x1CCF9, ND}, {0x1CD00, 0x1CEB3, SO}, {0x1D2C0, 0x1D2D3, NO}, {0x1DF25, 0x1DF2A, LL},
    {0x1E030, 0x1E06D, LM}, {0x1E08F, 0x1E08F, MN}, {0x1E4D0, 0x1E4EA, LO}, {0x1E4EB, 0x1E4EB, LM},
    {0x1E4EC, 0x1E4EF, MN}, {0x1E4F0, 0x1E4F9, ND}, {0x1E5D0, 0x1E5ED, LO}, {0x1E5EE, 0x1E5EF, MN},
    {0x1E5F0, 0x1E5F0, LO}, {0x1E5F1, 0x1E5FA, ND}, {0x1E5FF, 0x1E5FF, PO}, {0x1F6DC, 0x1F6DC, SO},
    {0x1F774, 0x1F776, SO}, {0x1F77B, 0x1F77F, SO}, {0x1F7D9, 0x1F7D9, SO}, {0x1F8B2, 0x1F8BB, SO},
    {0x1F8C0, 0x1F8C1, SO}, {0x1FA75, 0x1FA77, SO}, {0x1FA87, 0x1FA89, SO}, {0x1FA8F, 0x1FA8F, SO},
    {0x1FAAD, 0x1FAAF, SO}, {0x1FABB, 0x1FABF, SO}, {0x1FAC6, 0x1FAC6, SO}, {0x1FACE, 0x1FACF, SO},
    {0x1FADA, 0x1FADC, SO}, {0x1FADF, 0x1FADF, SO}, {0x1FAE8, 0x1FAE9, SO}, {0x1FAF7, 0x1FAF8, SO},
    {0x1FBCB, 0x1FBEF, SO}, {0x2B739, 0x2B739, LO}, {0x2EBF0, 0x2EE5D, LO}, {0x31350, 0x323AF, LO},
};

/* The marks with a combining class, and the scripts with compositions, added since Unicode 9. */
static const struct {
    int32_t first, last;
} INERT[] = {
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},
    {0x0C3C, 0x0C3C},   {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},
    {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C0, 0x105FF},
    {0x10D00, 0x10DFF}, {0x10E80, 0x10FFF}, {0x11070, 0x11070}, {0x1133B, 0x1133B},
    {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F}, {0x11900, 0x11AAF},
    {0x11D00, 0x11FFF}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1},
    {0x1E08F, 0x1E7FF},
};

/* The first range that does not end before the code point; or the last one. */
static const recent_range *recent_from(int32_t code) {
    size_t low = 0, high = RP_COUNT(RECENT) - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (RECENT[middle].last < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return &RECENT[low];
}

static bool within(int32_t code, int32_t first, int32_t last) {
    return code >= first && code <= last;
}

static int32_t stand_in(const recent_range *range) {
    return STAND_INS[range->category][range->first > 0xFFFF];
}

static int32_t category_of(int32_t code) {
    const int32_t known = utf8proc_category(code);
    if (known != UTF8PROC_CATEGORY_CN) return known;
    const recent_range *range = recent_from(code);
    return within(code, range->first, range->last) ? (int32_t)utf8proc_category(stand_in(range))
                                                   : known;
}

bool rp_unicode_is_space(int32_t code) {
    return within(code, '\t', '\r') || code == 0x85 ||
           within(category_of(code), UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool rp_unicode_is_number(int32_t code) {
    return within(category_of(code), UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) ||
           within(code, 0x11DE0, 0x11DE9) || within(code, 0x16FF4, 0x16FF6);
}

bool rp_unicode_is_word(int32_t code) {
    const int32_t kind = category_of(code);
    const bool is_joiner = within(code, 0x200C, 0x200D);
    const bool is_enclosed_letter =
        within(code, 0x24B6, 0x24E9) || within(code, 0x1F130, 0x1F149) ||
        within(code, 0x1F150, 0x1F169) || within(code, 0x1F170, 0x1F189);
    /* From LU to NL lie the letters, the marks, the decimal digits and the letter numbers. */
    return within(kind, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           kind == UTF8PROC_CATEGORY_PC || is_joiner || is_enclosed_letter;
}

bool rp_unicode_is_inert(int32_t code) {
    /* U+11A7 is no trailing consonant, but some releases of utf8proc fold it into a syllable. */
    if (code == 0x11A7) return true;
    for (size_t i = 0; i < RP_COUNT(INERT) && INERT[i].first <= code; i++) {
        if (code <= INERT[i].last) return true;
    }
    return false;
}

const char *rp_unicode_for_patterns(const char *text, size_t size, rp_buffer *copy) {
    rp_buffer_truncate(copy, 0);
    const recent_range *range = RECENT;
    for (size_t at = 0; at < size; at++) {
        if ((uint8_t)text[at] < 0x80) at += rp_utf8_ascii_prefix(text + at, size - at) - 1;
        if ((uint8_t)text[at] < 0xE0) continue; /* not the start of three or four bytes */
        int32_t code;
        rp_utf8_decode(text + at, size - at, &code);
        /* Text stays in one script for long, and so before the same range. */
        if (code > range->last || (range > RECENT && code <= range[-1].last)) {
            range = recent_from(code);
        }
        if (!within(code, range->first, range->last)) continue;
        if (copy->size == 0) rp_buffer_append(copy, text, size);
        if (copy->failed) return NULL;
        rp_utf8_encode(stand_in(range), copy->data + at);
    }
    return copy->size > 0 ? copy->data : text;
}
