/* Compiling a template: the parser's cursor, and the tree's memory. */
#include "jinja/parser.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum { MAX_SOURCE_SIZE = 4 << 20 };

void rp_parser_fail(rp_parser *p, rp_status status, const char *format, ...) {
    static const rp_lexeme end = {.kind = RP_LEXEME_END};
    if (p->status != RP_OK) return;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    p->status = rp_fail(p->err, status, "line %d: %s", p->at->line, reason);
    p->at = &end;
}

void rp_parser_unexpected(rp_parser *p, const char *wanted) {
    const rp_lexeme_kind kind = p->at->kind;
    if (kind == RP_LEXEME_END || kind == RP_LEXEME_NUMBER) {
        rp_parser_fail(p, RP_INVALID, "expected %s, found %s", wanted,
                       kind == RP_LEXEME_END ? "the end of the template" : "a number");
    } else {
        rp_parser_fail(p, RP_INVALID, "expected %s, found '%.*s'", wanted, RP_SHOW(p->at->value));
    }
}

rp_syntax *rp_parser_node(rp_parser *p, rp_syntax_kind kind, rp_syntax *subject) {
    rp_syntax *node = p->status == RP_OK ? rp_alloc(1, sizeof *node) : NULL;
    if (!node) {
        rp_parser_fail(p, RP_NO_MEMORY, "out of memory");
        return &p->spare;
    }
    *node = (rp_syntax){
        .kind = kind, .line = p->at->line, .subject = subject, .made_before = p->jinja->last_made};
    p->jinja->last_made = node;
    return node;
}

void rp_parser_append(rp_syntax ***tail, rp_syntax *node) {
    **tail = node;
    *tail = &node->next;
}

bool rp_lexeme_is(const rp_lexeme *lexeme, const char *text) {
    return (lexeme->kind == RP_LEXEME_WORD || lexeme->kind == RP_LEXEME_SYMBOL) &&
           lexeme->value.data[0] == text[0] && rp_string_is(lexeme->value, text);
}

bool rp_parser_accept(rp_parser *p, const char *text) {
    if (!rp_lexeme_is(p->at, text)) return false;
    p->at++;
    return true;
}

void rp_parser_expect(rp_parser *p, const char *text) {
    if (rp_parser_accept(p, text)) return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    rp_parser_unexpected(p, quoted);
}

rp_value rp_parser_take(rp_parser *p, rp_lexeme_kind kind, const char *wanted) {
    if (p->at->kind == kind) return p->at++->value;
    rp_parser_unexpected(p, wanted);
    return rp_value_text("");
}

void rp_parser_descend(rp_parser *p) {
    if (++p->depth > RP_PARSER_MAX_DEPTH) rp_parser_fail(p, RP_INVALID, "nested too deeply");
}

rp_status rp_jinja_compile(const char *source, size_t size, rp_jinja **out, rp_error *err) {
    *out = NULL;
    if (size > MAX_SOURCE_SIZE) return rp_fail(err, RP_INVALID, "it is larger than 4 MiB");
    const size_t valid = rp_utf8_valid_prefix(source, size);
    if (valid < size) return rp_fail(err, RP_INVALID, "invalid UTF-8 at byte %zu", valid);
    const size_t skipped = rp_utf8_bom_size(source, size);

    rp_jinja *jinja = rp_alloc(1, sizeof *jinja);
    if (!jinja) return rp_no_memory(err);
    jinja->source = rp_copy_text(source + skipped, size - skipped);
    rp_lexeme *lexemes = NULL;
    rp_status status = jinja->source ? rp_jinja_lex(jinja->source, size - skipped, &lexemes, err)
                                     : rp_no_memory(err);
    if (status == RP_OK) {
        rp_parser parser = {.jinja = jinja, .at = lexemes, .err = err};
        jinja->body = rp_parse_template(&parser);
        status = parser.status;
    }
    rp_free(lexemes);
    if (status != RP_OK) rp_jinja_free(&jinja);
    *out = jinja;
    return status;
}

void rp_jinja_free(rp_jinja **jinja) {
    if (!*jinja) return;
    for (rp_syntax *node = (*jinja)->last_made, *before; node; node = before) {
        before = node->made_before;
        rp_free(node);
    }
    rp_free((*jinja)->source);
    rp_free(*jinja);
    *jinja = NULL;
}
