/* Elementary functions whose bits depend on neither the C library nor the CPU. Public.
 *
 * Each is within 2 units in the last place, and treats infinities, zeros and NaN as C does.
 * They expect rounding to nearest, and their results never change between releases. */
#ifndef TAKT_MATH_H
#define TAKT_MATH_H

#ifdef __cplusplus
extern "C" {
#endif

double takt_exp(double x);
double takt_ln(double x); /* the natural logarithm; takt_log is where messages go */
double takt_pow(double base, double exponent);

/* NaN beyond +-2^40. */
double takt_sin(double x);
double takt_cos(double x);

#ifdef __cplusplus
}
#endif
#endif
