#include "grammar/string_scan.h"

#include <string.h>

/* UTF8_n has the value n. */
enum { BETWEEN, ESCAPE, UTF8_2, UTF8_3, UTF8_4, HEX, PAIR_SLASH, PAIR_U, PAIR_HEX };
enum { FIRST_LOW_SURROGATE = 0xDC00 };

static bool takes_any(const rp_string_scan *s, const rp_automaton *a, int32_t low, int32_t high) {
    return rp_automaton_takes_any(a, s->state, s->length, low, high);
}

/* Whether a character may come that JSON can write only as \uXXXX. */
static bool needs_hex(const rp_string_scan *s, const rp_automaton *a) {
    return takes_any(s, a, 0, '\b' - 1) || takes_any(s, a, '\v', '\v') ||
           takes_any(s, a, '\r' + 1, ' ' - 1);
}

static bool needs_escape(const rp_string_scan *s, const rp_automaton *a) {
    const char quote = rp_quoting_closer(s->quoting);
    return takes_any(s, a, 0, ' ' - 1) || takes_any(s, a, quote, quote) ||
           takes_any(s, a, '\\', '\\');
}

/* Whether \uXXXX may stand for a character from `low` to `high`. A model that has begun an escape
 * cannot take it back, and refusing \u00e9 would leave it to write a control character instead. So
 * what common encoders escape is let through, and the rest of ASCII is not. */
static bool takes_any_hex(const rp_string_scan *s, const rp_automaton *a, int32_t low,
                          int32_t high) {
    static const rp_code_range escaped[] = {
        {0, ' ' - 1}, {0x7F, RP_LAST_CODE}, {'"', '"'}, {'&', '\''}, {'<', '>'}};
    for (size_t i = 0; i < RP_COUNT(escaped); i++) {
        if (takes_any(s, a, rp_larger(low, escaped[i].low), rp_smaller(high, escaped[i].high))) {
            return true;
        }
    }
    return false;
}

static bool take(rp_string_scan *s, const rp_automaton *a, int32_t code) {
    *s = (rp_string_scan){.state = rp_automaton_move(a, s->state, code),
                          .length = s->length + 1,
                          .quoting = s->quoting};
    if (a->most == INT32_MAX) s->length = rp_smaller(s->length, a->least);
    return rp_automaton_viable(a, s->state, s->length);
}

static bool go_on_in_utf8(rp_string_scan *s, const rp_automaton *a) {
    static const int32_t lowest[] = {[UTF8_2] = 0x80, [UTF8_3] = 0x800, [UTF8_4] = 0x10000};
    if (s->n_left == 0) return take(s, a, (int32_t)s->bits);
    const int32_t low = (int32_t)s->bits << 6 * s->n_left, high = low + (1 << 6 * s->n_left) - 1;
    return takes_any(s, a, rp_larger(low, lowest[s->phase]), rp_smaller(high, RP_LAST_CODE));
}

static int32_t join(int32_t first, int32_t second) {
    return 0x10000 + (first - RP_FIRST_SURROGATE) * 0x400 + second - FIRST_LOW_SURROGATE;
}

/* The low half of `bits` has the digits so far, and the high half the first of a pair. */
static bool go_on_in_hex(rp_string_scan *s, const rp_automaton *a) {
    int32_t low = (int32_t)(s->bits & 0xFFFF) << 4 * s->n_left;
    int32_t high = low + (1 << 4 * s->n_left) - 1;
    if (s->phase == PAIR_HEX) {
        const int32_t first = (int32_t)(s->bits >> 16);
        low = join(first, rp_larger(low, FIRST_LOW_SURROGATE));
        high = join(first, rp_smaller(high, RP_LAST_SURROGATE));
        return takes_any(s, a, low, high) && (s->n_left > 0 || take(s, a, low));
    }
    if (takes_any_hex(s, a, low, high)) return s->n_left > 0 || take(s, a, low);
    if (s->n_left == 0) {
        s->phase = PAIR_SLASH;
        s->bits <<= 16;
    }
    return takes_any(s, a, join(rp_larger(low, RP_FIRST_SURROGATE), FIRST_LOW_SURROGATE),
                     join(rp_smaller(high, FIRST_LOW_SURROGATE - 1), RP_LAST_SURROGATE));
}

static bool begin_character(rp_string_scan *s, const rp_automaton *a, uint8_t byte) {
    const bool has_escapes = s->quoting < RP_QUOTING_NONE;
    if (byte == '\\' && has_escapes) {
        s->phase = ESCAPE;
        return needs_escape(s, a);
    }
    const bool is_layout = s->quoting == RP_QUOTING_SINGLE && (byte == '\n' || byte == '\t');
    if (byte < 0x80) return (byte >= ' ' || is_layout || !has_escapes) && take(s, a, byte);
    if (byte < 0xC0 || byte > 0xF4) return false;
    s->phase = byte < 0xE0 ? UTF8_2 : byte < 0xF0 ? UTF8_3 : UTF8_4;
    s->n_left = s->phase - 1;
    s->bits = byte & 0x7F >> s->phase;
    return go_on_in_utf8(s, a);
}

static bool scan_inside(rp_string_scan *s, const rp_automaton *a, uint8_t byte) {
    static const char letters[] = "\"\\/bfnrt", codes[] = "\"\\/\b\f\n\r\t";
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    const char *found;
    switch (s->phase) {
    case BETWEEN: return begin_character(s, a, byte);
    case PAIR_SLASH: s->phase = PAIR_U; return byte == '\\';
    case ESCAPE:
    case PAIR_U:
        found = s->phase == ESCAPE ? memchr(letters, byte, sizeof letters - 1) : NULL;
        if (found) return take(s, a, codes[found - letters]);
        if (s->phase == ESCAPE && s->quoting == RP_QUOTING_SINGLE && byte != 'u') {
            if (byte == '\'') return take(s, a, byte);
            return take(s, a, '\\') && begin_character(s, a, byte);
        }
        s->phase = s->phase == ESCAPE ? HEX : PAIR_HEX;
        s->n_left = 4;
        return byte == 'u' && needs_hex(s, a);
    case HEX:
    case PAIR_HEX:
        found = memchr(digits, byte, sizeof digits - 1);
        if (!found) return false;
        s->bits = (s->bits & 0xFFFF0000) | (s->bits & 0xFFF) << 4 | (uint32_t)(found - digits) % 16;
        s->n_left--;
        return go_on_in_hex(s, a);
    default:
        s->bits = s->bits << 6 | (byte & 0x3F);
        s->n_left--;
        return (byte & 0xC0) == 0x80 && go_on_in_utf8(s, a);
    }
}

rp_scan_result rp_string_scan_byte(rp_string_scan *scan, const rp_automaton *automaton,
                                   uint8_t byte) {
    if (scan->quoting == RP_QUOTING_TOKEN) {
        if (!scan_inside(scan, automaton, byte)) return RP_SCAN_REFUSED;
        const bool may_end =
            scan->phase == BETWEEN && rp_automaton_may_end(automaton, scan->state, scan->length);
        return may_end ? RP_SCAN_EITHER : RP_SCAN_INSIDE;
    }
    if (scan->phase != BETWEEN || byte != (uint8_t)rp_quoting_closer(scan->quoting)) {
        return scan_inside(scan, automaton, byte) ? RP_SCAN_INSIDE : RP_SCAN_REFUSED;
    }
    const bool may_end = rp_automaton_may_end(automaton, scan->state, scan->length);
    if (scan->quoting == RP_QUOTING_NONE && take(scan, automaton, byte)) {
        return may_end ? RP_SCAN_EITHER : RP_SCAN_INSIDE;
    }
    return may_end ? RP_SCAN_CLOSED : RP_SCAN_REFUSED;
}
