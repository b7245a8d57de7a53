/* One case of a kernel, and running it. kernel_case.c runs it on a probe, for `takt validate`. The
 * test suites define the first two functions in ways of their own. */
#ifndef TAKT_CLI_VALIDATE_KERNEL_CASE_H
#define TAKT_CLI_VALIDATE_KERNEL_CASE_H

#include "takt_probe.h"

/* A kernel, with its operands' contents in `call`. */
typedef struct kernel_case {
    takt_kernel kernel;
    takt_kernel_call call;
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    unsigned alias; /* if not 0, this input lies in the same bytes as operand 0 */
} kernel_case;

/* Zeroed memory that lasts as long as the case in hand, and the case as it is after a run. */
void *kernel_case_memory(size_t bytes);
kernel_case kernel_case_run(const kernel_case *before);

/* Opens the probe for this process. Close it whatever this returns; *error must last until then. */
takt_status kernel_case_open(takt_probe_settings settings, takt_error *error);
void kernel_case_close(void);

/* Gives back the memory of the case in hand. */
void kernel_case_forget(void);

/* The first failure of a run. */
takt_status kernel_case_status(void);

/* SplitMix64: the next number of the sequence in *state. */
static inline uint64_t kernel_case_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

#endif
