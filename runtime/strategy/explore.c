#include "runtime/strategy/explore.h"

#include <string.h>

#include "runtime/model/config.h"
#include "runtime/model/costs.h"
#include "runtime/strategy/memory.h"
#include "sched/planner/patterns.h"

enum {
    MOST_CHUNKS = 3, /* but for gpipe with thin stages */
    MOST_ORDERS = 28,
    MOST_WAVES = 3,
    SWAP_SETS = 1 << TAKT_SWAP_KINDS,
    /* Work in jobs lowered, past which only the first orders are searched, and past which only the
     * planner and the best order are varied. */
    ORDER_WORK_LIMIT = 8000000,
    WORK_LIMIT = 3000000,
    FIRST_ORDERS = 3,
    SWAP_ORDERS = 2,   /* that are tried with each named set of kinds to swap */
    BYTES_DIVISOR = 16 /* the leanest plans of one order differ by less than this part */
};

/* An order to search. */
typedef struct entry {
    const char *name; /* null for the planner's, or with `given` for the flags' */
    uint32_t chunks;
    uint32_t wave; /* of gpipe, if it takes fewer microbatches at a time than all */
    bool given;
    bool settled;   /* no other recompute or swap can improve on it */
    uint64_t score; /* its best so far, in the goal's unit */
    uint64_t hash;  /* of its actions */
} entry;

/* One pass over the orders, for one goal. */
typedef struct tour {
    takt_explorer *explorer;
    takt_judge *judge;
    entry orders[MOST_ORDERS];
    uint32_t count;
} tour;

static void add_named(tour *self, const char *name, uint32_t chunks)
{
    const takt_config *config = self->judge->choice->config;
    bool fits = (uint64_t)chunks * config->pp <= takt_most_stages(config);
    bool is_first = strcmp(name, takt_order_plain(config)) == 0 &&
                    chunks == self->explorer->first.schedule.chunk_count;
    if (fits && !is_first && takt_schedule_takes_chunks(name, chunks) &&
        (!config->chunks || config->chunks == chunks)) {
        assert(self->count < MOST_ORDERS);
        self->orders[self->count++] = (entry){.name = name, .chunks = chunks};
    }
}

/* Those that usually win go first, which spares the others most of their candidates. */
static void list_orders(tour *self)
{
    const takt_choice *choice = self->judge->choice;
    const takt_config *config = choice->config;
    bool open = takt_order_is_open(config);
    self->count = open && choice->rank_count > 1;
    self->orders[self->count++].given = true;
    if (!open) {
        return;
    }
    /* Every microbatch through one thin stage at a time moves each weight once in a pass. */
    uint32_t thin = takt_most_stages(config) / choice->rank_count;
    if ((takt_config_may_swap(config) || choice->may_stream) && !config->chunks &&
        thin > MOST_CHUNKS) {
        add_named(self, "gpipe", thin);
    }
    /* Where the inputs of all do not fit, those of a half or a quarter may. */
    uint32_t wave = choice->microbatch_count;
    for (unsigned i = 0;
         choice->may_stream && !config->chunks && thin > 1 && i < MOST_WAVES && wave > 2; i++) {
        wave = (wave + 1) / 2;
        self->orders[self->count++] = (entry){.name = "gpipe", .chunks = thin, .wave = wave};
    }
    for (uint32_t chunks = 1; chunks <= (config->chunks ? 1 : MOST_CHUNKS); chunks++) {
        for (unsigned i = 0; takt_schedule_name(i); i++) {
            add_named(self, takt_schedule_name(i), config->chunks ? config->chunks : chunks);
        }
    }
}

/* What no order can get below, from the work and the state that the choice in hand leaves. */
static uint64_t floor_of(const takt_judge *judge)
{
    const takt_choice *choice = judge->choice;
    const takt_config *config = choice->config;
    bool rebuilds = !config->recompute_mask && (choice->recompute == TAKT_RECOMPUTE_FULL ||
                                                choice->recompute == TAKT_RECOMPUTE_ADVANCE);
    uint32_t swap = choice->chooses_swap ? SWAP_SETS - 1 : choice->swap;
    unsigned planes = (swap & TAKT_SWAP_WEIGHTS ? 0U : 1U) +
                      (swap & TAKT_SWAP_GRADIENTS ? 0U : 1U) +
                      (swap & TAKT_SWAP_OPTIMIZER ? 0U : 2U);
    uint64_t state = 0;
    for (uint32_t i = 0; i < choice->graph->layer_count; i++) {
        state += choice->layers[i].bytes[TAKT_HOLDING_OPTIMIZER] / 2 * planes;
    }
    state = state / choice->rank_count * (judge->total_bytes ? takt_machine_ranks(config) : 1);
    if (judge->goal == TAKT_GOAL_BYTES) {
        return state;
    }
    if (state > (judge->total_bytes ? judge->total_bytes : judge->arena_limit_bytes)) {
        return UINT64_MAX;
    }
    uint64_t work = 0;
    for (uint32_t i = 0; i < choice->graph->operation_count; i++) {
        const takt_graph_operation *operation = &choice->graph->operations[i];
        work += operation->collective || !operation->needed
                    ? 0
                    : operation->cost << (rebuilds && operation->rebuilds);
    }
    return takt_scale(work, choice->microbatch_count, choice->rank_count);
}

static uint64_t score_to_beat(const takt_judge *judge)
{
    return judge->goal == TAKT_GOAL_BYTES ? judge->least_bytes
           : judge->best.outcome.fits     ? judge->best.outcome.makespan
                                          : UINT64_MAX;
}

/* One rank has no idle time for another order or an early rebuild to fill, so it gets less. */
static bool is_spent(const takt_judge *judge, uint64_t limit)
{
    return judge->work > (judge->choice->rank_count == 1 ? limit / 6 : limit);
}

static bool is_over(const takt_judge *judge)
{
    return judge->goal == TAKT_GOAL_BYTES && judge->best.outcome.fits;
}

/* On few ranks or microbatches, several names give the same actions. */
static bool is_twin(const tour *self, entry *own, const takt_schedule *schedule)
{
    uint64_t hash = takt_schedule_hash(schedule);
    for (uint32_t i = 0; i < self->count; i++) {
        if (&self->orders[i] != own && self->orders[i].hash == hash) {
            return true;
        }
    }
    own->hash = hash;
    return false;
}

static takt_status search(const tour *self, entry *own, takt_recompute recompute, uint32_t swap)
{
    takt_judge *judge = self->judge;
    const takt_choice *choice = judge->choice;
    const takt_config *config = choice->config;
    takt_status status = takt_choice_assume(&self->explorer->choice, recompute, swap);
    if (status != TAKT_OK || is_over(judge) || floor_of(judge) >= score_to_beat(judge)) {
        return status;
    }
    uint64_t mark = choice->arena->used;
    takt_order order = own->given ? self->explorer->first : (takt_order){0};
    if (own->wave) {
        status =
            takt_schedule_waves(&order.schedule, choice->arena, choice->rank_count, own->chunks,
                                choice->microbatch_count, own->wave, choice->error);
    } else if (own->name) {
        status = takt_schedule_named(&order.schedule, choice->arena, own->name, choice->rank_count,
                                     own->chunks, choice->microbatch_count, choice->error);
    } else if (!own->given) {
        uint32_t most = takt_min32(takt_most_stages(config) / choice->rank_count, MOST_CHUNKS);
        order.least_chunks = config->chunks ? config->chunks : 1;
        order.most_chunks = config->chunks ? config->chunks : most;
    }
    takt_judge_begin(judge);
    if (status == TAKT_OK && order.schedule.actions && is_twin(self, own, &order.schedule)) {
        own->settled = true;
    } else if (status == TAKT_OK && judge->goal == TAKT_GOAL_TIME) {
        takt_fastest *fastest = &self->explorer->fastest;
        status = takt_fastest_search(fastest, &order);
        own->score = takt_min(own->score, fastest->time);
        own->settled |= fastest->roomy && !config->recompute_mask;
    } else if (status == TAKT_OK) {
        status = takt_leanest_search(&self->explorer->leanest, &order);
        own->score = takt_min(own->score, self->explorer->leanest.bytes);
    }
    takt_arena_rewind(choice->arena, mark);
    return status;
}

static void sort_by_score(tour *self)
{
    for (uint32_t i = 1; i < self->count; i++) {
        entry moved = self->orders[i];
        uint32_t at = i;
        for (; at > 0 && self->orders[at - 1].score > moved.score; at--) {
            self->orders[at] = self->orders[at - 1];
        }
        self->orders[at] = moved;
    }
}

/* Within this part of the score to beat, another recompute or swap may close the gap. */
static bool is_promising(const tour *self, const entry *own, uint64_t divisor)
{
    uint64_t best = score_to_beat(self->judge);
    divisor = self->judge->goal == TAKT_GOAL_BYTES ? BYTES_DIVISOR : divisor;
    return !own->settled && takt_excess(own->score, best) <= best / divisor;
}

/* Every mode of recompute that is open, but for that of the flags if `again`. */
static takt_status vary(const tour *self, entry *own, uint32_t swap, bool again)
{
    const takt_config *given = &self->judge->plan->config;
    takt_status status = again ? TAKT_OK : search(self, own, given->recompute, swap);
    bool open = given->recompute == TAKT_RECOMPUTE_AUTO && !self->judge->choice->graph->evaluates &&
                (self->judge->choice->limited || given->recompute_mask);
    bool spares = self->judge->choice->graph->spares_disk;
    bool only_late =
        self->judge->choice->rank_count == 1 && (spares || is_spent(self->judge, ORDER_WORK_LIMIT));
    takt_recompute last = only_late ? TAKT_RECOMPUTE_FULL : TAKT_RECOMPUTE_BUBBLE;
    bool may_keep_all = !given->recompute_mask && !spares;
    for (takt_recompute mode = may_keep_all ? TAKT_RECOMPUTE_NONE : TAKT_RECOMPUTE_FULL;
         open && status == TAKT_OK && mode <= last; mode++) {
        status = search(self, own, mode, swap);
    }
    return status;
}

takt_status takt_explore(takt_explorer *explorer, takt_goal goal)
{
    takt_judge *judge = &explorer->judge;
    const takt_config *given = &judge->plan->config;
    tour self = {.explorer = explorer, .judge = judge};
    judge->goal = goal;
    judge->cramped = false;
    judge->work = judge->packed_jobs = 0;
    list_orders(&self);
    bool swaps = judge->choice->limited && given->swap == TAKT_SWAP_AUTO &&
                 takt_config_may_swap(given) && !judge->choice->graph->spares_disk;
    uint32_t swap_orders = swaps ? takt_min32(self.count, SWAP_ORDERS) : 0;
    judge->progress_total = 2 * self.count + swap_orders;
    judge->progress_done = 0;
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < self.count; i++, judge->progress_done++) {
        self.orders[i].score = UINT64_MAX;
        self.orders[i].settled = i >= FIRST_ORDERS && is_spent(judge, ORDER_WORK_LIMIT);
        if (!self.orders[i].settled) {
            status = search(&self, &self.orders[i], given->recompute, given->swap);
        }
    }
    sort_by_score(&self);
    for (uint32_t i = 0; status == TAKT_OK && i < self.count; i++, judge->progress_done++) {
        entry *own = &self.orders[i];
        /* The planner makes another order for each mode, so one mode's time says little. */
        bool plans = !own->name && !own->given && !own->settled && goal == TAKT_GOAL_TIME;
        if (plans || (is_promising(&self, own, 2) && (i == 0 || !is_spent(judge, WORK_LIMIT)))) {
            status = vary(&self, own, given->swap, true);
        }
    }
    sort_by_score(&self);
    for (uint32_t i = 0; i < swap_orders; i++, judge->progress_done++) {
        for (uint32_t set = SWAP_SETS - 1; status == TAKT_OK && set > 0; set--) {
            if (is_promising(&self, &self.orders[i], 4) && !is_spent(judge, WORK_LIMIT)) {
                status = vary(&self, &self.orders[i], set, false);
            }
        }
    }
    return status;
}

takt_status takt_explorer_open(takt_explorer *explorer, takt_plan *plan, uint64_t total_bytes,
                               takt_error *error)
{
    const takt_config *config = &plan->config;
    takt_arena *arena = &plan->scratch;
    takt_choice *choice = &explorer->choice;
    *choice = (takt_choice){
        .config = config,
        .graph = &plan->description.graph,
        .rank_count = config->pp,
        .microbatch_count = config->microbatch_count,
        .limited = config->memory_limit_bytes || total_bytes,

        .arena = arena,
        .error = error,
    };
    for (uint32_t i = 0; TAKT_WITH_SWAP && i < choice->graph->weight_count; i++) {
        choice->may_stream |= choice->limited && choice->graph->weights[i].may_stream;
    }
    takt_status status = takt_costs_apply(&plan->description, config, arena, &choice->rates, error);
    if (status == TAKT_OK) {
        status = takt_order_first(choice, &explorer->first, &plan->schedule_name);
    }
    if (status != TAKT_OK) {
        return status;
    }
    choice->layers = TAKT_SCRATCH(arena, takt_demand, choice->graph->layer_count);
    takt_judge_reserve(&explorer->judge, plan, choice, total_bytes);
    takt_leanest_reserve(&explorer->leanest, &explorer->judge);
    takt_fastest_reserve(&explorer->fastest, &explorer->leanest);
    if (arena->peak > arena->capacity) {
        return takt_scratch_exhausted(arena, error);
    }
    return takt_choice_assume(choice, config->recompute, config->swap);
}
