/* jinja/parser.h: what the two halves of the recursive-descent parser share.
 *
 * Errors stick: after the first, the parser sees only the end of the template and hands out one
 * spare node. So no function returns NULL for a failure, and every loop ends by itself. */
#ifndef RP_JINJA_PARSER_H
#define RP_JINJA_PARSER_H

#include "jinja/jinja.h"
#include "jinja/lexer.h"
#include "jinja/syntax.h"

enum { RP_PARSER_MAX_DEPTH = 100 };

typedef struct {
    rp_jinja *jinja;
    const rp_lexeme *at;
    int depth;
    bool in_loop;
    rp_status status;
    rp_error *err;
    rp_syntax spare;
} rp_parser;

/* parser.c */

void rp_parser_fail(rp_parser *p, rp_status status, const char *format, ...) RP_PRINTF(3, 4);

/* Fails with "expected <wanted>, found <the current lexeme>". */
void rp_parser_unexpected(rp_parser *p, const char *wanted);

rp_syntax *rp_parser_node(rp_parser *p, rp_syntax_kind kind, rp_syntax *subject);

/* Puts a node at the end of a list, and moves *tail past it. */
void rp_parser_append(rp_syntax ***tail, rp_syntax *node);

/* Whether the lexeme is this word or symbol. */
bool rp_lexeme_is(const rp_lexeme *lexeme, const char *text);
bool rp_parser_accept(rp_parser *p, const char *text);
void rp_parser_expect(rp_parser *p, const char *text);
rp_value rp_parser_take(rp_parser *p, rp_lexeme_kind kind, const char *wanted);

/* Adds one to `depth`, which the caller takes back. */
void rp_parser_descend(rp_parser *p);

/* parse_expression.c */

rp_syntax *rp_parse_expression(rp_parser *p);

/* An expression, or several with commas and no brackets. */
rp_syntax *rp_parse_tuple(rp_parser *p, bool with_conditional);

/* A filter's name and arguments, after the bar. */
rp_syntax *rp_parse_filter(rp_parser *p, rp_syntax *subject);

/* parse_statement.c */

rp_syntax *rp_parse_template(rp_parser *p);

#endif
