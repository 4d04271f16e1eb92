/* JSON text into a tree. A pass of our own comes first, because json-c lets bad UTF-8 through,
 * misreads some escaped surrogate pairs, cuts keys at a NUL, takes NaN and numbers such as -01
 * even in strict mode, clamps large integers, and spends hundreds of bytes on each small object. */
#include <json.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_memory.h"
#include "base/utf8.h"

enum { MAX_CONTAINERS = 500000, MAX_VALUES = 8000000 };

typedef struct {
    const char *text;
    size_t size, at;
    size_t copied;   /* text[0, copied) is in `clean` */
    rp_buffer clean; /* stays empty if nothing needs to be rewritten */
    size_t tree_bytes, longest_string;
    size_t control; /* where a string first holds an unescaped control character, or 0 */
} scan;

/* The code unit of a \uXXXX escape at the text's start, or -1. */
static int32_t escaped_unit(const char *text, size_t size) {
    if (size < 6 || text[0] != '\\' || text[1] != 'u') return -1;
    int32_t unit = 0;
    for (size_t i = 2; i < 6; i++) {
        const int c = (unsigned char)text[i], letter = c | 0x20;
        const bool is_digit = c >= '0' && c <= '9';
        if (!is_digit && (letter < 'a' || letter > 'f')) return -1;
        unit = unit * 16 + (is_digit ? c - '0' : letter - 'a' + 10);
    }
    return unit;
}

static bool is_surrogate(int32_t unit) {
    return unit >= 0xD800 && unit <= 0xDFFF;
}

size_t rp_json_unicode_escape(const char *text, size_t size, int32_t *code) {
    const int32_t unit = *code = escaped_unit(text, size);
    if (!is_surrogate(unit)) return unit < 0 ? 0 : 6;
    const int32_t low = escaped_unit(text + 6, size - 6);
    const bool is_pair = unit < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF;
    *code = is_pair ? 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00) : RP_REPLACEMENT_CHARACTER;
    return is_pair ? 12 : 6;
}

static void rewrite_surrogate(scan *s) {
    int32_t code;
    char bytes[4];
    rp_buffer_append(&s->clean, s->text + s->copied, s->at - s->copied);
    s->copied = s->at += rp_json_unicode_escape(s->text + s->at, s->size - s->at, &code);
    rp_buffer_append(&s->clean, bytes, rp_utf8_encode(code, bytes));
}

/* Moves past the string that opens at s->at, and returns whether it holds an escaped NUL. */
static bool scan_string(scan *s) {
    bool has_nul = false;
    s->at++;
    while (s->at < s->size && s->text[s->at] != '"') {
        if (s->text[s->at] != '\\') {
            if ((unsigned char)s->text[s->at] < ' ' && !s->control) s->control = s->at;
            s->at++;
            continue;
        }
        const int32_t unit = escaped_unit(s->text + s->at, s->size - s->at);
        has_nul |= unit == 0;
        if (is_surrogate(unit)) {
            rewrite_surrogate(s);
        } else {
            s->at += 2;
        }
    }
    s->at++;
    return has_nul;
}

static bool skip_byte(scan *s, char either, char other) {
    const bool found = s->at < s->size && (s->text[s->at] == either || s->text[s->at] == other);
    s->at += found;
    return found;
}

static size_t skip_digits(scan *s) {
    const size_t begin = s->at;
    while (s->at < s->size && s->text[s->at] >= '0' && s->text[s->at] <= '9') s->at++;
    return s->at - begin;
}

/* Moves past the number at s->at, and returns whether it follows the grammar. An integer that
 * 64 bits cannot hold becomes a float. */
static bool scan_number(scan *s) {
    const bool negative = skip_byte(s, '-', '-');
    const char *digits = s->text + s->at;
    const size_t count = skip_digits(s), whole_end = s->at;
    if (count == 0) return s->at < s->size && *digits == 'I'; /* -Infinity is judged later */
    if (count > 1 && *digits == '0') return false;
    if (skip_byte(s, '.', '.') && skip_digits(s) == 0) return false;
    if (skip_byte(s, 'e', 'E')) {
        skip_byte(s, '+', '-');
        if (skip_digits(s) == 0) return false;
    }
    if (s->at > whole_end) s->tree_bytes += RP_JSON_TEXT_BYTES + (size_t)(s->text + s->at - digits);
    const char *most = negative ? "9223372036854775808" : "18446744073709551615";
    const size_t most_count = negative ? 19 : 20;
    if (s->at == whole_end &&
        (count > most_count || (count == most_count && memcmp(digits, most, count) > 0))) {
        rp_buffer_append(&s->clean, s->text + s->copied, s->at - s->copied);
        rp_buffer_text(&s->clean, ".0");
        s->copied = s->at;
    }
    return true;
}

/* A file that a person wrote has lines, and its bytes may have moved when it was decoded. */
static rp_status invalid(const char *text, size_t at, const char *reason, rp_error *err) {
    const size_t line = rp_line_number(text, at);
    if (line == 1) return rp_fail(err, RP_INVALID, "invalid JSON at byte %zu: %s", at, reason);
    return rp_fail(err, RP_INVALID, "invalid JSON at byte %zu, in line %zu: %s", at, line, reason);
}

/* Why this character cannot stand outside a string, or NULL if json-c is to judge it. */
static const char *stray_character(char c) {
    switch (c) {
    case '\'': return "a string needs double quotes";
    case '/':
    case '#': return "JSON has no comments";
    case '`': return "a Markdown fence is no part of JSON";
    case '\0': return "unexpected character";
    default: return NULL;
    }
}

static bool is_after_last_comma(const char *text, size_t at) {
    if (text[at] != '}' && text[at] != ']') return false;
    while (at > 0 && strchr(" \t\r\n", text[at - 1])) at--;
    return at > 0 && text[at - 1] == ',';
}

/* The key whose value starts at `at`, for messages. */
typedef struct {
    size_t begin, end;
} span;

static rp_status not_finite(const scan *s, span key, rp_error *err) {
    const size_t size = key.end - key.begin;
    return rp_fail(err, RP_INVALID, "invalid JSON at byte %zu: '%.*s' must not be NaN or Infinity",
                   s->at, (int)(size < 80 ? size : 80), s->text + key.begin);
}

static size_t bytes_for_punctuation(char c) {
    switch (c) {
    case ',': return RP_JSON_VALUE_BYTES;
    case ':': return RP_JSON_MEMBER_BYTES;
    case '[': return RP_JSON_VALUE_BYTES + RP_JSON_ARRAY_BYTES;
    case '{': return RP_JSON_VALUE_BYTES + RP_JSON_OBJECT_BYTES;
    default: return 0;
    }
}

static rp_status clean_text(scan *s, rp_json_mode mode, rp_error *err) {
    size_t containers = 0, values = 0, depth = 0;
    span string = {0, 0}, key = {0, 0};
    bool has_nul = false;
    while (s->at < s->size) {
        const char c = s->text[s->at];
        if (c == '"') {
            string.begin = s->at + 1;
            has_nul = scan_string(s);
            string.end = s->at - 1;
            const size_t length = string.end - string.begin;
            s->tree_bytes += RP_JSON_TEXT_BYTES + length;
            if (length > s->longest_string) s->longest_string = length;
            continue;
        }
        if (c == '-' || (c >= '0' && c <= '9')) {
            if (scan_number(s)) continue;
            return invalid(s->text, s->at,
                           s->at < s->size ? "malformed number" : "it ends too early", err);
        }
        if (c == ':' && has_nul) return rp_fail(err, RP_INVALID, "a JSON key holds a NUL");
        if (c == ':') key = string;
        if (stray_character(c)) return invalid(s->text, s->at, stray_character(c), err);
        if (mode == RP_JSON_REQUEST && (c == 'N' || c == 'I')) {
            const size_t left = s->size - s->at;
            const char *word = c == 'N' ? "NaN" : "Inf";
            if (left >= 3 && memcmp(s->text + s->at, word, 3) == 0) return not_finite(s, key, err);
        }
        if (c == '{' || c == '[') containers++, depth++;
        if ((c == '}' || c == ']') && depth > 0) depth--;
        if (depth > RP_JSON_MAX_DEPTH) {
            return rp_fail(err, RP_INVALID, "the JSON is nested more than %d deep",
                           RP_JSON_MAX_DEPTH);
        }
        values += c == ',';
        s->tree_bytes += bytes_for_punctuation(c);
        s->at++;
    }
    if (mode == RP_JSON_REQUEST && s->control) {
        return invalid(s->text, s->control, "a control character in a string must be escaped", err);
    }
    if (mode == RP_JSON_REQUEST && (containers > MAX_CONTAINERS || values > MAX_VALUES)) {
        return rp_fail(err, RP_INVALID, "the JSON has more than %d values or %d arrays and objects",
                       MAX_VALUES, MAX_CONTAINERS);
    }
    if (s->clean.size > 0) rp_buffer_append(&s->clean, s->text + s->copied, s->size - s->copied);
    return s->clean.failed ? rp_no_memory(err) : RP_OK;
}

static rp_status build_tree(const char *text, size_t size, rp_json_mode mode, rp_json **out,
                            rp_error *err) {
    json_tokener *tokener = json_tokener_new_ex(RP_JSON_MAX_DEPTH + 1);
    if (!tokener) return rp_no_memory(err);
    if (mode == RP_JSON_REQUEST) json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    *out = json_tokener_parse_ex(tokener, text, (int)size);
    const size_t end = json_tokener_get_parse_end(tokener);
    /* A final NUL tells json-c that a bare number has ended. */
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        *out = json_tokener_parse_ex(tokener, "", 1);
    }
    const enum json_tokener_error code = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (code == json_tokener_success && end >= size) return RP_OK;

    rp_json_free(out);
    const char *reason = code == json_tokener_success     ? "more text follows the value"
                         : end >= size                    ? "it ends too early"
                         : is_after_last_comma(text, end) ? "no comma may follow the last item"
                                                          : json_tokener_error_desc(code);
    return invalid(text, end < size ? end : size, reason, err);
}

/* While it parses, json-c holds a second copy of one string at a time. */
static rp_status build_metered_tree(const scan *s, rp_json_mode mode, rp_json **out,
                                    rp_error *err) {
    const bool is_rewritten = s->clean.size > 0;
    const char *text = is_rewritten ? s->clean.data : s->text + s->copied;
    const size_t size = is_rewritten ? s->clean.size : s->size - s->copied;
    if (!rp_meter_add(s->tree_bytes + s->longest_string)) return rp_no_memory(err);
    const rp_status status = build_tree(text, size, mode, out, err);
    rp_meter_remove(s->tree_bytes + s->longest_string);
    const rp_json_type type = rp_json_type_of(*out);
    if ((type != RP_JSON_OBJECT && type != RP_JSON_ARRAY) || rp_json_meter(*out, s->tree_bytes)) {
        return status;
    }
    rp_json_free(out);
    return rp_no_memory(err);
}

rp_status rp_json_parse(const char *text, size_t size, rp_json_mode mode, rp_json **out,
                        rp_error *err) {
    *out = NULL;
    /* json-c counts in ints, and our pass may add a little. */
    if (size > INT_MAX / 2) return rp_fail(err, RP_INVALID, "the JSON is larger than 1 GiB");
    const size_t valid = rp_utf8_valid_prefix(text, size);
    if (valid < size) return rp_fail(err, RP_INVALID, "invalid UTF-8 at byte %zu", valid);

    const size_t start = rp_utf8_bom_size(text, size);
    scan s = {.text = size ? text : "", .size = size, .at = start, .copied = start};
    rp_status status = clean_text(&s, mode, err);
    if (status == RP_OK) status = build_metered_tree(&s, mode, out, err);
    rp_buffer_free(&s.clean);
    return status;
}

rp_status rp_json_load(const char *folder, const char *name, rp_json **out, rp_error *err) {
    *out = NULL;
    rp_path path;
    rp_buffer text = {0};
    RP_TRY(rp_path_join(&path, folder, name, err));
    rp_status status = rp_text_load(path.text, &text, err);
    const bool is_read = status == RP_OK;
    if (is_read) status = rp_json_parse(text.data, text.size, RP_JSON_FILE, out, err);
    rp_buffer_free(&text);
    if (!is_read) return status;
    if (status == RP_OK && rp_json_type_of(*out) != RP_JSON_OBJECT) {
        rp_json_free(out);
        status = rp_fail(err, RP_INVALID, "it must hold a JSON object");
    }
    return rp_error_context(err, status, "%s", path.text);
}
