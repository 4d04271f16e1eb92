#include "jinja/lexer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "jinja/text.h"

typedef struct {
    char *start, *at, *end;
    int line;
    rp_lexeme *lexemes;
    size_t count, capacity;
    rp_error *err;
} lexer;

static rp_status fail(const lexer *l, const char *reason) {
    return rp_fail(l->err, RP_INVALID, "line %d: %s", l->line, reason);
}

static rp_value between(const char *begin, const char *end) {
    return rp_value_string(begin, (size_t)(end - begin), 0);
}

static rp_status add(lexer *l, rp_lexeme_kind kind, rp_value value) {
    if (!rp_grow(&l->lexemes, &l->capacity, l->count + 1, sizeof *l->lexemes)) {
        return rp_no_memory(l->err);
    }
    l->lexemes[l->count++] = (rp_lexeme){kind, l->line, value};
    return RP_OK;
}

static void advance(lexer *l, const char *to) {
    for (; l->at < to; l->at++) l->line += *l->at == '\n';
}

static rp_status take(lexer *l, rp_lexeme_kind kind, size_t size) {
    l->at += size;
    return add(l, kind, between(l->at - size, l->at));
}

static const char *after_space(const lexer *l, const char *at) {
    return rp_string_strip(NULL, between(at, l->end), RP_NONE, RP_SIDE_LEFT).data;
}

static bool starts_with(const char *at, const char *text) {
    return strncmp(at, text, strlen(text)) == 0;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* Reads at most `most` digits, and returns how many there were. */
static int read_digits(lexer *l, int base, int most, uint32_t *out) {
    int count = 0;
    for (*out = 0; count < most; count++, l->at++) {
        const int small = *l->at | 0x20;
        const int digit = is_digit(*l->at) ? *l->at - '0' : small >= 'a' ? small - 'a' + 10 : base;
        if (digit >= base) break;
        *out = *out * (uint32_t)base + (uint32_t)digit;
    }
    return count;
}

/* Decodes what follows a backslash. No escape is shorter than its UTF-8. */
static rp_status lex_escape(lexer *l, char **out) {
    static const char letters[] = "abfnrtv\\'\"", codes[] = "\a\b\f\n\r\t\v\\'\"";
    const char c = *l->at, *simple = memchr(letters, c, sizeof letters - 1);
    const int n_hex = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    uint32_t code;
    if (c == '\n') {
        advance(l, l->at + 1);
        return RP_OK;
    }
    if (simple) {
        code = (uint32_t)codes[simple - letters];
        l->at++;
    } else if (n_hex) {
        l->at++;
        if (read_digits(l, 16, n_hex, &code) < n_hex || code > 0x10FFFF) {
            return fail(l, "a string has a bad escape");
        }
        if (code >= 0xD800 && code < 0xE000) code = RP_REPLACEMENT_CHARACTER;
    } else if (read_digits(l, 8, 3, &code) == 0) {
        code = '\\';
    }
    *out += rp_utf8_encode((int32_t)code, *out);
    return RP_OK;
}

static rp_status lex_string(lexer *l) {
    const char quote = *l->at++;
    const int line = l->line;
    char *begin = l->at, *out = begin;
    while (l->at < l->end && *l->at != quote) {
        const char c = *l->at;
        advance(l, l->at + 1);
        if (c == '\\') {
            RP_TRY(lex_escape(l, &out));
        } else {
            *out++ = c;
        }
    }
    if (l->at == l->end) {
        l->line = line;
        return fail(l, "a string is not closed");
    }
    l->at++;
    return add(l, RP_LEXEME_STRING, between(begin, out));
}

static char *after_digits(char *at) {
    while (is_digit(*at) || (*at == '_' && is_digit(at[1]))) at++;
    return at;
}

static rp_status lex_number(lexer *l) {
    char *const whole_end = after_digits(l->at), *end = whole_end;
    if (l->at[-1] != '.') { /* in `x.0.1` the numbers are indices */
        if (*end == '.' && is_digit(end[1])) end = after_digits(end + 1);
        if (*end == 'e' || *end == 'E') {
            char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
            if (is_digit(*exponent)) end = after_digits(exponent);
        }
    }
    char digits[64];
    size_t size = 0;
    for (; l->at < end; l->at++) {
        if (size + 1 == sizeof digits) return fail(l, "a number is too long");
        if (*l->at != '_') digits[size++] = *l->at;
    }
    digits[size] = '\0';
    if (end != whole_end) return add(l, RP_LEXEME_NUMBER, rp_value_float(strtod(digits, NULL)));
    errno = 0;
    const int64_t integer = strtoll(digits, NULL, 10);
    if (errno) return fail(l, "an integer exceeds 64 bits");
    return add(l, RP_LEXEME_NUMBER, rp_value_int(integer));
}

static rp_status lex_symbol(lexer *l, int *open_braces) {
    static const char *const pairs[] = {"==", "!=", "<=", ">=", "//", "**"};
    static const char singles[] = "+-*/%~<>=.,:|()[]{}";
    for (size_t i = 0; i < RP_COUNT(pairs); i++) {
        if (starts_with(l->at, pairs[i])) return take(l, RP_LEXEME_SYMBOL, 2);
    }
    if (!memchr(singles, *l->at, sizeof singles - 1)) return fail(l, "unexpected character");
    *open_braces += (*l->at == '{') - (*l->at == '}' && *open_braces > 0);
    return take(l, RP_LEXEME_SYMBOL, 1);
}

/* If `closer` stands at `at`, with or without a sign, gives where the next text starts. */
static const char *after_closer(const lexer *l, const char *at, const char *closer) {
    const bool is_block = closer[0] != '}';
    if (*at == '-' && starts_with(at + 1, closer)) return after_space(l, at + 3);
    if (*at == '+' && is_block && starts_with(at + 1, closer)) return at + 3;
    return starts_with(at, closer) ? at + 2 + (is_block && at[2] == '\n') : NULL;
}

static rp_status lex_tag(lexer *l, const char *closer) {
    const int line = l->line;
    for (int open_braces = 0;;) {
        advance(l, after_space(l, l->at));
        if (l->at == l->end) {
            l->line = line;
            return fail(l, "a tag is not closed");
        }
        const char *next = open_braces ? NULL : after_closer(l, l->at, closer);
        if (next) {
            RP_TRY(add(l, RP_LEXEME_CLOSE, rp_value_text(closer)));
            advance(l, next);
            return RP_OK;
        }
        size_t size = 0;
        while (is_letter(l->at[size]) || (size > 0 && is_digit(l->at[size]))) size++;
        RP_TRY(size > 0                          ? take(l, RP_LEXEME_WORD, size)
               : is_digit(*l->at)                ? lex_number(l)
               : *l->at == '"' || *l->at == '\'' ? lex_string(l)
                                                 : lex_symbol(l, &open_braces));
    }
}

/* Takes the text up to `tag`, less the white space that the tag removes. */
static rp_status lex_text(lexer *l, const char *tag) {
    rp_value text = between(l->at, tag);
    if (tag < l->end && tag[2] == '-') {
        text = rp_string_strip(NULL, text, RP_NONE, RP_SIDE_RIGHT);
    } else if (tag < l->end && tag[1] != '{' && tag[2] != '+') {
        const char *line = tag;
        while (line > l->at && line[-1] != '\n') line--;
        const bool starts_line = line == l->start || line[-1] == '\n';
        if (starts_line && after_space(l, line) == tag) text = between(l->at, line);
    }
    if (text.size > 0) RP_TRY(add(l, RP_LEXEME_TEXT, text));
    advance(l, tag);
    return RP_OK;
}

static const char *find_tag(const lexer *l, const char *at) {
    for (; at < l->end; at++) {
        if (*at == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#')) break;
    }
    return at;
}

static size_t opener_size(const char *tag) {
    return 2 + (tag[2] == '-' || tag[2] == '+');
}

/* If the tag is {% word %}, gives where its closer stands. */
static const char *bare_statement(const lexer *l, const char *tag, const char *word) {
    const char *at = after_space(l, tag + opener_size(tag));
    if (tag[1] != '%' || !starts_with(at, word)) return NULL;
    at = after_space(l, at + strlen(word));
    return after_closer(l, at, "%}") ? at : NULL;
}

static rp_status lex_raw(lexer *l, const char *closer) {
    advance(l, *closer == '%' ? closer + 2 : after_closer(l, closer, "%}"));
    for (const char *tag = find_tag(l, l->at); tag < l->end; tag = find_tag(l, tag + 1)) {
        closer = bare_statement(l, tag, "endraw");
        if (!closer) continue;
        RP_TRY(lex_text(l, tag));
        advance(l, after_closer(l, closer, "%}"));
        return RP_OK;
    }
    return fail(l, "'raw' is not closed");
}

static rp_status lex_comment(lexer *l) {
    for (const char *at = l->at + opener_size(l->at); at < l->end; at++) {
        const char *next = after_closer(l, at, "#}");
        if (!next) continue;
        advance(l, next);
        return RP_OK;
    }
    return fail(l, "a comment is not closed");
}

static rp_status lex_all(lexer *l) {
    for (;;) {
        RP_TRY(lex_text(l, find_tag(l, l->at)));
        if (l->at == l->end) return add(l, RP_LEXEME_END, rp_value_text(""));
        const char type = l->at[1], *raw = bare_statement(l, l->at, "raw");
        if (raw || type == '#') {
            RP_TRY(raw ? lex_raw(l, raw) : lex_comment(l));
            continue;
        }
        RP_TRY(take(l, type == '{' ? RP_LEXEME_OUTPUT : RP_LEXEME_STATEMENT, opener_size(l->at)));
        RP_TRY(lex_tag(l, type == '{' ? "}}" : "%}"));
    }
}

/* Turns CRLF and CR into LF, and drops one final newline. */
static size_t unify_line_ends(char *source, size_t size) {
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (source[i] == '\r' && source[i + 1] == '\n') continue;
        source[kept++] = source[i] == '\r' ? '\n' : source[i];
    }
    if (kept > 0 && source[kept - 1] == '\n') kept--;
    source[kept] = '\0';
    return kept;
}

rp_status rp_jinja_lex(char *source, size_t size, rp_lexeme **out, rp_error *err) {
    lexer l = {.start = source, .at = source, .line = 1, .err = err};
    l.end = source + unify_line_ends(source, size);
    const rp_status status = lex_all(&l);
    *out = l.lexemes;
    return status;
}
