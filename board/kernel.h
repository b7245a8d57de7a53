/* What can be said of a kernel without running it, on any board. */
#ifndef TAKT_BOARD_KERNEL_H
#define TAKT_BOARD_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include "board/descriptor.h"

/* All that differs from step to step. It lies in the board's block and is uploaded as a step
 * begins, so the jobs themselves never change. */
typedef struct takt_step_numbers {
    uint64_t seed, step;
    uint64_t dropout_key; /* of those two */
    double learnt_tokens; /* as in takt_kernel_call */
    takt_step_rates rates;
} takt_step_numbers;

/* Where a kernel finds its data. All pointers are into the block. */
typedef struct takt_board_call {
    void *operands[TAKT_KERNEL_OPERANDS];
    const takt_step_numbers *numbers;
    uint64_t first_sequence; /* as in takt_kernel_call */
} takt_board_call;

takt_step_numbers takt_step_numbers_of(uint64_t seed, uint64_t step, double learnt_tokens,
                                       takt_step_rates rates);

/* The same operands, with the rest of the call written to *numbers. */
takt_board_call takt_board_call_of(const takt_kernel_call *call, takt_step_numbers *numbers);

/* A word such as "matmul", a custom kernel's own name, or "unknown". Never null. */
const char *takt_kernel_name(const takt_kernel *kernel);

/* Parts of the descriptor. The second is false for an impossible kernel. */
uint64_t takt_kernel_flops(const takt_kernel *kernel);
bool takt_kernel_uses(const takt_kernel *kernel, takt_operand_use uses[TAKT_KERNEL_OPERANDS]);

/* Turns a counted kernel and its call into the plain ones for this count, which need no more
 * workspace. False if that leaves nothing to run. */
bool takt_kernel_shorten(takt_kernel *kernel, takt_board_call *call, uint32_t count);

/* Whether it multiplies in 16 bits, or quantises for that: a product or attention, of such a dtype.
 */
bool takt_kernel_is_narrow(const takt_kernel *kernel);

/* A nominal machine, for planning. */
typedef struct takt_machine_speeds {
    uint32_t flops_per_ns[TAKT_ARITHMETIC_KINDS][TAKT_DTYPE_COUNT]; /* 0 for one that it lacks */
    uint32_t bytes_per_ns;
} takt_machine_speeds;

/* It has AVX2, and so gains nothing from bf16. */
takt_machine_speeds takt_nominal_core(void);

/* The longer of the kernel's arithmetic and its traffic. */
uint64_t takt_kernel_time_ns(const takt_kernel *kernel, const takt_machine_speeds *speeds);

/* An estimate for planning, at least 1. It assumes a nominal core, so all machines agree. */
uint64_t takt_kernel_cost_ns(const takt_kernel *kernel, uint32_t threads);

#endif
