/* The search for what the flags leave open, shared by its parts:
 *
 *     strategy.c         which orders and tactics are tried, and the refusal of a limit
 *     strategy_trial.c   builds one candidate, compiles it, and keeps the best
 *     strategy_order.c   the schedule: given, named or planned
 *     strategy_split.c   which layers make a stage
 *     strategy_room.c    what gets a rank's memory, and what goes to the disk
 *     strategy_drop.c    what is recomputed, and when
 *
 * Estimates only steer. Every verdict comes from a compiled plan and its exact bytes. */
#ifndef TAKT_RUNTIME_STRATEGY_H
#define TAKT_RUNTIME_STRATEGY_H

#include "runtime/compiled.h"
#include "sched/replay.h"

/* What competes for memory. The first three are purposes. */
typedef enum takt_holding {
    TAKT_HOLDING_WEIGHTS,
    TAKT_HOLDING_GRADIENTS,
    TAKT_HOLDING_OPTIMIZER,
    TAKT_HOLDING_INPUTS, /* the activations that a rebuild starts from */
    TAKT_HOLDING_KEPT,   /* those that it would make again */
    TAKT_HOLDING_COUNT
} takt_holding;

/* What a layer asks for, with activations and times for one microbatch, or all of a rank's. */
typedef struct takt_demand {
    uint64_t time;
    uint64_t rebuild_time; /* on top, if all that is kept were dropped */
    uint64_t bytes[TAKT_HOLDING_COUNT];
    uint64_t working_bytes; /* on top, while a backward pass runs */
} takt_demand;

typedef struct takt_order {
    takt_schedule schedule; /* without actions where the planner makes them */
    uint32_t least_chunks;  /* for the planner */
    uint32_t most_chunks;
} takt_order;

/* One way of meeting a limit. */
typedef struct takt_tactic {
    uint8_t favours[TAKT_HOLDING_COUNT]; /* holdings, in the order in which they get memory */
    bool spills;                         /* what gets none may go to the disk */
    bool drops;                          /* activations that get none may be recomputed */
    bool early;                          /* where the choice is takt's: rebuild in idle time */
    bool thorough;                       /* the planner gets its full effort */
    uint32_t lead;
} takt_tactic;

/* What the planner is asked for. */
typedef struct takt_request {
    uint32_t chunks; /* 0 until it has been chosen */
    takt_placement placement;
    uint32_t dropped_share; /* of TAKT_SWAP_ALL */
} takt_request;

/* A strategy under construction. Its arrays lie in scratch memory until the trial ends. */
typedef struct takt_draft {
    takt_strategy strategy;
    const takt_tactic *tactic;
    uint32_t *stage_start;
    uint32_t *in_flight; /* [stages]: the most microbatches between forward and backward */
    uint8_t *dropped;
    uint64_t *activation_room; /* [ranks] */
    takt_recompute recompute;
    bool hopeless; /* what it cannot shed is far beyond the limit */
} takt_draft;

typedef struct takt_outcome {
    uint64_t makespan;
    uint64_t written_bytes;
    uint64_t arena_bytes; /* of the largest rank */
    uint64_t jobs;
    bool fits;
    bool would_win; /* if it fitted */
    bool drops;
    bool skipped; /* as hopeless or tried before; nothing else is set */
} takt_outcome;

enum {
    TAKT_CHOOSER_TRIALS = 192
};

typedef struct takt_chooser {
    takt_plan *plan;
    const takt_config *config;
    const takt_graph *graph;
    takt_arena *arena;
    takt_error *error;
    takt_rates rates;
    uint32_t rank_count;
    uint32_t microbatch_count;
    uint64_t limit_bytes; /* UINT64_MAX for none */
    bool chooses_drops;
    bool chooses_swap;
    bool tries_all; /* hopeless drafts too */
    takt_demand *layers;

    /* By rank. What a trial may plan with: by the estimates, and for the swap pass. */
    uint64_t *room;
    uint64_t *budget;
    /* By rank. What the latest trial took: in all, at the buffers' peak, and beside their block. */
    uint64_t *arena_bytes;
    uint64_t *live_bytes;
    uint64_t *fixed_bytes;

    uint64_t tried[TAKT_CHOOSER_TRIALS]; /* hashes */
    uint32_t trial_count;
    uint64_t compiled_jobs;

    takt_strategy best; /* with arrays of its own */
    uint32_t *best_stage_start;
    uint8_t *best_dropped;
    uint64_t *best_budget;
    takt_recompute best_recompute;
    takt_outcome best_outcome;
    uint64_t fastest;   /* of all that fit */
    uint64_t ceiling;   /* nothing slower is taken */
    takt_usage largest; /* the largest rank's, in the latest trial */
} takt_chooser;

static inline uint32_t takt_most_stages(const takt_config *config)
{
    uint32_t layers = config->model.layer_count;
    return config->model.max_stages ? takt_min32(config->model.max_stages, layers) : layers;
}

/* strategy_trial.c */
bool takt_trials_reserve(takt_chooser *chooser);
takt_status takt_draft_build(takt_chooser *chooser, const takt_order *order, takt_request *request,
                             takt_draft *draft);
takt_status takt_trial_run(takt_chooser *chooser, const takt_order *order,
                           const takt_tactic *tactic, takt_request *request, takt_outcome *outcome);

/* strategy_order.c. The first sets plan->schedule_name; for `auto` it gives the plain order. */
bool takt_order_is_open(const takt_config *config);
takt_status takt_order_first(takt_chooser *chooser, takt_order *order);
takt_status takt_order_follow(takt_chooser *chooser, const takt_order *order, takt_draft *draft);
takt_status takt_order_plan(takt_chooser *chooser, const takt_order *order, takt_request *request,
                            takt_draft *draft);

/* strategy_split.c. Sets stage_start from the stages' ranks and in_flight. */
takt_status takt_split_choose(takt_chooser *chooser, takt_draft *draft);

/* strategy_room.c */
takt_status takt_demands_of_layers(takt_chooser *chooser);
void takt_demands_of_ranks(const takt_chooser *chooser, const takt_draft *draft,
                           takt_demand *demands);
/* Whether the draft may leave a holding out of memory, and whether by recomputing it. */
bool takt_draft_sheds(const takt_chooser *chooser, const takt_draft *draft, unsigned holding);
bool takt_draft_drops(const takt_chooser *chooser, const takt_draft *draft);
/* Sets what swaps, and activation_room. */
takt_status takt_room_share(takt_chooser *chooser, takt_draft *draft);

/* strategy_drop.c. The first fills the mask with what the configuration fixes. */
void takt_drops_fix(const takt_chooser *chooser, uint8_t *dropped);
/* Adds the least drops that fit activation_room, and then the R actions. */
takt_status takt_drops_choose(takt_chooser *chooser, takt_draft *draft);
/* By the draft's mask, with `dropped_share` of the rest dropped too. Null if scratch runs out. */
takt_costs takt_draft_costs(const takt_chooser *chooser, const takt_draft *draft,
                            uint32_t dropped_share);

#endif
