/* Loops of nothing but one multiplying instruction, in which none waits for another. */
#ifndef TAKT_CLI_BENCH_PEAK_LOOPS_H
#define TAKT_CLI_BENCH_PEAK_LOOPS_H

#include "takt_kernel.h"

typedef struct peak_loop {
    const char *isa; /* as the board names it */
    bool only_int16;
    const char *instruction;
    double (*burst)(void); /* some tens of microseconds; returns its operations */
} peak_loop;

/* Null if there is none. A board must have been opened with this instruction set and dtype in this
 * process, which shows that the CPU has it and gets the system's leave to use AMX. */
const peak_loop *peak_loop_for(const char *isa, takt_dtype dtype);

#endif
