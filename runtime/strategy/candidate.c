#include "runtime/strategy/candidate.h"

#include <string.h>

#define WEIGHTS TAKT_HOLDING_WEIGHTS
#define GRADIENTS TAKT_HOLDING_GRADIENTS
#define MOMENTS TAKT_HOLDING_OPTIMIZER
#define INPUTS TAKT_HOLDING_INPUTS
#define KEPT TAKT_HOLDING_KEPT
#define FROZEN TAKT_HOLDING_FROZEN

takt_policy takt_policy_in_memory(bool drops)
{
    return (takt_policy){{INPUTS, GRADIENTS, WEIGHTS, MOMENTS, KEPT, FROZEN},
                         .drops = drops,
                         .lead = TAKT_SWAP_LEAD};
}

takt_policy takt_policy_on_disk(unsigned index)
{
    static const takt_policy policies[TAKT_SPILL_POLICIES] = {
        /* Moments go first: they are needed once in a step. */
        {{INPUTS, GRADIENTS, WEIGHTS, KEPT, MOMENTS, FROZEN}, true, true, .lead = TAKT_SPILL_LEAD},
        /* Write activations instead of recomputing them. */
        {{GRADIENTS, WEIGHTS, MOMENTS, INPUTS, KEPT, FROZEN}, true, false, .lead = TAKT_SPILL_LEAD},
        /* Recompute everything before anything is written. */
        {{INPUTS, GRADIENTS, WEIGHTS, MOMENTS, KEPT, FROZEN}, true, true, .lead = TAKT_SPILL_LEAD},
        /* Stream the state past activations that stay. */
        {{INPUTS, KEPT, GRADIENTS, WEIGHTS, MOMENTS, FROZEN}, true, true, .lead = TAKT_SPILL_LEAD},
    };
    return policies[index];
}

void takt_candidate_demands(const takt_choice *choice, const takt_candidate *candidate,
                            takt_demand *demands)
{
    memset(demands, 0, choice->rank_count * sizeof *demands);
    for (uint32_t index = 0, stage = 0; index < choice->graph->layer_count; index++) {
        stage += index == candidate->stage_start[stage + 1];
        const takt_demand *layer = &choice->layers[index];
        takt_demand *rank = &demands[candidate->strategy.schedule.stage_rank[stage]];
        rank->time += layer->time;
        rank->rebuild_time += layer->rebuild_time;
        for (unsigned holding = 0; holding < TAKT_HOLDING_COUNT; holding++) {
            uint32_t copies = takt_holding_is_state(holding) ? 1 : candidate->in_flight[stage];
            rank->bytes[holding] += layer->bytes[holding] * copies;
        }
        rank->table_bytes += layer->table_bytes;
        rank->passing_bytes = takt_max(rank->passing_bytes, layer->passing_bytes);
        /* A layer that is rebuilt, or read back, is whole again while its backward pass runs. */
        rank->working_bytes = takt_max(
            rank->working_bytes, layer->working_bytes + choice->graph->layers[index].kept_bytes);
    }
}

bool takt_candidate_drops(const takt_choice *choice, const takt_candidate *candidate)
{
    return choice->chooses_drops && candidate->policy->drops &&
           !takt_choice_swaps(choice, TAKT_HOLDING_KEPT);
}

bool takt_candidate_sheds(const takt_choice *choice, const takt_candidate *candidate,
                          unsigned holding)
{
    bool spills =
        candidate->policy->spills && (holding != TAKT_HOLDING_KEPT || !choice->graph->spares_disk);
    return spills || takt_choice_swaps(choice, holding) ||
           (holding == TAKT_HOLDING_FROZEN && choice->may_stream) ||
           (holding == TAKT_HOLDING_KEPT && takt_candidate_drops(choice, candidate));
}
