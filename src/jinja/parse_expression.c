/* Expressions, from the tightest binding to the loosest. */
#include "jinja/parser.h"

/* The binary operators of each precedence, loosest first. `not` lies just above comparisons. */
static const struct {
    rp_operator first, last;
} levels[] = {
    {RP_OP_OR, RP_OP_OR},        {RP_OP_AND, RP_OP_AND},       {RP_OP_EQUAL, RP_OP_NOT_IN},
    {RP_OP_ADD, RP_OP_SUBTRACT}, {RP_OP_CONCAT, RP_OP_CONCAT}, {RP_OP_MULTIPLY, RP_OP_MODULO},
    {RP_OP_POWER, RP_OP_POWER},
};

static rp_syntax *constant(rp_parser *p, rp_value value) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_CONSTANT, NULL);
    node->value = value;
    return node;
}

/* Whether a bracketed list goes on. Takes the comma before an item, or the closing bracket. */
static bool has_item(rp_parser *p, const rp_syntax *node, const char *closer) {
    if (node->items && !rp_parser_accept(p, ",")) {
        rp_parser_expect(p, closer);
        return false;
    }
    return !rp_parser_accept(p, closer) && p->status == RP_OK;
}

static rp_syntax *parse_collection(rp_parser *p, rp_syntax_kind kind, const char *closer) {
    rp_syntax *node = rp_parser_node(p, kind, NULL), **tail = &node->items;
    while (has_item(p, node, closer)) {
        rp_parser_append(&tail, rp_parse_expression(p));
        if (kind != RP_SYNTAX_DICT) continue;
        rp_parser_expect(p, ":");
        rp_parser_append(&tail, rp_parse_expression(p));
    }
    return node;
}

/* Neighbouring strings are one string. */
static rp_syntax *parse_strings(rp_parser *p) {
    rp_syntax *first = constant(p, p->at++->value);
    if (p->at->kind != RP_LEXEME_STRING) return first;
    rp_syntax *chain = rp_parser_node(p, RP_SYNTAX_CHAIN, first), **tail = &chain->items;
    while (p->at->kind == RP_LEXEME_STRING) {
        rp_syntax *link = rp_parser_node(p, RP_SYNTAX_LINK, constant(p, p->at++->value));
        link->op = RP_OP_CONCAT;
        rp_parser_append(&tail, link);
    }
    return chain;
}

static rp_syntax *parse_primary(rp_parser *p) {
    if (p->at->kind == RP_LEXEME_STRING) return parse_strings(p);
    if (p->at->kind == RP_LEXEME_NUMBER) return constant(p, p->at++->value);
    if (rp_parser_accept(p, "[")) return parse_collection(p, RP_SYNTAX_LIST, "]");
    if (rp_parser_accept(p, "{")) return parse_collection(p, RP_SYNTAX_DICT, "}");
    if (rp_parser_accept(p, "(")) {
        rp_syntax *inner = rp_lexeme_is(p->at, ")") ? rp_parser_node(p, RP_SYNTAX_TUPLE, NULL)
                                                    : rp_parse_tuple(p, true);
        rp_parser_expect(p, ")");
        return inner;
    }
    const rp_value word = rp_parser_take(p, RP_LEXEME_WORD, "an expression");
    const bool truth = rp_string_is(word, "true") || rp_string_is(word, "True");
    if (truth || rp_string_is(word, "false") || rp_string_is(word, "False")) {
        return constant(p, rp_value_bool(truth));
    }
    if (rp_string_is(word, "none") || rp_string_is(word, "None")) return constant(p, RP_NONE);
    rp_syntax *name = rp_parser_node(p, RP_SYNTAX_NAME, NULL);
    name->value = word;
    name->builtin = rp_global_find(word);
    return name;
}

/* After the opening bracket. */
static rp_syntax *parse_arguments(rp_parser *p, rp_syntax *call) {
    rp_syntax **tail = &call->items;
    while (has_item(p, call, ")")) {
        if (p->at->kind != RP_LEXEME_WORD || !rp_lexeme_is(p->at + 1, "=")) {
            rp_parser_append(&tail, rp_parse_expression(p));
            continue;
        }
        const rp_value name = p->at->value;
        p->at += 2;
        rp_syntax *keyword = rp_parser_node(p, RP_SYNTAX_KEYWORD, rp_parse_expression(p));
        keyword->value = name;
        rp_parser_append(&tail, keyword);
    }
    return call;
}

static rp_syntax *parse_bound(rp_parser *p) {
    const bool absent = rp_lexeme_is(p->at, ":") || rp_lexeme_is(p->at, "]");
    return absent ? constant(p, RP_NONE) : rp_parse_expression(p);
}

static rp_syntax *parse_subscript(rp_parser *p, rp_syntax *subject) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_ITEM, subject), **tail = &node->items;
    rp_parser_append(&tail, parse_bound(p));
    if (rp_parser_accept(p, ":")) {
        node->kind = RP_SYNTAX_SLICE;
        rp_parser_append(&tail, parse_bound(p));
        rp_parser_append(&tail, rp_parser_accept(p, ":") ? parse_bound(p) : constant(p, RP_NONE));
    }
    rp_parser_expect(p, "]");
    return node;
}

static rp_syntax *parse_postfix(rp_parser *p, rp_syntax *node) {
    for (;;) {
        if (rp_parser_accept(p, "(")) {
            node = parse_arguments(p, rp_parser_node(p, RP_SYNTAX_CALL, node));
        } else if (rp_parser_accept(p, "[")) {
            node = parse_subscript(p, node);
        } else if (!rp_parser_accept(p, ".")) {
            return node;
        } else if (p->at->kind == RP_LEXEME_NUMBER) {
            node = rp_parser_node(p, RP_SYNTAX_ITEM, node);
            node->items = parse_primary(p);
        } else {
            node = rp_parser_node(p, RP_SYNTAX_ATTRIBUTE, node);
            node->value = rp_parser_take(p, RP_LEXEME_WORD, "a name");
        }
    }
}

rp_syntax *rp_parse_filter(rp_parser *p, rp_syntax *subject) {
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_FILTER, subject);
    node->value = rp_parser_take(p, RP_LEXEME_WORD, "a filter");
    node->builtin = rp_filter_find(node->value);
    return rp_parser_accept(p, "(") ? parse_arguments(p, node) : node;
}

/* A test may take one argument without brackets, as in `x is divisibleby 3`. */
static bool starts_argument(const rp_lexeme *at) {
    if (at->kind == RP_LEXEME_WORD) {
        return !rp_lexeme_is(at, "and") && !rp_lexeme_is(at, "or") && !rp_lexeme_is(at, "if") &&
               !rp_lexeme_is(at, "else");
    }
    return at->kind == RP_LEXEME_STRING || at->kind == RP_LEXEME_NUMBER || rp_lexeme_is(at, "[") ||
           rp_lexeme_is(at, "{");
}

static rp_syntax *parse_test(rp_parser *p, rp_syntax *subject) {
    const bool negated = rp_parser_accept(p, "not");
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_TEST, subject);
    node->value = rp_parser_take(p, RP_LEXEME_WORD, "a test");
    node->builtin = rp_test_find(node->value);
    if (rp_parser_accept(p, "(")) {
        parse_arguments(p, node);
    } else if (starts_argument(p->at)) {
        node->items = parse_postfix(p, parse_primary(p));
    }
    return negated ? rp_parser_node(p, RP_SYNTAX_NOT, node) : node;
}

static rp_syntax *parse_signed(rp_parser *p) {
    const bool minus = rp_parser_accept(p, "-");
    if (!minus && !rp_parser_accept(p, "+")) return parse_postfix(p, parse_primary(p));
    rp_parser_descend(p);
    rp_syntax *node = rp_parser_node(p, RP_SYNTAX_SIGN, parse_signed(p));
    node->op = minus ? RP_OP_SUBTRACT : RP_OP_ADD;
    p->depth--;
    return node;
}

static rp_syntax *parse_filtered(rp_parser *p) {
    for (rp_syntax *node = parse_signed(p);;) {
        if (rp_parser_accept(p, "|")) {
            node = rp_parse_filter(p, node);
        } else if (rp_parser_accept(p, "is")) {
            node = parse_test(p, node);
        } else {
            return node;
        }
    }
}

static bool accept_operator(rp_parser *p, size_t level, rp_operator *op) {
    for (*op = levels[level].first; *op <= levels[level].last; ++*op) {
        if (rp_parser_accept(p, rp_operator_symbol(*op))) return true;
        if (*op == RP_OP_NOT_IN && rp_lexeme_is(p->at, "not") && rp_lexeme_is(p->at + 1, "in")) {
            p->at += 2;
            return true;
        }
    }
    return false;
}

static rp_syntax *parse_level(rp_parser *p, size_t level) {
    if (level == RP_COUNT(levels)) return parse_filtered(p);
    if (levels[level].first == RP_OP_EQUAL && rp_parser_accept(p, "not")) {
        rp_parser_descend(p);
        rp_syntax *node = rp_parser_node(p, RP_SYNTAX_NOT, parse_level(p, level));
        p->depth--;
        return node;
    }
    rp_syntax *node = parse_level(p, level + 1), **tail = NULL;
    for (rp_operator op; accept_operator(p, level, &op);) {
        if (!tail) {
            node = rp_parser_node(p, RP_SYNTAX_CHAIN, node);
            tail = &node->items;
        }
        rp_syntax *link = rp_parser_node(p, RP_SYNTAX_LINK, NULL);
        link->op = op;
        link->subject = parse_level(p, level + 1);
        rp_parser_append(&tail, link);
    }
    return node;
}

static rp_syntax *parse_conditional(rp_parser *p, bool allowed) {
    rp_parser_descend(p);
    rp_syntax *node = parse_level(p, 0);
    while (allowed && rp_parser_accept(p, "if")) {
        node = rp_parser_node(p, RP_SYNTAX_CONDITIONAL, node);
        node->condition = parse_level(p, 0);
        if (rp_parser_accept(p, "else")) node->otherwise = rp_parse_expression(p);
    }
    p->depth--;
    return node;
}

rp_syntax *rp_parse_expression(rp_parser *p) {
    return parse_conditional(p, true);
}

rp_syntax *rp_parse_tuple(rp_parser *p, bool with_conditional) {
    rp_syntax *first = parse_conditional(p, with_conditional);
    if (!rp_lexeme_is(p->at, ",")) return first;
    rp_syntax *tuple = rp_parser_node(p, RP_SYNTAX_TUPLE, NULL), **tail = &tuple->items;
    rp_parser_append(&tail, first);
    while (rp_parser_accept(p, ",") && p->at->kind != RP_LEXEME_CLOSE &&
           !rp_lexeme_is(p->at, ")")) {
        rp_parser_append(&tail, parse_conditional(p, with_conditional));
    }
    return tuple;
}
