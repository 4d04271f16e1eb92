/* grammar/network.h: a grammar from within: states that take bytes, and rules that call
 * each other. A part is a rule: the state at which it starts, from which paths lead to RP_RETURN.
 * States are made from the last to the first, so each is given the one that follows it. */
#ifndef RP_GRAMMAR_NETWORK_H
#define RP_GRAMMAR_NETWORK_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "grammar/grammar.h"
#include "grammar/string_scan.h"

/* Every grammar's first two states. RP_FAIL leads nowhere, and is what a failed call gives. */
enum { RP_FAIL, RP_RETURN };
enum { RP_MAX_NESTING = 64, RP_NEVER = RP_MAX_NESTING + 1 };

typedef enum {
    RP_STATE_RETURN,
    RP_STATE_FORK,   /* goes on at `next` and at `a` */
    RP_STATE_CALL,   /* of the rule `a`, which is `b` levels of JSON deeper */
    RP_STATE_MORE,   /* counts a turn of the rule's loop, which has from `a` to `b`, if it may */
    RP_STATE_ENOUGH, /* passes if the loop has had `a` turns */
    RP_STATE_NEEDS,  /* goes on at `next`, and needs as many levels as `a` does, which never runs */
    RP_STATE_ANOTHER, /* passes if the object `a` can have another member */
    RP_STATE_FILLED,  /* passes if the object `a` may close */
    /* The rest take input. */
    RP_STATE_NAME,    /* of any member that the object `a` can still have; goes on as that says */
    RP_STATE_TOKEN,   /* `a` */
    RP_STATE_RANGE,   /* a byte from `a` to `b` */
    RP_STATE_LITERAL, /* the `b` bytes at `a` in the grammar's text */
    RP_STATE_STRING,  /* the inside of a string of automaton `a` and quoting `b`, and its closer */
    RP_STATE_KEY,     /* the same for a member's name, which its object must not have had */
    /* For these the marker is like a literal, and is followed by its table of borders. A barred
     * text may follow in the same way; the second byte of `b` is its size. */
    RP_STATE_THROUGH,
    RP_STATE_WITHOUT,
} rp_state_kind;

typedef struct {
    uint8_t kind;
    /* The fewest levels of nesting with which its rule can be finished, or RP_NEVER. A state is
     * entered only if that many are left, and so no path is a dead end. */
    uint8_t need;
    int32_t next, a, b;
} rp_state;

typedef struct {
    rp_automaton automaton;
    bool borrowed; /* its tables belong to another rule, or to an embedded grammar */
} rp_string_rule;

typedef struct {
    /* A named member has its name in the grammar's text, with the quotes, and `state` follows the
     * name. The first `shared` bytes are also those of the member before it. */
    int32_t name, size, shared;
    int32_t rank; /* rises in the order of the schema */
    /* Any other stands for all the names of an automaton, and `state` takes the opening quote. */
    int32_t automaton;
    int32_t state;
    /* Of an XML parameter: the rules of its value as a string, and as anything else. */
    rp_grammar_part string, typed;
    bool required;
} rp_member;

/* Its members are the named ones, sorted by their spelling, and then the others. */
typedef struct {
    int32_t first, n_named, n_others, n_required;
    int32_t least, most;       /* members; `least` is at most 1 or n_required */
    rp_quoting quoting;        /* of their names */
    rp_grammar_part arguments; /* the XML arguments that it is one form of, or RP_FAIL */
    rp_grammar_part rule;      /* takes the whole object */
} rp_object;

struct rp_grammar {
    atomic_int holders;
    int32_t start;
    RP_LIST(rp_state) states;
    RP_LIST(char) text;
    RP_LIST(rp_string_rule) strings;
    RP_LIST(rp_object) objects;
    RP_LIST(rp_member) members;
    RP_LIST(rp_grammar *) embedded;
    RP_LIST(rp_unenforced) unenforced;
};

typedef struct {
    rp_buffer key;
    int32_t index;     /* among the grammar's strings */
    const char *fault; /* or why it has no automaton */
} rp_known_string;

struct rp_grammar_builder {
    rp_grammar *grammar;
    rp_effort effort;
    /* Patterns, and the proofs that a loose oneOf is exact, have allowances of their own. */
    rp_effort patterns, proofs;
    size_t n_settled; /* states whose need is known */
    int32_t quote;    /* the token that RP_QUOTE_BYTE stands for in a literal, or -1 */
    /* What is the same is made once, for all of the builder's schemas. */
    rp_grammar_part space, any_arguments;
    RP_LIST(struct rp_number_rule) numbers;
    RP_LIST(rp_known_string) strings;
};

/* Whether `a` is a state too. */
static inline bool rp_state_has_two_links(const rp_state *state) {
    return state->kind == RP_STATE_FORK || state->kind == RP_STATE_CALL ||
           state->kind == RP_STATE_NEEDS;
}

static inline bool rp_state_is_string(const rp_state *state) {
    return state->kind == RP_STATE_STRING || state->kind == RP_STATE_KEY;
}

/* Where the marker stands after `byte`, if `matched` of its bytes stood before it. */
static inline int32_t rp_marker_advance(const uint8_t *marker, int32_t size, int32_t matched,
                                        uint8_t byte) {
    while (matched > 0 && marker[matched] != byte) matched = marker[size + matched];
    return matched + (marker[matched] == byte);
}

enum { RP_MARKER_FOUND = -1, RP_MARKER_BARRED = -2 };

/* The same for both texts of a state of free text. `matched` has a byte for each, as `sizes` has.
 */
static inline int32_t rp_markers_advance(const uint8_t *texts, int32_t sizes, int32_t matched,
                                         uint8_t byte) {
    const int32_t size = sizes & 0xFF, barred_size = sizes >> 8;
    const int32_t first = rp_marker_advance(texts, size, matched & 0xFF, byte);
    if (first == size) return RP_MARKER_FOUND;
    if (barred_size == 0) return first;
    const int32_t second = rp_marker_advance(texts + size + size, barred_size, matched >> 8, byte);
    return second == barred_size ? RP_MARKER_BARRED : first | second << 8;
}

/* Appends at least one byte to the grammar's text, and returns their place. */
int32_t rp_network_add_text(rp_grammar_builder *builder, const char *bytes, size_t size);

/* Each of these returns the new state. */
int32_t rp_state_add(rp_grammar_builder *builder, rp_state_kind kind, int32_t a, int32_t b,
                     int32_t next);
int32_t rp_state_fork(rp_grammar_builder *builder, int32_t first, int32_t second);
int32_t rp_state_call(rp_grammar_builder *builder, rp_grammar_part rule, int32_t next);
int32_t rp_state_bytes(rp_grammar_builder *builder, const char *bytes, size_t size, int32_t next);
int32_t rp_state_text(rp_grammar_builder *builder, const char *text, int32_t next);

/* For cycles: a state that leads nowhere until it is patched. */
int32_t rp_state_blank(rp_grammar_builder *builder);
void rp_state_patch(rp_grammar_builder *builder, int32_t blank, int32_t next);

/* From `least` to `most` turns, and then `next`. The caller patches *turn with one turn, which
 * ends at the state that is returned. A rule has one loop at most. Whether a turn can be finished
 * is not asked, so if `least` is above 0, the same must have come once before the loop. */
int32_t rp_state_loop(rp_grammar_builder *builder, int32_t least, int32_t most, int32_t next,
                      int32_t *turn);

/* Finds the need of the new states, none of which may be patched later. */
void rp_network_settle(rp_grammar_builder *builder);

#endif
