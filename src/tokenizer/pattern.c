#include "tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/alloc.h"

struct rp_pattern {
    pcre2_code *code;
    bool has_jit;
};

struct rp_searcher {
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

static void *allocate(size_t size, void *unused) {
    (void)unused;
    return rp_realloc(NULL, size, 1);
}

static void release(void *memory, void *unused) {
    (void)unused;
    rp_free(memory);
}

static bool is_one_of(char c, const char *set) {
    return c != '\0' && strchr(set, c) != NULL;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The size of the escape that `text` starts with, or 0 if the two engines disagree on it: on \w,
 * \b, \h and \v, and on every property but the general categories, among others. */
static size_t escape_size(const char *text) {
    const char c = text[1];
    if (c == 'p' || c == 'P') {
        if (text[2] != '{' || !is_one_of(text[3], "CLMNPSZ")) return 0;
        const size_t end = text[4] >= 'a' && text[4] <= 'z' ? 5 : 4;
        return text[end] == '}' ? end + 1 : 0;
    }
    if (starts_with(text, "\\x{")) {
        const size_t end = 3 + strspn(text + 3, "0123456789abcdefABCDEF");
        return text[end] == '}' ? end + 1 : 0;
    }
    const bool is_name = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= '9');
    return c != '\0' && (!is_name || is_one_of(c, "sSdDrntfAz")) ? 2 : 0;
}

static bool is_common_group(const char *text) {
    static const char *const openings[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    for (size_t i = 0; i < RP_COUNT(openings); i++) {
        if (starts_with(text, openings[i])) return true;
    }
    return text[1] != '?' && text[1] != '*';
}

/* Returns the first syntax that PCRE2 would read otherwise than Oniguruma, or NULL. */
static const char *find_foreign_syntax(const char *source) {
    bool in_class = false;
    for (const char *at = source; *at;) {
        size_t size = 1;
        if (*at == '\\') {
            size = escape_size(at);
            if (size == 0) return at;
        } else if (in_class) {
            if (*at == '[' || starts_with(at, "&&")) return at; /* operations on sets */
            in_class = *at != ']';
        } else if (*at == '[') {
            in_class = true;
            size += at[size] == '^';
            size += at[size] == ']';
        } else if (*at == '(') {
            if (!is_common_group(at)) return at;
        } else if (*at ==
                   '{') { /* {,n}; {n,m}+, which is not possessive; {n}?, which is not lazy */
            const size_t digits = strspn(at + 1, "0123456789");
            const char *end = at + 1 + strspn(at + 1, "0123456789,");
            if (at[1] == ',' || starts_with(end, "}+") || starts_with(at + 1 + digits, "}?")) {
                return at;
            }
        }
        at += size;
    }
    return NULL;
}

static rp_status compile(const char *source, size_t size, bool literal, pcre2_code **out,
                         rp_error *err) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int code = PCRE2_ERROR_HEAP_FAILED;
    size_t offset = 0;
    if (context) {
        pcre2_set_newline(context, PCRE2_NEWLINE_LF);
        const uint32_t options =
            PCRE2_UTF | (literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
        *out = pcre2_compile((PCRE2_SPTR)source, size, options, &code, &offset, context);
    }
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (*out) return RP_OK;
    if (code == PCRE2_ERROR_HEAP_FAILED) return rp_no_memory(err);
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(code, reason, sizeof reason);
    return rp_fail(err, RP_INVALID, "the pattern is wrong at byte %zu: %s", offset, reason);
}

rp_status rp_pattern_create(const char *source, size_t size, bool literal, rp_pattern **out,
                            rp_error *err) {
    *out = NULL;
    if (!literal) {
        if (strlen(source) < size) return rp_fail(err, RP_UNSUPPORTED, "the pattern holds a NUL");
        const char *foreign = find_foreign_syntax(source);
        if (foreign) {
            return rp_fail(err, RP_UNSUPPORTED, "the pattern's syntax at '%.16s' is not supported",
                           foreign);
        }
    }
    rp_pattern *pattern = rp_alloc(1, sizeof *pattern);
    if (!pattern) return rp_no_memory(err);
    const rp_status status = compile(source, size, literal, &pattern->code, err);
    if (status != RP_OK) {
        rp_pattern_free(&pattern);
        return status;
    }
    /* Where executable memory is forbidden, the interpreter gives the same matches. */
    pattern->has_jit = pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE) == 0;
    *out = pattern;
    return RP_OK;
}

void rp_pattern_free(rp_pattern **pattern) {
    if (*pattern) pcre2_code_free((*pattern)->code);
    rp_free(*pattern);
    *pattern = NULL;
}

rp_status rp_searcher_create(size_t text_size, rp_searcher **out, rp_error *err) {
    *out = NULL;
    rp_searcher *searcher = rp_alloc(1, sizeof *searcher);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    if (searcher && memory) {
        searcher->match = pcre2_match_data_create(1, memory);
        searcher->limits = pcre2_match_context_create(memory);
    }
    pcre2_general_context_free(memory);
    if (!searcher || !searcher->match || !searcher->limits) {
        rp_searcher_free(&searcher);
        return rp_no_memory(err);
    }
    /* A run of spaces is walked back once for each alternative that fails on it. */
    const uint64_t steps = 1000000 + 32 * (uint64_t)text_size;
    pcre2_set_match_limit(searcher->limits, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    *out = searcher;
    return RP_OK;
}

void rp_searcher_free(rp_searcher **searcher) {
    if (!*searcher) return;
    pcre2_match_data_free((*searcher)->match);
    pcre2_match_context_free((*searcher)->limits);
    rp_free(*searcher);
    *searcher = NULL;
}

rp_status rp_pattern_find(const rp_pattern *pattern, rp_searcher *searcher, const char *text,
                          size_t size, size_t from, size_t *begin, size_t *end, rp_error *err) {
    const int result = (pattern->has_jit ? pcre2_jit_match : pcre2_match)(
        pattern->code, (PCRE2_SPTR)text, size, from, PCRE2_NO_UTF_CHECK, searcher->match,
        searcher->limits);
    if (result >= 0) {
        const size_t *offsets = pcre2_get_ovector_pointer(searcher->match);
        *begin = offsets[0];
        *end = offsets[1];
        return RP_OK;
    }
    *begin = *end = size;
    if (result == PCRE2_ERROR_NOMATCH) return RP_OK;
    if (result == PCRE2_ERROR_NOMEMORY) return rp_no_memory(err);
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(result, reason, sizeof reason);
    return rp_fail(err, RP_INVALID, "the tokenizer's pattern cannot split this text: %s", reason);
}
