/* base/math.h: the elementary functions on the way to a logit or a sample. libm's differ between
 * systems; these use only operations that IEEE 754 defines to the bit. */
#ifndef RP_BASE_MATH_H
#define RP_BASE_MATH_H

/* Natural logarithm of a positive, finite number, to about 1e-15. */
double rp_math_log(double x);

/* e^x, to about 1e-15, for |x| < 700. */
double rp_math_exp(double x);

/* Sine and cosine of an angle given in whole turns. */
void rp_math_sincos_turns(double turns, double *sine, double *cosine);

#endif
