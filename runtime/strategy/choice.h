/* What a search works on: a model, its flags, and one way to fill in --recompute and --swap. */
#ifndef TAKT_RUNTIME_STRATEGY_CHOICE_H
#define TAKT_RUNTIME_STRATEGY_CHOICE_H

#include "runtime/strategy/plan.h"

/* What competes for memory. The first three are purposes. */
typedef enum takt_holding {
    TAKT_HOLDING_WEIGHTS,
    TAKT_HOLDING_GRADIENTS,
    TAKT_HOLDING_OPTIMIZER,
    TAKT_HOLDING_INPUTS, /* the activations that a rebuild starts from */
    TAKT_HOLDING_KEPT,   /* those that it would make again */
    TAKT_HOLDING_FROZEN, /* weights that can be read from the model's files again */
    TAKT_HOLDING_COUNT
} takt_holding;

static_assert((int)TAKT_HOLDING_OPTIMIZER == TAKT_PURPOSE_OPTIMIZER &&
                  (int)TAKT_HOLDING_INPUTS == TAKT_PURPOSE_ACTIVATIONS,
              "holdings start like purposes");

static inline bool takt_holding_is_state(unsigned holding)
{
    return holding != TAKT_HOLDING_INPUTS && holding != TAKT_HOLDING_KEPT;
}

/* The kind of swap that it goes by. */
static inline takt_purpose takt_holding_purpose(unsigned holding)
{
    return holding == TAKT_HOLDING_KEPT     ? TAKT_PURPOSE_ACTIVATIONS
           : holding == TAKT_HOLDING_FROZEN ? TAKT_PURPOSE_WEIGHTS
                                            : (takt_purpose)holding;
}

/* What a layer asks for, with activations and times for one microbatch, or all of a rank's. */
typedef struct takt_demand {
    uint64_t time;
    uint64_t rebuild_time; /* on top, if all that is kept were dropped */
    uint64_t bytes[TAKT_HOLDING_COUNT];
    uint64_t working_bytes; /* on top, while a backward pass runs */
    /* Of the frozen weights: those of which only rows are read, and a layer's that stream together.
     */
    uint64_t table_bytes, passing_bytes;
} takt_demand;

typedef struct takt_choice {
    const takt_config *config;
    const takt_graph *graph;
    takt_rates rates;
    uint32_t rank_count, microbatch_count;
    bool limited;    /* in memory, on a rank or on the machine */
    bool may_stream; /* it is limited, and has weights that can stream */

    takt_arena *arena;
    takt_error *error;

    /* Set by takt_choice_assume. The first two stand in for the configuration's. */
    takt_recompute recompute;
    uint32_t swap;
    bool chooses_drops, chooses_swap; /* these are still open, and a limit calls for them */
    takt_demand *layers;              /* [layers], the caller's */
} takt_choice;

takt_status takt_choice_assume(takt_choice *choice, takt_recompute recompute, uint32_t swap);

/* Whether the choice sends a holding to the disk, whatever the room. */
bool takt_choice_swaps(const takt_choice *choice, unsigned holding);

/* Fills a mask, as takt_strategy.dropped, with the drops that the choice fixes. */
void takt_choice_fix_drops(const takt_choice *choice, uint8_t *dropped);

static inline size_t takt_choice_mask_bytes(const takt_choice *choice)
{
    return (size_t)choice->graph->layer_count * choice->microbatch_count;
}

static inline uint32_t takt_most_stages(const takt_config *config)
{
    uint32_t layers = config->model.layer_count;
    return config->model.max_stages ? takt_min32(config->model.max_stages, layers) : layers;
}

#endif
