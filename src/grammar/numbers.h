/* grammar/numbers.h: the JSON numbers in a range, as states that compare digit by digit.
 * They are compared in 20 places before the point and 18 after it. Beyond those, a number has more
 * digits only where no bound is in the way, and an exponent only for whole powers of ten. */
#ifndef RP_GRAMMAR_NUMBERS_H
#define RP_GRAMMAR_NUMBERS_H

#include "grammar/network.h"

/* In units of 1e-18. */
__extension__ typedef __int128 rp_decimal;

typedef struct {
    rp_decimal low, high; /* both belong to it */
    bool whole;           /* only integers */
    double least, most;   /* the bounds as they were given, or infinite */
    bool has_powers;      /* an integer may also be written as in 5e6 */
} rp_number_range;

rp_number_range rp_number_range_all(bool whole);

/* What is left is within the bound also once a reader has rounded it to a double. */
void rp_number_range_narrow(rp_number_range *range, const rp_json *bound, bool upper,
                            bool exclusive);

rp_grammar_part rp_number_range_rule(rp_grammar_builder *builder, const rp_number_range *range);

#endif
