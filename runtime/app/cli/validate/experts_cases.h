/* What kernel_cases.h offers, for the kernels of a mixture of experts. */
#ifndef TAKT_CLI_VALIDATE_EXPERTS_CASES_H
#define TAKT_CLI_VALIDATE_EXPERTS_CASES_H

#include "runtime/app/cli/validate/kernel_case.h"

#define EXPERTS_KINDS                                                                              \
    TAKT_KERNEL_GROUPED:                                                                           \
    case TAKT_KERNEL_ROUTE:                                                                        \
    case TAKT_KERNEL_ROUTE_BACKWARD:                                                               \
    case TAKT_KERNEL_COMBINE:                                                                      \
    case TAKT_KERNEL_GAINED_SWIGLU:                                                                \
    case TAKT_KERNEL_GAINED_SWIGLU_BACKWARD:                                                       \
    case TAKT_KERNEL_BALANCE

takt_kernel experts_kernel_draw(takt_kernel_kind kind, bool large, uint64_t *state);

/* Makes a case's random inputs valid ones. It leaves other kinds alone. */
kernel_case experts_case_mend(kernel_case test, uint64_t *state);

/* `exact` holds every operand as doubles already. */
double experts_reference(const kernel_case *test, double *const exact[TAKT_KERNEL_OPERANDS]);

#endif
