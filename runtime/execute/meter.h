/* Adds up the times of a run's jobs, by kernel and by kind, for a profile. */
#ifndef TAKT_RUNTIME_EXECUTE_METER_H
#define TAKT_RUNTIME_EXECUTE_METER_H

#include "runtime/execute/program.h"
#include "runtime/model/costs.h"

typedef struct takt_timing {
    uint64_t ns, bytes, count;
    uint64_t least_ns; /* of one job */
} takt_timing;

typedef struct takt_kernel_timing {
    uint64_t signature;
    uint32_t operation; /* one that has it */
    takt_timing total;
} takt_kernel_timing;

typedef struct takt_meter {
    uint64_t steps;
    /* A pace is the time of a step's kernels over their planned cost, in 65,536ths. Ranks wait for
     * each other, so a run goes at the pace of its slowest, whose sum stands beside this rank's. */
    uint64_t pace, own_paces, slowest_paces;
    uint32_t kernel_count;
    takt_kernel_timing kernels[TAKT_COSTS_KERNELS + 1]; /* the last takes all that find no place */
    takt_timing shares, writes, reads, sweeps, updates;
    takt_timing fastest_transfer;
    uint16_t places[]; /* by operation: its entry in `kernels` plus one, or 0 until it has run */
} takt_meter;

static inline uint64_t takt_per_mebibyte(uint64_t ns, uint64_t bytes)
{
    return takt_scale(ns, 1 << 20, bytes);
}

/* Null without config.trace. */
takt_meter *takt_meter_reserve(takt_arena *arena, const takt_plan *plan);

/* Takes in the intervals of a step that has ended. `meter` may be null. */
void takt_meter_add(takt_meter *meter, const takt_program *program);

#endif
