/* Turns the flags into the compiler's strategy, by trying orders and tactics within a fixed amount
 * of work. A few trials do not depend on the limit, and nothing else is tried until one of them
 * fits. So the least limit that works is the smallest of those, and every larger one works too. */
#include "runtime/strategy.h"

#include <inttypes.h>

#include "runtime/config.h"
#include "runtime/profile.h"
#include "sched/csv.h"
#include "sched/planner.h"
#include "sched/rebuild.h"

enum {
    MOST_PLANNED_CHUNKS = 3,
    ROUNDS = 5,              /* of correcting one tactic's estimates */
    JOBS_PER_ORDER = 400000, /* once so many have been compiled, an order gets no new tactic */
    SPILL_LEAD = 4
};

#define WEIGHTS TAKT_HOLDING_WEIGHTS
#define GRADIENTS TAKT_HOLDING_GRADIENTS
#define MOMENTS TAKT_HOLDING_OPTIMIZER
#define INPUTS TAKT_HOLDING_INPUTS
#define KEPT TAKT_HOLDING_KEPT

static const takt_tactic in_memory = {
    {INPUTS, GRADIENTS, WEIGHTS, MOMENTS, KEPT}, .drops = true, .lead = TAKT_SWAP_LEAD};

static const takt_tactic on_disk[] = {
    /* Moments go first: they are needed once in a step. */
    {{INPUTS, GRADIENTS, WEIGHTS, KEPT, MOMENTS}, true, true, .lead = SPILL_LEAD},
    /* Recompute everything before anything is written. */
    {{INPUTS, GRADIENTS, WEIGHTS, MOMENTS, KEPT}, true, true, .lead = SPILL_LEAD},
    /* Stream the state past activations that stay. */
    {{INPUTS, KEPT, GRADIENTS, WEIGHTS, MOMENTS}, true, true, .lead = SPILL_LEAD},
    /* Write activations instead of recomputing them. */
    {{GRADIENTS, WEIGHTS, MOMENTS, INPUTS, KEPT}, true, false, .lead = SPILL_LEAD},
};

typedef struct search {
    takt_chooser chooser;
    uint64_t *usual_room; /* [ranks]: the limit, less what lies beside the buffers */
    bool feasible;
    bool roomy;       /* something fits as it is, so the disk is not needed */
    takt_usage least; /* the smallest of the trials that ignore the limit */

    /* The order in hand. */
    takt_order order;
    uint64_t job_limit;
    takt_tactic leader; /* its fastest tactic so far, with that one's request and time */
    takt_request leader_request;
    takt_outcome lead_outcome;
} search;

static void set_room(takt_chooser *chooser, uint64_t bytes)
{
    for (uint32_t rank = 0; rank < chooser->rank_count; rank++) {
        chooser->room[rank] = chooser->budget[rank] = bytes;
    }
}

static bool is_planned(const search *self)
{
    return !self->order.schedule.actions;
}

static bool is_told_to_swap(const takt_config *config)
{
    return (config->swap & ~(uint32_t)TAKT_SWAP_AUTO) != 0;
}

static takt_status attempt(search *self, const takt_tactic *tactic, takt_request *request,
                           takt_outcome *outcome)
{
    takt_status status = takt_trial_run(&self->chooser, &self->order, tactic, request, outcome);
    if (outcome->fits &&
        (!self->lead_outcome.fits || outcome->makespan < self->lead_outcome.makespan)) {
        self->leader = *tactic;
        self->leader_request = *request;
        self->lead_outcome = *outcome;
    }
    return status;
}

/* A trial with all the room or none, whatever the limit is. */
static takt_status try_extreme(search *self, takt_tactic tactic, uint64_t room,
                               takt_outcome *outcome)
{
    takt_chooser *chooser = &self->chooser;
    takt_request request = {0};
    tactic.drops &= room == 0;
    if (room == 0) {
        uint32_t share = chooser->chooses_drops ? TAKT_SWAP_ALL : 0;
        request = (takt_request){self->order.least_chunks, TAKT_PLACEMENT_LOOP, share};
    }
    set_room(chooser, room);
    takt_status status = attempt(self, &tactic, &request, outcome);
    if (status == TAKT_OK && !outcome->repeated && outcome->arena_bytes < self->least.arena_bytes) {
        self->least = chooser->largest;
    }
    self->feasible |= outcome->fits;
    return status;
}

static takt_status try_leanest(search *self)
{
    takt_chooser *chooser = &self->chooser;
    takt_outcome outcome;
    takt_tactic tactic = in_memory;
    tactic.lead = 1;
    takt_status status = self->feasible ? TAKT_OK : try_extreme(self, tactic, 0, &outcome);
    for (uint32_t lead = SPILL_LEAD; chooser->chooses_swap && lead > 0; lead /= SPILL_LEAD) {
        tactic = on_disk[0];
        tactic.lead = lead;
        if (status == TAKT_OK && !self->feasible) {
            status = try_extreme(self, tactic, 0, &outcome);
        }
    }
    return status;
}

/* Moves each rank's room by what the latest trial missed the limit by, less a margin. */
static void correct_room(takt_chooser *chooser, uint64_t margin)
{
    uint64_t aim = takt_excess(chooser->limit_bytes, margin);
    for (uint32_t rank = 0; rank < chooser->rank_count; rank++) {
        uint64_t taken = chooser->arena_bytes[rank];
        chooser->room[rank] = takt_excess(takt_size_add(chooser->room[rank], aim), taken);
        chooser->budget[rank] = takt_excess(aim, taken - chooser->live_bytes[rank]);
    }
}

/* Steers one tactic to the limit. One that is far behind the best is given up. */
static takt_status fit(search *self, takt_tactic tactic, takt_request request)
{
    takt_chooser *chooser = &self->chooser;
    uint64_t limit = chooser->limit_bytes;
    uint64_t margin = limit / 512;
    for (uint32_t rank = 0; rank < chooser->rank_count; rank++) {
        chooser->room[rank] = chooser->budget[rank] = self->usual_room[rank];
    }
    takt_outcome latest = {0};
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (chooser->compiled_jobs > self->job_limit && self->lead_outcome.fits &&
            (round == 0 || latest.fits)) {
            break;
        }
        takt_outcome outcome;
        takt_status status = attempt(self, &tactic, &request, &outcome);
        if (status != TAKT_OK || (outcome.repeated && round == 0)) {
            return status;
        }
        latest = outcome.repeated ? latest : outcome;
        bool behind = latest.makespan - latest.makespan / 8 > chooser->fastest;
        if (behind || (latest.fits && latest.arena_bytes > limit - limit / 64)) {
            break;
        }
        margin = latest.fits ? margin : takt_size_multiply(margin, 2);
        correct_room(chooser, margin);
    }
    return TAKT_OK;
}

/* Varies the order's fastest tactic in one respect at a time. */
static takt_status refine(search *self)
{
    const takt_config *config = self->chooser.config;
    takt_status status = TAKT_OK;
    takt_tactic tactic = self->leader;
    if (tactic.spills || (is_told_to_swap(config) && !self->roomy)) {
        for (uint32_t lead = 1; status == TAKT_OK && lead <= TAKT_SWAP_LEAD / 2; lead *= 2) {
            tactic.lead = TAKT_SWAP_LEAD / 2 / lead;
            status = fit(self, tactic, self->leader_request);
        }
    }
    if (status == TAKT_OK && is_planned(self)) {
        tactic = self->leader;
        tactic.thorough = true;
        self->job_limit = takt_max(self->job_limit, self->chooser.compiled_jobs);
        status = fit(self, tactic, self->leader_request);
    }
    if (status == TAKT_OK && config->recompute == TAKT_RECOMPUTE_AUTO && self->lead_outcome.drops &&
        self->chooser.rank_count > 1) {
        tactic = self->leader;
        tactic.early = true;
        tactic.thorough = false;
        status = fit(self, tactic, self->leader_request);
    }
    return status;
}

static takt_status search_order(search *self)
{
    takt_chooser *chooser = &self->chooser;
    self->job_limit = chooser->compiled_jobs + JOBS_PER_ORDER;
    self->lead_outcome = (takt_outcome){0};
    self->leader = chooser->chooses_swap && !self->roomy ? on_disk[0] : in_memory;
    self->leader_request = (takt_request){0};
    takt_outcome plain;
    takt_status status = try_extreme(self, in_memory, UINT64_MAX, &plain);
    for (uint32_t rank = 0; rank < chooser->rank_count && !plain.repeated; rank++) {
        self->usual_room[rank] = takt_excess(chooser->limit_bytes - chooser->limit_bytes / 128,
                                             chooser->fixed_bytes[rank]);
    }
    self->roomy |= plain.fits;
    if (status == TAKT_OK) {
        status = try_leanest(self);
    }
    if (status != TAKT_OK || !self->feasible) {
        return status;
    }
    if (!plain.fits) {
        self->lead_outcome.fits = false;
        status = fit(self, in_memory, (takt_request){0});
    }
    size_t count = is_planned(self) ? 2 : TAKT_COUNT_OF(on_disk);
    for (size_t i = 0; status == TAKT_OK && chooser->chooses_swap && !self->roomy && i < count;
         i++) {
        status = fit(self, on_disk[i], (takt_request){0});
    }
    return status == TAKT_OK ? refine(self) : status;
}

/* After the plain order, which sets the time to beat: the planner's, and where state may swap,
 * every microbatch through one thin stage at a time, which moves each weight once in a pass. */
static takt_status search_other_orders(search *self)
{
    takt_chooser *chooser = &self->chooser;
    const takt_config *config = chooser->config;
    uint32_t most = takt_most_stages(config) / chooser->rank_count;
    chooser->ceiling = chooser->best_outcome.fits ? chooser->best_outcome.makespan : UINT64_MAX;
    takt_status status = TAKT_OK;
    if (chooser->rank_count > 1) {
        self->order = (takt_order){
            .least_chunks = config->chunks ? config->chunks : 1,
            .most_chunks = config->chunks ? config->chunks : takt_min32(most, MOST_PLANNED_CHUNKS),
        };
        status = search_order(self);
    }
    bool streams = config->swap & (TAKT_SWAP_WEIGHTS | TAKT_SWAP_GRADIENTS) &&
                   (chooser->rank_count > 1 || config->memory_limit_bytes);
    if (status == TAKT_OK && (streams || (chooser->chooses_swap && !self->roomy))) {
        status = takt_schedule_named(&self->order.schedule, chooser->arena, "gpipe",
                                     chooser->rank_count, config->chunks ? config->chunks : most,
                                     chooser->microbatch_count, chooser->error);
        status = status == TAKT_OK ? search_order(self) : status;
    }
    return status;
}

static takt_status refuse_limit(const search *self)
{
    const takt_config *config = self->chooser.config;
    takt_error *error = self->chooser.error;
    uint64_t least = self->least.arena_bytes;
    unsigned shift = least >> 26 ? 20 : 10;
    takt_error_set(error, TAKT_NO_SPACE,
                   "--memory %s is too little: the least that would do is %" PRIu64
                   " bytes; use --memory %" PRIu64 "%c",
                   takt_words_bytes(config->memory_limit_bytes).text, least,
                   takt_divide_up(least, (uint64_t)1 << shift), shift == 20 ? 'M' : 'K');
    const struct {
        bool applies;
        const char *remedy;
    } remedies[] = {
        {!takt_config_may_swap(config), "add --swap-dir"},
        {takt_config_may_swap(config) && !self->chooser.chooses_swap, "leave out --swap"},
        {config->recompute != TAKT_RECOMPUTE_AUTO, "leave out --recompute"},
        {!takt_order_is_open(config), "leave out --schedule"},
        {config->microbatch_size > 1, "lower --micro-batch"},
        {config->pp < takt_most_stages(config), "raise --pp"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(remedies); i++) {
        if (remedies[i].applies) {
            takt_error_append(error, ", or %s", remedies[i].remedy);
        }
    }
    takt_error_append(error, ". The largest rank would then hold:");
    takt_usage_append(&self->least, error);
    return TAKT_NO_SPACE;
}

static takt_status compile(takt_chooser *chooser, const takt_strategy *strategy,
                           takt_recompute recompute)
{
    chooser->plan->recompute = recompute;
    return takt_plan_compile(&chooser->plan->step, chooser->graph, strategy, &chooser->rates,
                             chooser->arena, chooser->error);
}

static takt_status choose(search *self)
{
    takt_chooser *chooser = &self->chooser;
    const takt_config *config = chooser->config;
    bool open = takt_order_is_open(config);
    bool places = config->recompute == TAKT_RECOMPUTE_AUTO && config->recompute_mask;
    if (!config->memory_limit_bytes && (chooser->rank_count == 1 || (!open && !places))) {
        takt_draft draft = {.tactic = &in_memory};
        set_room(chooser, UINT64_MAX);
        takt_status status = takt_draft_build(chooser, &self->order, NULL, &draft);
        return status == TAKT_OK ? compile(chooser, &draft.strategy, draft.recompute) : status;
    }
    takt_status status = search_order(self);
    if (status == TAKT_OK && open) {
        status = search_other_orders(self);
    }
    if (status != TAKT_OK) {
        return status;
    }
    return self->feasible ? compile(chooser, &chooser->best, chooser->best_recompute)
                          : refuse_limit(self);
}

takt_status takt_strategy_choose(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    bool limited = config->memory_limit_bytes > 0;
    search self = {.least.arena_bytes = UINT64_MAX};
    takt_chooser *chooser = &self.chooser;
    *chooser = (takt_chooser){
        .plan = plan,
        .config = config,
        .graph = &plan->description.graph,
        .arena = &plan->scratch,
        .error = error,
        .rank_count = config->pp,
        .microbatch_count = config->microbatch_count,
        .limit_bytes = limited ? config->memory_limit_bytes : UINT64_MAX,
        .chooses_drops =
            limited && config->recompute == TAKT_RECOMPUTE_AUTO && !config->recompute_mask,
        .chooses_swap = limited && config->swap == TAKT_SWAP_AUTO && takt_config_may_swap(config),
        .fastest = UINT64_MAX,
        .ceiling = UINT64_MAX,
    };
    takt_status status = takt_costs_apply(plan, &chooser->rates, error);
    takt_device_adjust_rates(config, &chooser->rates);
    if (status == TAKT_OK) {
        status = takt_order_first(chooser, &self.order);
    }
    if (status == TAKT_OK) {
        status = takt_demands_of_layers(chooser);
    }
    if (status != TAKT_OK) {
        return status;
    }
    self.usual_room = TAKT_SCRATCH(chooser->arena, uint64_t, chooser->rank_count);
    if (!takt_trials_reserve(chooser)) {
        return takt_scratch_exhausted(chooser->arena, error);
    }
    return choose(&self);
}

uint64_t takt_strategy_scratch_bytes(const takt_config *config, const takt_graph *counts)
{
    uint32_t ranks = config->pp;
    uint32_t microbatches = config->microbatch_count;
    uint32_t chunks = (uint32_t)takt_divide_up(counts->layer_count, ranks);
    uint64_t given = config->actions ? takt_schedule_scratch_bytes(1, 1, config->action_count)
                     : config->schedule_csv ? takt_csv_scratch_bytes(config->schedule_csv_bytes)
                                            : 0;
    uint64_t tables = (uint64_t)counts->layer_count * (1024 + (uint64_t)96 * microbatches) +
                      (uint64_t)ranks * 512 + counts->tensor_count * sizeof(uint32_t) +
                      48 * TAKT_BLOCK_OVERHEAD;
    const uint64_t parts[] = {
        given,
        tables,
        takt_costs_scratch_bytes(config),
        takt_size_multiply(2, takt_schedule_scratch_bytes(ranks, chunks, microbatches)),
        takt_planner_scratch_bytes(ranks, chunks, microbatches),
        takt_rebuild_scratch_bytes(ranks, chunks, microbatches),
        takt_plan_scratch_bytes(counts, ranks, microbatches, takt_config_may_swap(config)),
    };
    uint64_t bytes = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(parts); i++) {
        bytes = takt_size_add(bytes, parts[i]);
    }
    return bytes;
}
