/* Runs kernels on test data, in memory that shows any access outside their operands. */
#ifndef TAKT_TEST_BOARD_KERNEL_RIG_H
#define TAKT_TEST_BOARD_KERNEL_RIG_H

#include "board/host/kernels/kernels.h"

/* Besides the names that takt_host_kernels_open takes. */
#define TEST_BASELINE "portable baseline"
#define TEST_STAND_IN "avx512 stand-in"
void test_run_avx512_stand_in(const struct takt_work *work);

/* A kernel, with its operands' contents in `call`. */
typedef struct kernel_case {
    takt_kernel kernel;
    takt_kernel_call call;
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    unsigned alias; /* if not 0, this input lies in the same bytes as operand 0 */
} kernel_case;

bool kernel_rig_has(const char *isa);

/* The case as it is after the run. Fails the test if the kernel wrote what it should not. */
kernel_case kernel_rig_run(const kernel_case *before, const char *isa, uint32_t threads);

/* Gives every input random floats between -1 and 1. */
kernel_case kernel_case_of(takt_kernel kernel, uint64_t *state);

/* The backward pass gets y and log_sum from a forward run. */
kernel_case kernel_case_of_attention(takt_kernel kernel, uint64_t *state);

/* An awkward shape with valid inputs, the same on every machine. Threads share a `large` one. */
kernel_case kernel_case_draw(takt_kernel_kind kind, bool large, uint64_t *state);

/* Fills `exact` with each output's values, in plain double arithmetic, and returns the size of
 * the terms that they are made of, which rounding errors are relative to. */
double kernel_reference(const kernel_case *test, double *exact[TAKT_KERNEL_OPERANDS]);

#endif
