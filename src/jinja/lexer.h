/* jinja/lexer.h: a template's source into lexemes, with trim_blocks and lstrip_blocks on. */
#ifndef RP_JINJA_LEXER_H
#define RP_JINJA_LEXER_H

#include "jinja/value.h"

typedef enum {
    RP_LEXEME_END,
    RP_LEXEME_TEXT,
    RP_LEXEME_OUTPUT,    /* {{ */
    RP_LEXEME_STATEMENT, /* {% */
    RP_LEXEME_CLOSE,     /* the end of either tag */
    RP_LEXEME_WORD,
    RP_LEXEME_SYMBOL,
    RP_LEXEME_STRING,
    RP_LEXEME_NUMBER,
} rp_lexeme_kind;

typedef struct {
    rp_lexeme_kind kind;
    int line;
    rp_value value; /* a number, or a string that points into the source */
} rp_lexeme;

/* `source` is valid UTF-8 with a NUL after it. It is rewritten in place: line ends are unified and
 * escapes decoded. The caller frees *out, on failure too; it ends with RP_LEXEME_END. */
rp_status rp_jinja_lex(char *source, size_t size, rp_lexeme **out, rp_error *err);

#endif
