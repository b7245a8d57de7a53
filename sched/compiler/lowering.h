/* The state of lowering one rank: appends jobs, and finds or makes their buffers. */
#ifndef TAKT_SCHED_COMPILER_LOWERING_H
#define TAKT_SCHED_COMPILER_LOWERING_H

#include "sched/compiler/passes.h"

/* The maps hold a buffer's number plus one, and 0 until its first use. */
typedef struct takt_lowering {
    const takt_step_plan *plan;
    const takt_graph *graph;
    const takt_schedule *schedule;
    const takt_timetable *timetable;
    uint32_t rank;
    /* Lowering runs twice: the first time the tables are null, and it only counts. */
    takt_rank_plan *out;

    uint32_t *layer_rank;    /* [layers] */
    uint32_t *tensor_base;   /* [layers]: where a layer's tensors start in `tensors` */
    uint32_t *weight_passes; /* [layers]: how many have been lowered */
    uint32_t *tensors;       /* [this rank's tensors, microbatches] */
    uint32_t *flows;         /* [layers, 3, microbatches]: a layer's input, its gradient and twin */
    uint32_t *values;        /* [weights] */
    uint32_t *gradients;     /* [weights] */
    uint32_t *wholes;        /* [weights, 2]: with replicas, all shards of the two above together */
    uint32_t *moments;       /* [tiles, 2] */
    uint32_t *constants;     /* [constants] */
    uint32_t inputs, sums, result;
    int64_t swap_credit[TAKT_SWAP_KINDS];

    takt_job label; /* the action, stage, layer, pass and microbatch that new jobs carry */
    uint64_t clock;
    bool derives; /* the latest derived tensor that was met was new */
    uint32_t next_transfer;
    uint32_t first_held_send; /* jobs of these kinds from here on have not been retired */
    uint32_t first_held_scatter;
} takt_lowering;

/* Appends a job with the current label. */
void takt_lower_job(takt_lowering *lowering, takt_job_kind kind, uint32_t subject, uint32_t part,
                    uint64_t cost);

/* Gives the latest job a flag, or an operand. */
void takt_lower_flag(takt_lowering *lowering, unsigned flag);
void takt_lower_touch(takt_lowering *lowering, uint32_t buffer, uint32_t mode, uint64_t offset,
                      uint64_t bytes);

/* The buffer in a map's entry, made if there is none yet. */
uint32_t takt_lower_buffer(takt_lowering *lowering, uint32_t *entry, takt_purpose purpose,
                           uint64_t bytes, bool persistent);

/* As above, for a buffer that is added to: a new one gets a job that zeroes it. */
uint32_t takt_lower_accumulator(takt_lowering *lowering, uint32_t *entry, takt_purpose purpose,
                                uint64_t bytes);

/* As takt_lower_job, for one that moves this much over the link. */
void takt_lower_link_job(takt_lowering *lowering, takt_job_kind kind, uint32_t subject,
                         uint32_t part, uint64_t bytes);

/* A send or a receive of a whole buffer. */
void takt_lower_transfer(takt_lowering *lowering, bool sends, uint32_t peer, uint32_t stamp,
                         uint32_t buffer, uint64_t bytes);

/* Keeps the buffers of this kind's jobs from tick *first on reserved up to the latest job. */
void takt_lower_retire(takt_lowering *lowering, takt_job_kind kind, uint32_t *first);

static inline bool takt_lower_looks_up(const takt_lowering *lowering, uint32_t weight)
{
    return lowering->graph->weights[weight].lookup_plane > 0 &&
           takt_plan_streams(lowering->plan, weight);
}

/* For such a use: a buffer for the present microbatch's. */
uint32_t takt_lower_rows(takt_lowering *lowering, uint32_t *entry, uint32_t weight);

/* This replica's shard of a weight, and of its gradient, which may be a part of a buffer. */
uint32_t takt_lower_value(takt_lowering *lowering, uint32_t weight);
takt_touch takt_lower_gradient(takt_lowering *lowering, uint32_t weight);

/* The same as the layer's operations see them. With one replica they are the shards. */
uint32_t takt_lower_whole_value(takt_lowering *lowering, uint32_t weight);
takt_touch takt_lower_whole_gradient(takt_lowering *lowering, uint32_t weight);

/* The tiles' sums of squares, then the microbatches' losses, as doubles. */
uint32_t takt_lower_sums(takt_lowering *lowering);

#endif
