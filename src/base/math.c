#include "base/math.h"

#include <math.h>

static const double LN2 = 0.693147180559945309417;
static const double TWO_PI = 6.283185307179586476925;

double rp_math_log(double x) {
    int exponent;
    double m = frexp(x, &exponent);
    if (m < 0.70710678118654752) {
        m *= 2;
        exponent--;
    }
    /* log m = 2 atanh z, with |z| < 0.172 */
    const double z = (m - 1) / (m + 1);
    double sum = 0;
    for (int n = 23; n >= 1; n -= 2) sum = sum * (z * z) + 1.0 / n;
    return exponent * LN2 + 2 * z * sum;
}

double rp_math_exp(double x) {
    const double n = floor(x / LN2 + 0.5), r = x - n * LN2;
    double sum = 1;
    for (int k = 14; k >= 1; k--) sum = 1 + sum * r / k;
    return ldexp(sum, (int)n);
}

void rp_math_sincos_turns(double turns, double *sine, double *cosine) {
    /* Taking away whole quarter turns is exact, so a large angle loses nothing here. */
    const double quarters = floor(4 * turns + 0.5), x = (turns - quarters / 4) * TWO_PI;
    static const double inverse_factorials[] = {1.0,
                                                1.0,
                                                1.0 / 2,
                                                1.0 / 6,
                                                1.0 / 24,
                                                1.0 / 120,
                                                1.0 / 720,
                                                1.0 / 5040,
                                                1.0 / 40320,
                                                1.0 / 362880,
                                                1.0 / 3628800,
                                                1.0 / 39916800,
                                                1.0 / 479001600,
                                                1.0 / 6227020800.0};
    double s = 0, c = 0;
    for (int k = 12; k >= 0; k -= 2) {
        c = inverse_factorials[k] - c * (x * x);
        s = inverse_factorials[k + 1] - s * (x * x);
    }
    s *= x;
    const int quadrant = (int)(quarters - 4 * floor(quarters / 4));
    const double sines[] = {s, c, -s, -c};
    *sine = sines[quadrant];
    *cosine = sines[(quadrant + 1) % 4];
}
