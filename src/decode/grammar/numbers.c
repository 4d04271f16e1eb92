#include "decode/grammar/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINT = 20, FRACTION = 18, N_PLACES = POINT + FRACTION };

static rp_decimal power_of_ten(int exponent) {
    rp_decimal power = 1;
    while (exponent-- > 0) power *= 10;
    return power;
}

static rp_decimal step_of(bool whole) {
    return power_of_ten(whole ? FRACTION : 0);
}

rp_number_range rp_number_range_all(bool whole) {
    const rp_decimal largest = power_of_ten(N_PLACES) - step_of(whole);
    return (rp_number_range){-largest, largest, whole, false};
}

/* The shortest decimal that reads as `value`, rounded up. Any larger one reads as no less. */
static rp_decimal decimal_at_least(double value) {
    if (fabs(value) >= 1e20) return (value < 0 ? -1 : 1) * power_of_ten(N_PLACES);
    if (value == trunc(value)) return (rp_decimal)value * power_of_ten(FRACTION);
    char text[32];
    int n_digits = 14;
    do {
        snprintf(text, sizeof text, "%.*e", n_digits++, fabs(value));
    } while (n_digits < 17 && strtod(text, NULL) != fabs(value));
    rp_decimal digits = 0;
    const char *at = text;
    for (; *at != 'e'; at++) {
        if (*at >= '0' && *at <= '9') digits = digits * 10 + (*at - '0');
    }
    const int shift = (int)strtol(at + 1, NULL, 10) - (n_digits - 1) + FRACTION;
    if (value < 0) digits = -digits;
    if (shift >= 0) return digits * power_of_ten(shift);
    const rp_decimal divisor = power_of_ten(rp_smaller(-shift, N_PLACES));
    return digits / divisor + (digits % divisor > 0);
}

/* For a lower bound; an upper one is mirrored by `sign`. */
static rp_decimal least_within(const rp_json *bound, int sign, bool exclusive, bool whole) {
    const bool is_int = rp_json_type_of(bound) == RP_JSON_INT;
    double value = sign * rp_json_double(bound);
    if (!whole) {
        if (exclusive || (is_int && fabs(value) >= 0x1p53)) value = nextafter(value, INFINITY);
        return decimal_at_least(value);
    }
    const rp_decimal one = step_of(true);
    int64_t small;
    uint64_t large;
    if (is_int && rp_json_int(bound, &small)) return ((rp_decimal)small * sign + exclusive) * one;
    if (is_int && rp_json_uint(bound, &large)) return ((rp_decimal)large * sign + exclusive) * one;
    return exclusive ? decimal_at_least(floor(value)) + one : decimal_at_least(ceil(value));
}

void rp_number_range_narrow(rp_number_range *range, const rp_json *bound, bool upper,
                            bool exclusive) {
    const rp_decimal least = least_within(bound, upper ? -1 : 1, exclusive, range->whole);
    if (upper && -least < range->high) range->high = -least;
    if (!upper && least > range->low) range->low = least;
    range->bounded = true;
}

/* A number's digits stand in places, of which POINT come before the point. */
typedef struct {
    rp_grammar_builder *builder;
    int n_places;
    int32_t end;
    int32_t any[N_PLACES + 1]; /* any digits from this place on */
} writer;

static int32_t digit(const writer *w, int low, int high, int32_t next) {
    if (low > high) return RP_FAIL;
    return rp_state_add(w->builder, RP_STATE_RANGE, '0' + low, '0' + high, next);
}

/* What comes before the digit of a place: the point, or the chance to stop. */
static int32_t enter_place(const writer *w, int place, int32_t digits, bool may_stop) {
    if (place == POINT) digits = rp_state_text(w->builder, ".", digits);
    return place >= POINT && may_stop ? rp_state_fork(w->builder, digits, w->end) : digits;
}

/* From this place on, digits whose value is from `low` to `high`, in units of the last place. */
static int32_t write_places(const writer *w, int place, rp_decimal low, rp_decimal high) {
    if (low == 0 && high == power_of_ten(w->n_places - place) - 1) return w->any[place];
    const rp_decimal unit = power_of_ten(w->n_places - place - 1);
    const int first = (int)(low / unit), last = (int)(high / unit);
    const rp_decimal first_high = first == last ? high % unit : unit - 1;
    int32_t digits = digit(w, first, first, write_places(w, place + 1, low % unit, first_high));
    if (first < last) {
        const int32_t top = digit(w, last, last, write_places(w, place + 1, 0, high % unit));
        digits = rp_state_fork(w->builder, digits, top);
        digits =
            rp_state_fork(w->builder, digits, digit(w, first + 1, last - 1, w->any[place + 1]));
    }
    return enter_place(w, place, digits, low == 0);
}

static int length_of(const writer *w, rp_decimal value) {
    int length = 1;
    while (length < POINT && value >= power_of_ten(w->n_places - POINT + length)) length++;
    return length;
}

/* Only the shortest and the longest need their digits compared. */
static int32_t write_magnitudes(const writer *w, rp_decimal low, rp_decimal high) {
    if (low > high) return RP_FAIL;
    const int shortest = length_of(w, low), longest = length_of(w, high);
    if (shortest == longest) return write_places(w, POINT - shortest, low, high);
    const int fraction = w->n_places - POINT;
    int32_t all = write_places(w, POINT - shortest, low, power_of_ten(fraction + shortest) - 1);
    all =
        rp_state_fork(w->builder, all,
                      write_places(w, POINT - longest, power_of_ten(fraction + longest - 1), high));
    int32_t between = RP_FAIL;
    for (int length = longest - 1; length > 0 && longest - shortest > 1; length--) {
        if (length > shortest) between = rp_state_fork(w->builder, between, w->any[POINT]);
        between = digit(w, length == 1, 9, between);
    }
    return rp_state_fork(w->builder, all, between);
}

static int32_t write_exponent(const writer *w) {
    rp_grammar_builder *b = w->builder;
    const int32_t digits = digit(w, 0, 9, rp_grammar_optional(b, digit(w, 0, 9, RP_RETURN)));
    int32_t after = rp_state_fork(b, digits, rp_state_text(b, "+", digits));
    after = rp_state_fork(b, after, rp_state_text(b, "-", digits));
    const int32_t small = rp_state_text(b, "e", after);
    return rp_state_fork(b, small, rp_state_text(b, "E", after));
}

/* From 1e-17 to 9.9e-1, if the magnitudes hold all of these and their mantissas. Without them, a
 * model that means 1e-5 would be stopped at 1. */
static int32_t write_small(const writer *w, rp_decimal low, rp_decimal high) {
    if (w->n_places == POINT || low > 10 || high < power_of_ten(FRACTION + 1) - 1) return RP_FAIL;
    rp_grammar_builder *b = w->builder;
    const int32_t one = digit(w, 1, 9, RP_RETURN);
    const int32_t two =
        rp_state_fork(b, digit(w, 0, 0, one), digit(w, 1, 1, digit(w, 0, 7, RP_RETURN)));
    const int32_t after = rp_state_text(b, "-", rp_state_fork(b, one, two));
    const int32_t small = rp_state_text(b, "e", after);
    const int32_t exponent = rp_state_fork(b, small, rp_state_text(b, "E", after));
    int32_t fraction = RP_FAIL;
    for (int i = 0; i < FRACTION; i++) {
        fraction = digit(w, 0, 9, rp_state_fork(b, fraction, exponent));
    }
    return digit(w, 1, 9, rp_state_fork(b, rp_state_text(b, ".", fraction), exponent));
}

rp_grammar_part rp_number_range_rule(rp_grammar_builder *builder, const rp_number_range *range) {
    writer w = {.builder = builder, .n_places = range->whole ? POINT : N_PLACES, .end = RP_RETURN};
    if (!range->whole && !range->bounded) w.end = rp_grammar_optional(builder, write_exponent(&w));
    w.any[w.n_places] = w.end;
    for (int place = w.n_places - 1; place >= 0; place--) {
        w.any[place] = enter_place(&w, place, digit(&w, 0, 9, w.any[place + 1]), true);
    }
    const rp_decimal step = step_of(range->whole), low = range->low / step,
                     high = range->high / step;
    int32_t negative = write_magnitudes(&w, high < 0 ? -high : 1, -low);
    int32_t positive = write_magnitudes(&w, low > 0 ? low : 0, high);
    if (range->bounded) {
        negative = rp_state_fork(builder, negative, write_small(&w, -high, -low));
        positive = rp_state_fork(builder, positive, write_small(&w, low, high));
    }
    return rp_state_fork(builder, positive, rp_state_text(builder, "-", negative));
}
