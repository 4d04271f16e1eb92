#include "grammar/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINT = 20, FRACTION = 18, N_PLACES = POINT + FRACTION };

/* Of a run of digits that no bound limits, and of an exponent. Any number stays a finite double. */
enum { MAX_DIGITS = 100, MAX_EXPONENT = 307 };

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
    return (rp_number_range){-largest, largest, whole, -INFINITY, INFINITY, false};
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
    if (upper) range->most = fmin(range->most, rp_json_double(bound));
    if (!upper) range->least = fmax(range->least, rp_json_double(bound));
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

/* From 0 to `most` digits, and then `next`. */
static int32_t more_digits(const writer *w, int most, int32_t next) {
    int32_t start = next;
    while (most-- > 0) start = rp_state_fork(w->builder, digit(w, 0, 9, start), next);
    return start;
}

/* For numbers of up to `length` digits before the point. `last` follows the last place. */
static writer make_writer(rp_grammar_builder *builder, bool whole, int length, int32_t last,
                          int32_t end) {
    writer w = {.builder = builder, .n_places = whole ? POINT : N_PLACES, .end = end};
    w.any[w.n_places] = last;
    for (int place = w.n_places - 1; place >= POINT - length; place--) {
        w.any[place] = enter_place(&w, place, digit(&w, 0, 9, w.any[place + 1]), true);
    }
    return w;
}

/* One digit may have a zero before it, as in 1e-05. */
static int32_t write_exponent_digits(const writer *w, int low, int high) {
    const int32_t padded = digit(w, low, rp_smaller(high, 9), RP_RETURN);
    return rp_state_fork(w->builder, write_magnitudes(w, low, high),
                         padded == RP_FAIL ? RP_FAIL : digit(w, 0, 0, padded));
}

static int32_t write_exponent(rp_grammar_builder *b, int low, int high) {
    const writer w = make_writer(b, true, 3, RP_RETURN, RP_RETURN);
    const int32_t up = write_exponent_digits(&w, rp_larger(low, 0), high);
    const int32_t down = write_exponent_digits(&w, rp_larger(-high, 1), -low);
    const int32_t sign = rp_state_fork(b, rp_state_text(b, "+", up), rp_state_text(b, "-", down));
    const int32_t after = rp_state_fork(b, up, sign), small = rp_state_text(b, "e", after);
    return rp_state_fork(b, small, rp_state_text(b, "E", after));
}

/* The numbers of one sign, without it. */
typedef struct {
    rp_decimal low, high;
    double least, most;
} magnitudes;

static int32_t write_mantissas(rp_grammar_builder *b, rp_decimal low, rp_decimal high,
                               int low_exponent, int high_exponent) {
    if (low > high || low_exponent > high_exponent) return RP_FAIL;
    const int32_t exponent = write_exponent(b, low_exponent, high_exponent);
    const writer w = make_writer(b, false, 1, exponent, exponent);
    return write_magnitudes(&w, low, high);
}

/* Numbers such as 2.5e-3. Without them, a model that means that would be stopped at 2.5. A first
 * digit is offered only if a plain number can start with it: where a score is at most 1, a model
 * that starts on 95 is better turned to 0.95 than made to go on with an exponent. */
static int32_t write_scientific(rp_grammar_builder *b, magnitudes m) {
    const rp_decimal one = power_of_ten(FRACTION), ten = 10 * one;
    if (m.high < one || m.low > m.high) return RP_FAIL;
    const rp_decimal largest = (m.high < ten ? (m.high / one + 1) * one : ten) - 1;
    int first = MAX_EXPONENT, last = -MAX_EXPONENT; /* the exponents that take any mantissa */
    int32_t all = RP_FAIL;
    for (int exponent = -FRACTION; exponent < POINT; exponent++) {
        const rp_decimal begin = power_of_ten(FRACTION + exponent), end = 10 * begin;
        if (m.low >= end || m.high < begin) continue;
        const rp_decimal scale = power_of_ten(abs(exponent));
        rp_decimal low = m.low > begin ? m.low : begin, high = m.high < end ? m.high : end;
        low = exponent < 0 ? low * scale : (low + scale - 1) / scale;
        high = exponent < 0 ? high * scale : high / scale;
        if (low == one && high >= largest) {
            first = rp_smaller(first, exponent);
            last = exponent;
        } else {
            high = high < largest ? high : largest;
            all = rp_state_fork(b, all, write_mantissas(b, low, high, exponent, exponent));
        }
    }
    /* Beyond the places, the bounds are doubles. The margin covers the logarithm's rounding. */
    if (first == -FRACTION) {
        const double lowest = m.least > 0 ? ceil(log10(m.least) + 1e-9) : -MAX_EXPONENT;
        first = rp_smaller(first, (int)fmax(lowest, -MAX_EXPONENT));
    }
    if (last == POINT - 1) {
        last = rp_larger(last, (int)fmin(floor(log10(m.most) - 1e-9) - 1, MAX_EXPONENT));
    }
    return rp_state_fork(b, all, write_mantissas(b, one, largest, first, last));
}

/* The exponents under which this digit is one of the integers; none if `first` is above `last`. */
typedef struct {
    int first, last;
} exponents;

static exponents exponents_of(int mantissa, magnitudes m) {
    exponents found = {POINT, -1};
    for (int exponent = 0; exponent < POINT; exponent++) {
        const rp_decimal value = mantissa * power_of_ten(FRACTION + exponent);
        if (value >= m.low) found.first = rp_smaller(found.first, exponent);
        if (value <= m.high) found.last = exponent;
    }
    if (isinf(m.most) && m.low <= m.high) found.last = MAX_DIGITS - 1;
    return found;
}

/* Integers such as 5e6, which would otherwise be stopped at 5. A point is not offered: a model that
 * means 2.5 would then have to go on with an exponent. */
static int32_t write_powers(const writer *w, magnitudes m) {
    int32_t all = RP_FAIL;
    for (int low = 1, high = 1; low <= 9; low = ++high) {
        const exponents e = exponents_of(low, m);
        for (; high < 9; high++) {
            const exponents next = exponents_of(high + 1, m);
            if (next.first != e.first || next.last != e.last) break;
        }
        if (e.first > e.last || e.last == 0) continue;
        const int32_t exponent = write_exponent(w->builder, e.first, e.last);
        all = rp_state_fork(w->builder, all, digit(w, low, high, exponent));
    }
    return all;
}

static int32_t write_side(const writer *w, magnitudes m, const rp_number_range *range) {
    rp_grammar_builder *b = w->builder;
    const rp_decimal step = step_of(range->whole);
    int32_t all = write_magnitudes(w, m.low > 0 ? m.low / step : 0, m.high / step);
    if (isinf(m.most) && m.low <= m.high) {
        int32_t longer = more_digits(w, MAX_DIGITS - POINT - 1, w->any[POINT]);
        for (int i = POINT; i >= 0; i--) longer = digit(w, i == 0, 9, longer);
        all = rp_state_fork(b, all, longer);
    }
    if (!range->whole) return rp_state_fork(b, all, write_scientific(b, m));
    return range->has_powers ? rp_state_fork(b, all, write_powers(w, m)) : all;
}

rp_grammar_part rp_number_range_rule(rp_grammar_builder *builder, const rp_number_range *range) {
    const bool is_free = isinf(range->least) && isinf(range->most);
    int32_t end = RP_RETURN, last = RP_RETURN;
    if (is_free && !range->whole) {
        end = rp_grammar_optional(builder, write_exponent(builder, -99, 99));
        last = more_digits(&(writer){.builder = builder}, MAX_DIGITS - FRACTION, end);
    }
    const writer w = make_writer(builder, range->whole, POINT, last, end);
    const magnitudes above = {range->low, range->high, range->least, range->most};
    const magnitudes below = {-range->high, -range->low, -range->most, -range->least};
    const int32_t positive = write_side(&w, above, range);
    int32_t negative = is_free ? positive : RP_FAIL;
    if (!is_free && range->low < 0) negative = write_side(&w, below, range);
    return rp_state_fork(builder, positive, rp_state_text(builder, "-", negative));
}
