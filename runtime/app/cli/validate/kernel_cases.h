/* Cases for the kernels, and their exact results. `takt validate` and the test suites share them.
 */
#ifndef TAKT_CLI_VALIDATE_KERNEL_CASES_H
#define TAKT_CLI_VALIDATE_KERNEL_CASES_H

#include "runtime/app/cli/validate/kernel_case.h"

/* Folds a number into a key, as the dropout mask does. */
static inline uint64_t kernel_case_fold(uint64_t key, uint64_t number)
{
    key += number * 0x9e3779b97f4a7c15U;
    return kernel_case_random(&key);
}

/* Gives every input random floats between -1 and 1. */
kernel_case kernel_case_of(takt_kernel kernel, uint64_t *state);

/* A reach is that of examples of random lengths, some under a window. The backward pass gets y and
 * log_sum from a forward run. */
kernel_case kernel_case_of_attention(takt_kernel kernel, uint64_t *state);

/* For the kinds from TAKT_KERNEL_CONVOLVE to TAKT_KERNEL_DELTA_BACKWARD, in the same way. */
kernel_case kernel_case_of_linear_attention(takt_kernel kernel, uint64_t *state);

static inline bool kernel_case_is_linear_attention(takt_kernel_kind kind)
{
    return kind >= TAKT_KERNEL_CONVOLVE && kind <= TAKT_KERNEL_DELTA_BACKWARD;
}

/* An awkward shape with valid inputs, the same on every machine. Threads share a `large` one. */
kernel_case kernel_case_draw(takt_kernel_kind kind, bool large, uint64_t *state);

/* Gives a product, an embedding or a widening random blocks of this type, in a random layout. */
kernel_case kernel_case_store(kernel_case test, takt_weight_type type, uint64_t *state);

/* A case of plain operands that must give the same bits as one of those. */
kernel_case kernel_case_widened(kernel_case test);

static inline bool kernel_case_is_product(takt_kernel_kind kind)
{
    return kind == TAKT_KERNEL_MATMUL || kind == TAKT_KERNEL_GROUPED;
}

static inline bool kernel_case_may_be_stored(takt_kernel_kind kind)
{
    return kernel_case_is_product(kind) || kind == TAKT_KERNEL_EMBED || kind == TAKT_KERNEL_WIDEN;
}

/* The same with the operand that packed examples add: positions, a reach or loss weights; and with
 * the switches that Llama leaves off. For a kind that has none, it is just another case. */
kernel_case kernel_case_draw_packed(takt_kernel_kind kind, bool large, uint64_t *state);

/* How many values an output has, none for an input, and one of them. A clip's result has four. */
size_t kernel_case_result_count(const kernel_case *test, unsigned operand);
double kernel_case_result(const kernel_case *test, unsigned operand, size_t at);

/* A custom kernel has no reference, and a quantised copy means something only to a product. */
static inline bool kernel_case_exists(takt_kernel_kind kind)
{
    return kind != TAKT_KERNEL_CUSTOM && kind != TAKT_KERNEL_QUANTISE;
}

bool kernel_case_follows_dtype(takt_kernel_kind kind);

/* Fills `exact` with each output's values, in plain double arithmetic, and returns the size of
 * the terms that they are made of, which rounding errors are relative to. */
double kernel_reference(const kernel_case *test, double *exact[TAKT_KERNEL_OPERANDS]);

/* A part of that, which gets every operand as doubles. */
double kernel_reference_linear_attention(const kernel_case *test, double *const *exact);

#endif
