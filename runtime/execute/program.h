/* One rank's share of one of a plan's programs, bound to addresses and kept in the arena. Its
 * tables never change. */
#ifndef TAKT_RUNTIME_EXECUTE_PROGRAM_H
#define TAKT_RUNTIME_EXECUTE_PROGRAM_H

#include "board/board.h"
#include "runtime/strategy/plan.h"

typedef struct takt_operand {
    uint64_t address; /* an offset in the board's block or the host's slots, or a swap record */
    uint64_t bytes;
} takt_operand;

typedef struct takt_bound_job {
    takt_job job;    /* first_touch counts operands */
    uint16_t dying;  /* a bit for each operand that nothing will read again */
    uint16_t shared; /* and for each that lies in what ranks share */
    uint8_t region;  /* of its last operand: where a store job's tile lies */
} takt_bound_job;

typedef struct takt_program {
    takt_bound_job *jobs; /* lane after lane */
    uint32_t lane_start[TAKT_LANE_COUNT + 1];
    takt_operand *operands;
    takt_kernel *kernels; /* by the graph's operations */
    /* By the graph's weights, where `part` is this rank's shard. Only in a plan's first program. */
    takt_weight_entry *weights;
    uint32_t weight_count;
    takt_plane_entry *planes;
    uint32_t plane_count;
    uint32_t tile_count;  /* of the whole model */
    uint64_t input_bytes; /* of one microbatch */
    bool has_copies;      /* its weights that are not split are counted and saved by another rank */
    bool weighs;          /* the model reads the loss weights */
    bool evaluates;

    /* The host memory that its jobs copy from and to. */
    unsigned char *inputs;     /* each microbatch's planes */
    void *result;              /* a takt_clip_result, or an evaluation's loss for each microbatch */
    unsigned char *host_slots; /* shared by a plan's programs; null unless a device swaps */
    unsigned char *world;      /* what ranks share; null unless it holds weights */
    takt_interval *intervals;  /* of each job in its latest run; null unless it is traced */
} takt_program;

/* One for each of the plan's, for the ranks at this place in the pipeline. */
takt_program *takt_programs_reserve(takt_arena *arena, const takt_plan *plan, uint32_t pp_rank);

/* `world_rank` says whose kernels and whose parts of the weights. */
takt_status takt_programs_bind(takt_program *programs, const takt_plan *plan, uint32_t world_rank,
                               takt_error *error);

static inline uint32_t takt_program_count(const takt_program *program, takt_lane lane)
{
    return program->lane_start[lane + 1] - program->lane_start[lane];
}

static inline const takt_bound_job *takt_program_job(const takt_program *program, takt_lane lane,
                                                     uint32_t index)
{
    return &program->jobs[program->lane_start[lane] + index];
}

#endif
