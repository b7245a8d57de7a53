#include "runtime/strategy/fastest.h"

#include <string.h>

enum {
    ROUNDS = 7,             /* of correcting one policy's estimates */
    JOBS_PER_ORDER = 150000 /* once so many have been packed, an order makes do with what fits */
};

typedef struct steering {
    takt_fastest *fastest;
    takt_judge *judge;
    const takt_order *order;
    uint64_t job_limit;
    uint64_t usual_limit_bytes;
    uint64_t outpaced; /* the least time at which a policy was given up as too slow */
    struct {
        takt_policy policy;
        takt_staging staging;
        takt_outcome outcome;
    } leader; /* the fastest that fits */
} steering;

static bool is_planned(const steering *self)
{
    return !self->order->schedule.actions;
}

/* Whether a time is within this part of the best plan's. */
static bool is_near(const steering *self, uint64_t time, uint64_t divisor)
{
    const takt_outcome *best = &self->judge->best.outcome;
    return !best->fits || takt_excess(time, best->makespan) <= best->makespan / divisor;
}

/* By the time before packing, which every candidate has. */
static void note_leader(steering *self, const takt_policy *policy, takt_staging staging,
                        takt_outcome outcome)
{
    const takt_outcome *leading = &self->leader.outcome;
    if (outcome.fits && (!leading->fits || outcome.unpacked_time < leading->unpacked_time)) {
        self->leader.policy = *policy;
        self->leader.staging = staging;
        self->leader.outcome = outcome;
        memcpy(self->fastest->leader_room, self->judge->allowance.room,
               self->judge->choice->rank_count * sizeof(uint64_t));
    }
}

/* Tries the order with all the room that it wants, which also tells where policies start. */
static takt_status try_as_it_is(steering *self, takt_outcome *outcome)
{
    takt_judge *judge = self->judge;
    takt_policy policy = takt_policy_in_memory(false);
    takt_staging staging = {.chunks = self->order->least_chunks, .placement = TAKT_PLACEMENT_LOOP};
    takt_judge_allow(judge, UINT64_MAX);
    takt_status status =
        takt_judge_try(judge, self->order, &policy, &staging, is_planned(self), outcome);
    self->fastest->roomy = outcome->fits;
    uint64_t limit = self->usual_limit_bytes = judge->allowance.limit_bytes;
    /* The margin is for the packer's gaps. A plan too large for many tries gets a wide one. */
    uint64_t margin = outcome->jobs > JOBS_PER_ORDER / 2 ? limit / 24 : limit / 64;
    for (uint32_t rank = 0; rank < judge->choice->rank_count; rank++) {
        uint64_t fixed = judge->unpacked_bytes[rank] - judge->live_bytes[rank];
        self->fastest->usual_room[rank] = takt_excess(limit - margin, outcome->skipped ? 0 : fixed);
    }
    return status;
}

/* Takes room from the ranks that overflowed, or if none did, gives the others what they left. */
static void correct_room(const steering *self, bool fits, uint64_t margin)
{
    const takt_judge *judge = self->judge;
    for (uint32_t rank = 0; rank < judge->choice->rank_count; rank++) {
        uint64_t *room = &judge->allowance.room[rank];
        uint64_t *too_much = &self->fastest->too_much[rank];
        uint64_t taken = judge->arena_bytes[rank];
        if (taken > judge->allowance.limit_bytes) {
            *too_much = *room;
            *room = takt_excess(*room, taken - judge->allowance.limit_bytes + margin);
        } else if (fits) {
            uint64_t left = takt_excess(judge->allowance.limit_bytes - taken, margin);
            *room += takt_min(left, takt_excess(*too_much, *room) / 2);
        }
        uint64_t beside = taken - judge->live_bytes[rank];
        judge->allowance.budget[rank] = takt_min(
            *room, takt_excess(judge->allowance.limit_bytes, takt_size_add(margin, beside)));
    }
}

/* Steers one policy to the limit, for as long as it could still win. */
static takt_status fit(steering *self, takt_policy policy, takt_staging staging,
                       const uint64_t *room)
{
    takt_judge *judge = self->judge;
    judge->allowance.limit_bytes = self->usual_limit_bytes;
    for (uint32_t rank = 0; rank < judge->choice->rank_count; rank++) {
        judge->allowance.room[rank] = judge->allowance.budget[rank] = room[rank];
        self->fastest->too_much[rank] = UINT64_MAX;
    }
    takt_outcome latest = {0};
    uint64_t least_margin = judge->allowance.limit_bytes / 384;
    uint64_t margin = least_margin;
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (judge->packed_jobs > self->job_limit && self->leader.outcome.fits) {
            break;
        }
        takt_outcome outcome;
        takt_status status = takt_judge_try(judge, self->order, &policy, &staging, false, &outcome);
        if (status != TAKT_OK || (outcome.skipped && (round == 0 || latest.fits))) {
            return status;
        }
        note_leader(self, &policy, staging, outcome);
        latest = outcome.skipped ? latest : outcome;
        if (!latest.fits && !is_near(self, latest.unpacked_time, 32)) {
            self->outpaced = takt_min(self->outpaced, latest.unpacked_time);
            break;
        }
        if (latest.fits && (!latest.has_slack || !judge->choice->limited)) {
            break;
        }
        margin = latest.fits ? takt_max(margin / 3, least_margin) : takt_size_multiply(margin, 3);
        correct_room(self, latest.fits, margin);
    }
    return TAKT_OK;
}

static takt_status fit_anew(steering *self, takt_policy policy)
{
    return fit(self, policy, (takt_staging){0}, self->fastest->usual_room);
}

static takt_status vary_leader(steering *self, takt_policy policy)
{
    bool may_win = is_near(self, self->leader.outcome.unpacked_time, 8);
    return may_win ? fit(self, policy, self->leader.staging, self->fastest->leader_room) : TAKT_OK;
}

/* Varies the fastest policy in one respect at a time. If none fits, a shorter lead may. */
static takt_status refine(steering *self)
{
    const takt_choice *choice = self->judge->choice;
    const takt_outcome *leading = &self->leader.outcome;
    static const uint32_t leads[] = {2 * TAKT_SPILL_LEAD, TAKT_SPILL_LEAD / 2, 1};
    bool streams = choice->may_stream && !self->fastest->roomy;
    bool squeezed = self->leader.policy.spills || streams ||
                    (choice->swap & ~(uint32_t)TAKT_SWAP_AUTO && !self->fastest->roomy);
    takt_status status = TAKT_OK;
    for (size_t i = 0; squeezed && status == TAKT_OK && i < TAKT_COUNT_OF(leads); i++) {
        takt_policy policy = self->leader.policy;
        policy.lead = leads[i];
        if (!leading->fits && self->outpaced == UINT64_MAX) {
            status = fit_anew(self, policy);
        } else if (leading->fits && leads[i] > 1) {
            status = vary_leader(self, policy);
        }
    }
    if (status == TAKT_OK && leading->fits && streams) {
        takt_policy policy = self->leader.policy;
        policy.holds_frozen = true;
        status = vary_leader(self, policy);
    }
    if (status == TAKT_OK && leading->fits && is_planned(self) && !self->leader.policy.thorough) {
        takt_policy policy = self->leader.policy;
        policy.thorough = true;
        status = vary_leader(self, policy);
    }
    if (status == TAKT_OK && leading->fits && leading->drops &&
        choice->recompute == TAKT_RECOMPUTE_AUTO && choice->rank_count > 1) {
        takt_policy policy = self->leader.policy;
        policy.early = true;
        status = vary_leader(self, policy);
    }
    return status;
}

/* Where the estimates find nothing that fits, the leanest plan's split is steered instead. */
static takt_status fall_back(steering *self)
{
    takt_judge *judge = self->judge;
    takt_leanest *lean = self->fastest->leanest;
    takt_judge_begin(judge);
    takt_status status = takt_leanest_search(lean, self->order);
    takt_staging staging = takt_leanest_staging(judge->choice, self->order);
    staging.split = lean->split;
    return status == TAKT_OK && lean->fits
               ? fit(self, lean->policy, staging, self->fastest->usual_room)
               : status;
}

static takt_status try_policies(steering *self)
{
    takt_judge *judge = self->judge;
    bool may_spill = judge->choice->chooses_swap && !self->fastest->roomy;
    takt_policy policy = takt_policy_in_memory(true);
    policy.lead = judge->choice->may_stream ? TAKT_SPILL_LEAD : policy.lead;
    self->leader.policy = may_spill ? takt_policy_on_disk(0) : policy;
    policy.thorough = self->fastest->roomy;
    takt_status status = fit_anew(self, policy);
    unsigned count = !may_spill                                          ? 0
                     : is_planned(self) || !judge->choice->chooses_drops ? 2
                                                                         : TAKT_SPILL_POLICIES;
    for (unsigned i = 0; status == TAKT_OK && i < count; i++) {
        policy = takt_policy_on_disk(i);
        status =
            policy.drops || !judge->choice->graph->spares_disk ? fit_anew(self, policy) : TAKT_OK;
    }
    if (status == TAKT_OK && may_spill && !is_planned(self) && !judge->choice->chooses_drops) {
        status = fit_anew(self, takt_policy_on_disk(TAKT_SPILL_POLICIES - 1));
    }
    status = status == TAKT_OK ? refine(self) : status;
    bool is_lost =
        judge->choice->limited && !self->leader.outcome.fits && self->outpaced == UINT64_MAX;
    return status == TAKT_OK && is_lost ? fall_back(self) : status;
}

/* One candidate tells most orders that can never fit, which steering would take many for. */
static takt_status try_reach(const steering *self, bool *may_fit)
{
    takt_judge *judge = self->judge;
    takt_policy policy = takt_policy_in_memory(true);
    takt_staging staging = takt_leanest_staging(judge->choice, self->order);
    takt_outcome outcome;
    policy.lead = 1;
    takt_judge_allow(judge, 0);
    takt_status status = takt_judge_try(judge, self->order, &policy, &staging, true, &outcome);
    *may_fit = !outcome.skipped && takt_judge_is_within_reach(judge, outcome.bytes);
    return status;
}

void takt_fastest_reserve(takt_fastest *fastest, takt_leanest *leanest)
{
    const takt_choice *choice = leanest->judge->choice;
    fastest->leanest = leanest;
    fastest->usual_room = TAKT_SCRATCH(choice->arena, uint64_t, choice->rank_count);
    fastest->leader_room = TAKT_SCRATCH(choice->arena, uint64_t, choice->rank_count);
    fastest->too_much = TAKT_SCRATCH(choice->arena, uint64_t, choice->rank_count);
}

takt_status takt_fastest_search(takt_fastest *fastest, const takt_order *order)
{
    takt_judge *judge = fastest->leanest->judge;
    steering self = {.fastest = fastest,
                     .judge = judge,
                     .order = order,
                     .job_limit = judge->packed_jobs + JOBS_PER_ORDER,
                     .usual_limit_bytes = UINT64_MAX,
                     .outpaced = UINT64_MAX};
    takt_outcome plain = {.skipped = true};
    takt_status status = TAKT_OK;
    judge->allowance.limit_bytes = judge->arena_limit_bytes;
    fastest->roomy = true;
    memset(fastest->usual_room, 0xff, judge->choice->rank_count * sizeof(uint64_t));
    if (judge->choice->limited || !is_planned(&self)) {
        status = try_as_it_is(&self, &plain);
    }
    fastest->time = plain.skipped ? UINT64_MAX : plain.unpacked_time;
    /* Nothing that is shed makes a given order faster. */
    if (status != TAKT_OK || (!is_planned(&self) && !plain.skipped &&
                              (plain.fits || !is_near(&self, fastest->time, 16)))) {
        return status;
    }
    bool may_fit = true;
    if (!plain.skipped && !judge->choice->chooses_swap &&
        !takt_judge_is_within_reach(judge, plain.bytes)) {
        status = try_reach(&self, &may_fit);
    }
    if (status != TAKT_OK || !may_fit) {
        fastest->time = UINT64_MAX;
        return status;
    }
    takt_judge_begin(judge);
    status = try_policies(&self);
    const takt_outcome *leading = &self.leader.outcome;
    uint64_t reached = takt_min(leading->fits ? leading->unpacked_time : UINT64_MAX, self.outpaced);
    /* Where nothing fits, a named mode may, at about the cost of recomputing all. Such a guess
     * comes after the best plan. */
    uint64_t guess =
        takt_max(takt_size_add(fastest->time, fastest->time / 4), judge->best.outcome.makespan);
    fastest->time = reached < UINT64_MAX ? reached : guess;
    return status;
}
