/* grammar/string_scan.h: reads the inside of a string byte by byte, and refuses the
 * first byte after which it could not be finished. Escapes are decoded, and so is strict UTF-8.
 * An escape can begin only where a character may come that needs one. */
#ifndef RP_GRAMMAR_STRING_SCAN_H
#define RP_GRAMMAR_STRING_SCAN_H

#include "grammar/automaton.h"
#include "tokenizer/reply_marks.h"

typedef enum {
    RP_QUOTING_JSON,
    /* Python's single quotes. Line breaks and tabs may also stand as they are, and a backslash
     * that starts none of JSON's escapes, nor \', stands for itself. */
    RP_QUOTING_SINGLE,
    /* The rest have no escapes. */
    RP_QUOTING_NONE,     /* an XML parameter's value, which any line break may close */
    RP_QUOTING_XML_NAME, /* <parameter=NAME> */
    RP_QUOTING_KEYWORD,  /* NAME= */
    RP_QUOTING_COLON,    /* NAME: */
    RP_QUOTING_TOKEN,    /* a control token on both sides, which has states of its own */
} rp_quoting;

/* The closers that a plain token may hold (token_index.h). */
#define RP_PLAIN_CLOSERS "'>=:"

/* Spells that token while a grammar is built. UTF-8 never has this byte. */
#define RP_QUOTE_BYTE "\xFF"

static inline char rp_quoting_closer(rp_quoting quoting) {
    return "\"'\n>=:" RP_QUOTE_BYTE[quoting];
}

static inline const char *rp_quoting_opening(rp_quoting quoting) {
    static const char *const openings[] = {"\"", "'", "", RP_XML_PARAMETER, "", "", RP_QUOTE_BYTE};
    return openings[quoting];
}

/* Starts as {.state = RP_AUTOMATON_START, .quoting = ...}. */
typedef struct {
    int32_t state;
    int32_t length;        /* in characters; without a maximum it stops at the minimum */
    uint32_t bits;         /* of an unfinished character */
    uint8_t phase, n_left; /* both are 0 between characters */
    uint16_t quoting;
} rp_string_scan;

/* Only RP_QUOTING_NONE and RP_QUOTING_TOKEN give the last: the string may end, or may go on. */
typedef enum { RP_SCAN_REFUSED, RP_SCAN_INSIDE, RP_SCAN_CLOSED, RP_SCAN_EITHER } rp_scan_result;

rp_scan_result rp_string_scan_byte(rp_string_scan *scan, const rp_automaton *automaton,
                                   uint8_t byte);

#endif
