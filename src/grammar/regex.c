/* A pattern is parsed into a tree, whose states are then written from the last to the first. */
#include "grammar/regex.h"

#include <ctype.h>
#include <string.h>

#include "base/bounds.h"
#include "base/utf8.h"

enum { MAX_GROUP_DEPTH = 64, NO_LIMIT = INT32_MAX, NOT_A_CHARACTER = -1 };

typedef enum { EMPTY, SET, BEGIN, END, BOTH, EITHER, REPEAT } node_kind;

typedef struct {
    node_kind kind;
    int32_t first, second; /* nodes; for a SET, `first` is the set */
    int32_t least, most;
} node;

typedef struct {
    rp_regex *regex;
    const char *at, *end;
    const char *fault;
    bool wide; /* within a negated pattern or a negative lookahead */
    int depth;
    RP_LIST(node) nodes; /* the first is EMPTY, and is also what a failure gives */
} parser;

static int32_t refuse(parser *p, const char *fault) {
    if (!p->fault) p->fault = fault;
    p->at = p->end;
    return 0;
}

static int32_t add_node(parser *p, node n) {
    return RP_LIST_PUSH(p->regex->effort, p->nodes, n) ? (int32_t)p->nodes.count - 1 : 0;
}

static bool take(parser *p, const char *text) {
    const size_t size = strlen(text);
    if ((size_t)(p->end - p->at) < size || memcmp(p->at, text, size) != 0) return false;
    p->at += size;
    return true;
}

static char peek(const parser *p) {
    return p->at < p->end ? *p->at : 0;
}

static int32_t take_character(parser *p) {
    if (p->at == p->end) return refuse(p, "an unfinished escape or class");
    int32_t code;
    p->at += rp_utf8_decode(p->at, (size_t)(p->end - p->at), &code);
    return code < 0 ? refuse(p, "invalid UTF-8") : code;
}

/* That many digits, or any number in braces. */
static int32_t take_hex(parser *p, int n_digits) {
    const bool braced = take(p, "{");
    int32_t code = 0;
    for (int i = 0; braced ? i == 0 || !take(p, "}") : i < n_digits; i++) {
        const int c = tolower((uint8_t)peek(p));
        if (!isxdigit(c)) return refuse(p, "a malformed escape");
        code = code * 16 + (c <= '9' ? c - '0' : c - 'a' + 10);
        if (code > RP_LAST_CODE) return refuse(p, "a malformed escape");
        p->at++;
    }
    return code;
}

static int32_t take_code_unit(parser *p) {
    const int32_t code = take_hex(p, 4);
    if (code < RP_FIRST_SURROGATE || code > RP_LAST_SURROGATE) return code;
    const int32_t low = code < 0xDC00 && take(p, "\\u") ? take_hex(p, 4) : 0;
    if (low < 0xDC00 || low > RP_LAST_SURROGATE) return refuse(p, "a lone surrogate");
    return 0x10000 + ((code - RP_FIRST_SURROGATE) << 10) + (low - 0xDC00);
}

static void take_class_escape(parser *p, int32_t letter, bool wide, rp_charset *set) {
    rp_effort *effort = p->regex->effort;
    const bool negated = isupper(letter);
    rp_charset part = {0};
    if (tolower(letter) == 'p') {
        const char *close = take(p, "{") ? memchr(p->at, '}', (size_t)(p->end - p->at)) : NULL;
        if (close && rp_charset_add_category(effort, &part, p->at, (size_t)(close - p->at))) {
            p->at = close + 1;
        } else {
            refuse(p, "a Unicode property other than a category such as \\p{Lu}");
        }
    } else {
        rp_charset_add_class(effort, &part, (char)tolower(letter), wide != negated);
    }
    if (negated) rp_charset_invert(effort, &part);
    for (size_t i = 0; i < part.count; i++) {
        rp_charset_add(effort, set, part.items[i].low, part.items[i].high);
    }
    rp_free(part.items);
}

/* One character, perhaps escaped; or else a class such as \d, which is added to the set. */
static int32_t take_item(parser *p, bool wide, rp_charset *set) {
    static const char letters[] = "fnrtv", codes[] = "\f\n\r\t\v";
    if (!take(p, "\\")) return take_character(p);
    const int32_t c = take_character(p);
    if (c >= 0x80 || !isalnum(c)) return c;
    const char *letter = strchr(letters, c);
    if (letter) return codes[letter - letters];
    if (c == 'x') return take_hex(p, 2);
    if (c == 'u') return take_code_unit(p);
    if (c == '0' && !isdigit((uint8_t)peek(p))) return 0;
    if (strchr("dDsSwWpP", c)) {
        take_class_escape(p, c, wide, set);
        return NOT_A_CHARACTER;
    }
    if (c == 'b' || c == 'B') return refuse(p, "a word boundary");
    return refuse(p, isdigit(c) || c == 'k' ? "a backreference" : "an unknown escape");
}

static void take_class(parser *p, rp_charset *set) {
    const bool negated = take(p, "^"), wide = p->wide != negated;
    if (peek(p) == ']') refuse(p, "a class that starts with ]");
    while (!p->fault && !take(p, "]")) {
        if (take(p, "[:")) refuse(p, "a POSIX class");
        const int32_t low = take_item(p, wide, set);
        if (low == NOT_A_CHARACTER) continue;
        int32_t high = low;
        if (p->end - p->at > 1 && p->at[1] != ']' && take(p, "-")) high = take_item(p, wide, set);
        if (high < low) refuse(p, "a malformed range");
        rp_charset_add(p->regex->effort, set, low, high);
    }
    if (negated) rp_charset_invert(p->regex->effort, set);
}

/* Takes the set over, and returns its index. */
static int32_t keep_set(rp_regex *regex, rp_charset set) {
    rp_charset_tidy(&set);
    if (RP_LIST_PUSH(regex->effort, regex->sets, set)) return (int32_t)regex->sets.count - 1;
    rp_free(set.items);
    return 0;
}

static int32_t parse_alternatives(parser *p);

static int32_t parse_until_closed(parser *p) {
    if (++p->depth > MAX_GROUP_DEPTH) return refuse(p, "groups that are nested too deeply");
    const int32_t inner = parse_alternatives(p);
    p->depth--;
    return take(p, ")") ? inner : refuse(p, "a group that is not closed");
}

static int32_t parse_group(parser *p) {
    if (take(p, "?=") || take(p, "?!")) return refuse(p, "a lookahead that is not at the start");
    if (take(p, "?<=") || take(p, "?<!")) return refuse(p, "a lookbehind");
    if (take(p, "?<") || take(p, "?P<")) {
        while (p->at < p->end && !take(p, ">")) p->at++;
    } else if (!take(p, "?:") && take(p, "?")) {
        return refuse(p, "flags");
    }
    return parse_until_closed(p);
}

static int32_t parse_atom(parser *p) {
    if (take(p, "(")) return parse_group(p);
    if (take(p, "^") || take(p, "\\A")) return add_node(p, (node){.kind = BEGIN});
    if (take(p, "$") || take(p, "\\Z") || take(p, "\\z")) return add_node(p, (node){.kind = END});
    if (take(p, "*") || take(p, "+") || take(p, "?")) return refuse(p, "a misplaced quantifier");
    rp_effort *effort = p->regex->effort;
    rp_charset set = {0};
    if (take(p, "[")) {
        take_class(p, &set);
    } else if (take(p, ".")) {
        rp_charset_add(effort, &set, '\n', '\n');
        if (!p->wide) rp_charset_add(effort, &set, '\r', '\r');
        if (!p->wide) rp_charset_add(effort, &set, 0x2028, 0x2029);
        rp_charset_invert(effort, &set);
    } else {
        const int32_t code = take_item(p, p->wide, &set);
        if (code != NOT_A_CHARACTER) rp_charset_add(effort, &set, code, code);
    }
    return add_node(p, (node){.kind = SET, .first = keep_set(p->regex, set)});
}

static bool take_count(parser *p, int32_t *out) {
    if (!isdigit((uint8_t)peek(p))) return false;
    for (*out = 0; isdigit((uint8_t)peek(p)); p->at++) {
        *out = rp_smaller(*out, 100000000) * 10 + (*p->at - '0');
    }
    return true;
}

static bool take_quantifier(parser *p, node *repeat) {
    *repeat =
        (node){.kind = REPEAT, .least = peek(p) == '+', .most = peek(p) == '?' ? 1 : NO_LIMIT};
    if (take(p, "*") || take(p, "+") || take(p, "?")) return true;
    if (take(p, "{,")) return refuse(p, "a count without a minimum");
    const char *begin = p->at;
    if (take(p, "{") && take_count(p, &repeat->least)) {
        if (take(p, ",")) {
            take_count(p, &repeat->most);
        } else {
            repeat->most = repeat->least;
        }
        if (repeat->most < repeat->least) return refuse(p, "a malformed count");
        if (take(p, "}")) return true;
    }
    p->at = begin; /* a brace that starts no count stands for itself */
    return false;
}

static int32_t parse_sequence(parser *p) {
    int32_t all = 0;
    while (p->at < p->end && *p->at != '|' && *p->at != ')') {
        int32_t factor = parse_atom(p);
        node repeat;
        if (take_quantifier(p, &repeat)) {
            take(p, "?"); /* a lazy one matches the same strings */
            repeat.first = factor;
            factor = add_node(p, repeat);
            if (take_quantifier(p, &repeat)) refuse(p, "a misplaced quantifier");
        }
        all = all ? add_node(p, (node){.kind = BOTH, .first = all, .second = factor}) : factor;
    }
    return all;
}

static int32_t parse_alternatives(parser *p) {
    int32_t any = parse_sequence(p);
    while (take(p, "|")) {
        any = add_node(p, (node){.kind = EITHER, .first = any, .second = parse_sequence(p)});
    }
    return any;
}

/* For the condition that is added next. */
static int32_t add_state(rp_regex *regex, rp_regex_kind kind, int32_t next, int32_t other) {
    const rp_regex_state state = {kind, (uint8_t)regex->n_conditions, next, other};
    return RP_LIST_PUSH(regex->effort, regex->states, state) ? (int32_t)regex->states.count - 1 : 0;
}

static int32_t write_states(const parser *p, int32_t index, int32_t next);

static int32_t write_repeat(const parser *p, node n, int32_t next) {
    rp_regex *regex = p->regex;
    int32_t start = next;
    if (n.most == NO_LIMIT) {
        start = add_state(regex, RP_REGEX_FORK, next, next);
        const int32_t body = write_states(p, n.first, start);
        if (regex->effort->status == RP_OK) regex->states.items[start].other = body;
        n.most = n.least;
    }
    for (int32_t i = n.most; i > 0 && regex->effort->status == RP_OK; i--) {
        start = write_states(p, n.first, start);
        if (i > n.least) start = add_state(regex, RP_REGEX_FORK, next, start);
    }
    return start;
}

static int32_t write_states(const parser *p, int32_t index, int32_t next) {
    rp_regex *regex = p->regex;
    if (!rp_effort_spend(regex->effort, 1)) return 0;
    const node n = p->nodes.items[index];
    switch (n.kind) {
    case SET: return add_state(regex, RP_REGEX_SET, next, n.first);
    case BEGIN: return add_state(regex, RP_REGEX_BEGIN, next, 0);
    case END: return add_state(regex, RP_REGEX_END, next, 0);
    case BOTH: return write_states(p, n.first, write_states(p, n.second, next));
    case REPEAT: return write_repeat(p, n, next);
    case EITHER: {
        const int32_t second = write_states(p, n.second, next);
        return add_state(regex, RP_REGEX_FORK, write_states(p, n.first, next), second);
    }
    default: return next;
    }
}

static void add_condition(parser *p, int32_t root, bool searches) {
    rp_regex *regex = p->regex;
    if (regex->n_conditions == RP_MAX_CONDITIONS) refuse(p, "too many conditions");
    if (p->fault) return;
    const int32_t start = write_states(p, root, add_state(regex, RP_REGEX_MATCH, 0, 0));
    regex->conditions[regex->n_conditions++] = (rp_condition){start, searches, p->wide};
}

/* What follows the ^ of ^[a-z]{3,20}$ becomes [a-z]*$ and a length: one state, and one mask. */
static void move_count_to_length(parser *p, int32_t root) {
    if (p->fault || p->regex->effort->status != RP_OK) return;
    node *nodes = p->nodes.items;
    if (nodes[root].kind != BOTH || nodes[nodes[root].second].kind != END) return;
    node *repeat = &nodes[nodes[root].first];
    if (repeat->kind != REPEAT || nodes[repeat->first].kind != SET) return;
    p->regex->least = rp_larger(p->regex->least, repeat->least);
    p->regex->most = rp_smaller(p->regex->most, repeat->most);
    repeat->least = 0;
    repeat->most = NO_LIMIT;
}

/* A lookahead right after the leading ^ is a condition of its own. */
static void parse_anchored(parser *p) {
    const int32_t n_before = p->regex->n_conditions;
    while ((p->wide = take(p, "(?!")) || take(p, "(?=")) {
        add_condition(p, parse_until_closed(p), false);
    }
    const int32_t first = parse_sequence(p);
    if (!take(p, "|")) {
        if (p->at == p->end && p->regex->n_conditions < RP_MAX_CONDITIONS) {
            move_count_to_length(p, first);
        }
        add_condition(p, first, false);
        return;
    }
    if (p->regex->n_conditions > n_before) refuse(p, "a lookahead in one of its alternatives");
    const int32_t begin = add_node(p, (node){.kind = BEGIN});
    const int32_t left = add_node(p, (node){.kind = BOTH, .first = begin, .second = first});
    const node either = {.kind = EITHER, .first = left, .second = parse_alternatives(p)};
    add_condition(p, add_node(p, either), true);
}

const char *rp_regex_require(rp_regex *regex, const char *pattern, size_t size, bool negated) {
    if (size > RP_MAX_PATTERN_SIZE) return "too many characters";
    parser p = {.regex = regex, .at = pattern, .end = pattern + size, .wide = negated};
    add_node(&p, (node){.kind = EMPTY});
    if (!negated && take(&p, "^")) {
        parse_anchored(&p);
    } else {
        add_condition(&p, parse_alternatives(&p), true);
    }
    if (p.at < p.end) refuse(&p, "a parenthesis that closes nothing");
    rp_free(p.nodes.items);
    return p.fault;
}

void rp_regex_exclude(rp_regex *regex, const char *const *words, size_t count) {
    if (count == 0) return;
    const int32_t end = add_state(regex, RP_REGEX_END, add_state(regex, RP_REGEX_MATCH, 0, 0), 0);
    int32_t any = 0;
    for (size_t i = 0; i < count && regex->effort->status == RP_OK; i++) {
        int32_t start = end;
        for (size_t size = strlen(words[i]); size > 0;) {
            size_t begin = size - 1;
            while (begin > 0 && (words[i][begin] & 0xC0) == 0x80) begin--;
            int32_t code;
            rp_utf8_decode(words[i] + begin, size - begin, &code);
            rp_charset set = {0};
            if (code >= 0) rp_charset_add(regex->effort, &set, code, code);
            start = add_state(regex, RP_REGEX_SET, start, keep_set(regex, set));
            size = begin;
        }
        any = i ? add_state(regex, RP_REGEX_FORK, start, any) : start;
    }
    regex->conditions[regex->n_conditions++] = (rp_condition){.start = any, .negated = true};
}

void rp_regex_free(rp_regex *regex) {
    for (size_t i = 0; i < regex->sets.count; i++) rp_free(regex->sets.items[i].items);
    rp_free(regex->sets.items);
    rp_free(regex->states.items);
    *regex = (rp_regex){0};
}
