/* A strategy under construction, and what it is built from. */
#ifndef TAKT_RUNTIME_STRATEGY_CANDIDATE_H
#define TAKT_RUNTIME_STRATEGY_CANDIDATE_H

#include "runtime/strategy/choice.h"

/* One way of meeting a limit. */
typedef struct takt_policy {
    uint8_t favours[TAKT_HOLDING_COUNT]; /* holdings, in the order in which they get memory */
    bool spills;                         /* what gets none may go to the disk */
    bool drops;                          /* activations that get none may be recomputed */
    bool early;                          /* where the choice is takt's: rebuild in idle time */
    bool thorough;                       /* the planner gets its full effort */
    bool holds_frozen; /* frozen weights get memory before what could be recomputed */
    uint32_t lead;     /* as takt_strategy.swap_lead */
} takt_policy;

enum {
    TAKT_SPILL_POLICIES = 4,
    TAKT_SPILL_LEAD = 4
};

takt_policy takt_policy_in_memory(bool drops);
takt_policy takt_policy_on_disk(unsigned index);

/* How the layers become stages. The first three are for the planner. */
typedef struct takt_staging {
    uint32_t chunks; /* 0 until it has been chosen */
    takt_placement placement;
    uint32_t dropped_share; /* of TAKT_SWAP_ALL */
    const uint32_t *split;  /* as takt_strategy.stage_start; null leaves it to the estimates */
} takt_staging;

/* The memory that a candidate may plan with. */
typedef struct takt_allowance {
    uint64_t *room;       /* [ranks]: by the estimates */
    uint64_t *budget;     /* [ranks]: for the swap pass */
    uint64_t limit_bytes; /* what the limits leave a rank, by the latest candidate */
} takt_allowance;

/* Its arrays lie in scratch memory until it has been judged. */
typedef struct takt_candidate {
    const takt_policy *policy;
    const takt_allowance *allowance;
    takt_strategy strategy;
    takt_recompute recompute;
    uint32_t *stage_start; /* these two are the strategy's */
    uint8_t *dropped;
    uint32_t *in_flight;       /* [stages]: the most microbatches between forward and backward */
    uint64_t *activation_room; /* [ranks] */
    bool hopeless;             /* what it cannot shed is far beyond the limit */
    uint64_t work;             /* that building it took, in jobs lowered */
} takt_candidate;

/* Sets one for each rank, from the stages' layers and in_flight. */
void takt_candidate_demands(const takt_choice *choice, const takt_candidate *candidate,
                            takt_demand *demands);

/* Whether it may leave a holding out of memory, and whether by recomputing activations. */
bool takt_candidate_sheds(const takt_choice *choice, const takt_candidate *candidate,
                          unsigned holding);
bool takt_candidate_drops(const takt_choice *choice, const takt_candidate *candidate);

#endif
