/* Statements. Each function starts after its keyword and stops before its last tag's end. */
#include "jinja/parser.h"

static rp_syntax *parse_body(rp_parser *p);

static void close_tag(rp_parser *p) {
    rp_parser_take(p, RP_LEXEME_CLOSE, "the end of the tag");
}

/* The end of an opening tag, and the statements after it. */
static rp_syntax *parse_block(rp_parser *p) {
    rp_parser_accept(p, ":");
    close_tag(p);
    return parse_body(p);
}

static bool accept_tag(rp_parser *p, const char *word) {
    if (p->at->kind != RP_LEXEME_STATEMENT || !rp_lexeme_is(p->at + 1, word)) return false;
    p->at += 2;
    return true;
}

static void expect_tag(rp_parser *p, const char *word, const rp_syntax *opener) {
    if (accept_tag(p, word)) return;
    rp_parser_fail(p, RP_INVALID, "expected '%s' for the block at line %d", word, opener->line);
}

static rp_syntax *parse_name(rp_parser *p) {
    rp_syntax *name = rp_parser_node(p, RP_SYNTAX_NAME, NULL);
    name->value = rp_parser_take(p, RP_LEXEME_WORD, "a name");
    return name;
}

/* A name, or a tuple of targets. */
static rp_syntax *parse_target(rp_parser *p) {
    rp_syntax *first = NULL, **tail = &first;
    rp_parser_descend(p);
    do {
        const bool bracketed = rp_parser_accept(p, "(");
        rp_parser_append(&tail, bracketed ? parse_target(p) : parse_name(p));
        if (bracketed) rp_parser_expect(p, ")");
    } while (rp_parser_accept(p, ","));
    p->depth--;
    if (tail == &first->next) return first;
    rp_syntax *tuple = rp_parser_node(p, RP_SYNTAX_TUPLE, NULL);
    tuple->items = first;
    return tuple;
}

static rp_syntax *parse_if(rp_parser *p) {
    rp_syntax *first = rp_parser_node(p, RP_SYNTAX_IF, NULL);
    for (rp_syntax *branch = first;; branch = branch->otherwise) {
        branch->condition = rp_parse_tuple(p, false);
        branch->body = parse_block(p);
        const bool has_else = accept_tag(p, "else");
        if (!has_else && !accept_tag(p, "elif")) break;
        branch->otherwise = rp_parser_node(p, RP_SYNTAX_IF, NULL);
        if (!has_else) continue;
        branch->otherwise->body = parse_block(p);
        break;
    }
    expect_tag(p, "endif", first);
    return first;
}

static rp_syntax *parse_block_in_loop(rp_parser *p, bool in_loop) {
    const bool outer = p->in_loop;
    p->in_loop = in_loop;
    rp_syntax *body = parse_block(p);
    p->in_loop = outer;
    return body;
}

static rp_syntax *parse_for(rp_parser *p) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_FOR, NULL);
    node->items = parse_target(p);
    rp_parser_expect(p, "in");
    node->subject = rp_parse_tuple(p, false);
    if (rp_parser_accept(p, "if")) node->condition = rp_parse_expression(p);
    if (rp_lexeme_is(p->at, "recursive")) {
        rp_parser_fail(p, RP_UNSUPPORTED, "recursive loops are not supported");
    }
    node->body = parse_block_in_loop(p, true);
    if (accept_tag(p, "else")) node->otherwise = parse_block(p);
    expect_tag(p, "endfor", node);
    return node;
}

/* Any filters, then a body up to `end_word`: an expression for the filtered text of that body. */
static rp_syntax *parse_capture(rp_parser *p, bool starts_with_filter, const char *end_word) {
    rp_syntax *capture = rp_parser_node(p, RP_SYNTAX_CAPTURE, NULL), *node = capture;
    if (starts_with_filter) node = rp_parse_filter(p, node);
    while (rp_parser_accept(p, "|")) node = rp_parse_filter(p, node);
    capture->body = parse_block(p);
    expect_tag(p, end_word, capture);
    return node;
}

static rp_syntax *parse_set(rp_parser *p) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_SET, NULL);
    node->items = parse_target(p);
    if (node->items->kind == RP_SYNTAX_NAME && rp_parser_accept(p, ".")) {
        node->items = rp_parser_node(p, RP_SYNTAX_ATTRIBUTE, node->items);
        node->items->value = rp_parser_take(p, RP_LEXEME_WORD, "a name");
    }
    node->subject =
        rp_parser_accept(p, "=") ? rp_parse_tuple(p, true) : parse_capture(p, false, "endset");
    return node;
}

static rp_syntax *parse_macro(rp_parser *p) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_MACRO, NULL), **tail = &node->items;
    node->value = rp_parser_take(p, RP_LEXEME_WORD, "a name");
    rp_parser_expect(p, "(");
    while (!rp_lexeme_is(p->at, ")")) {
        rp_syntax *parameter = parse_name(p);
        parameter->kind = RP_SYNTAX_KEYWORD;
        if (rp_parser_accept(p, "=")) parameter->subject = rp_parse_expression(p);
        rp_parser_append(&tail, parameter);
        if (!rp_parser_accept(p, ",")) break;
    }
    rp_parser_expect(p, ")");
    node->body = parse_block_in_loop(p, false);
    expect_tag(p, "endmacro", node);
    return node;
}

static rp_syntax *parse_filter(rp_parser *p) {
    return rp_parser_node(p, RP_SYNTAX_OUTPUT, parse_capture(p, true, "endfilter"));
}

/* transformers marks the assistant's text with this, for training. */
static rp_syntax *parse_generation(rp_parser *p) {
    return rp_parser_node(p, RP_SYNTAX_OUTPUT, parse_capture(p, false, "endgeneration"));
}

static rp_syntax *parse_jump(rp_parser *p) {
    const rp_lexeme *keyword = p->at - 1;
    if (!p->in_loop)
        rp_parser_fail(p, RP_INVALID, "'%.*s' outside a loop", RP_SHOW(keyword->value));
    return rp_parser_node(p, rp_lexeme_is(keyword, "break") ? RP_SYNTAX_BREAK : RP_SYNTAX_CONTINUE,
                          NULL);
}

static const struct {
    const char *keyword;
    rp_syntax *(*parse)(rp_parser *p);
} statements[] = {
    {"if", parse_if},       {"for", parse_for},       {"set", parse_set},
    {"macro", parse_macro}, {"filter", parse_filter}, {"generation", parse_generation},
    {"break", parse_jump},  {"continue", parse_jump},
};

static rp_syntax *parse_tag(rp_parser *p) {
    if (p->at++->kind == RP_LEXEME_OUTPUT) {
        return rp_parser_node(p, RP_SYNTAX_OUTPUT, rp_parse_tuple(p, true));
    }
    for (size_t i = 0; i < RP_COUNT(statements); i++) {
        if (rp_parser_accept(p, statements[i].keyword)) return statements[i].parse(p);
    }
    const rp_value word = rp_parser_take(p, RP_LEXEME_WORD, "a statement");
    rp_parser_fail(p, RP_UNSUPPORTED, "unknown statement '%.*s'", RP_SHOW(word));
    return &p->spare;
}

static bool ends_body(const rp_lexeme *at) {
    if (at->kind == RP_LEXEME_END) return true;
    if (at->kind != RP_LEXEME_STATEMENT || at[1].kind != RP_LEXEME_WORD) return false;
    const rp_value word = at[1].value;
    return (word.size > 3 && memcmp(word.data, "end", 3) == 0) || rp_string_is(word, "else") ||
           rp_string_is(word, "elif");
}

static rp_syntax *parse_body(rp_parser *p) {
    rp_syntax *first = NULL, **tail = &first;
    rp_parser_descend(p);
    while (!ends_body(p->at)) {
        if (p->at->kind == RP_LEXEME_TEXT) {
            const rp_value value = p->at++->value;
            rp_syntax *text = rp_parser_node(p, RP_SYNTAX_CONSTANT, NULL);
            text->value = value;
            rp_parser_append(&tail, rp_parser_node(p, RP_SYNTAX_OUTPUT, text));
        } else {
            rp_parser_append(&tail, parse_tag(p));
            close_tag(p);
        }
    }
    p->depth--;
    return first;
}

rp_syntax *rp_parse_template(rp_parser *p) {
    rp_syntax *body = parse_body(p);
    if (p->at->kind != RP_LEXEME_END) {
        rp_parser_fail(p, RP_INVALID, "'%.*s' belongs to no block", RP_SHOW(p->at[1].value));
    }
    return body;
}
