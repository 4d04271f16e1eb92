/* grammar/string_scan.h: reads the inside of a JSON string byte by byte, and refuses the
 * first byte after which it could not be finished. Escapes are decoded, and so is strict UTF-8.
 * An escape can begin only where a character may come that needs one. */
#ifndef RP_GRAMMAR_STRING_SCAN_H
#define RP_GRAMMAR_STRING_SCAN_H

#include "grammar/automaton.h"

/* Starts as {.state = RP_AUTOMATON_START}. */
typedef struct {
    int32_t state;
    int32_t length;         /* in characters; without a maximum it stops at the minimum */
    uint32_t bits;          /* of an unfinished character */
    uint16_t phase, n_left; /* both are 0 between characters */
} rp_string_scan;

typedef enum { RP_SCAN_REFUSED, RP_SCAN_INSIDE, RP_SCAN_CLOSED } rp_scan_result;

rp_scan_result rp_string_scan_byte(rp_string_scan *scan, const rp_automaton *automaton,
                                   uint8_t byte);

#endif
