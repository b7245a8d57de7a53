#include "runtime/strategy/room.h"

#include <string.h>

static uint64_t give(const takt_choice *choice, const takt_demand *demand, unsigned holding,
                     uint64_t room, uint64_t *given)
{
    uint64_t more = takt_choice_swaps(choice, holding)
                        ? 0
                        : takt_min(room, demand->bytes[holding] - given[holding]);
    given[holding] += more;
    return room - more;
}

/* Sets `given`, and returns what is left. */
static uint64_t give_room(const takt_choice *choice, const takt_candidate *candidate,
                          const takt_demand *demand, uint64_t room, uint64_t *given)
{
    room = takt_excess(room, demand->working_bytes);
    for (unsigned holding = 0; holding < TAKT_HOLDING_COUNT; holding++) {
        given[holding] =
            takt_candidate_sheds(choice, candidate, holding) ? 0 : demand->bytes[holding];
        /* One read of a layer's weights serves its rebuild and its backward pass. */
        if (holding == TAKT_HOLDING_FROZEN && !takt_choice_swaps(choice, holding)) {
            given[holding] = takt_max(given[holding], takt_min(room, demand->passing_bytes));
        }
        room = takt_excess(room, given[holding]);
    }
    for (unsigned i = 0; i < TAKT_HOLDING_COUNT; i++) {
        unsigned holding = candidate->policy->favours[i];
        if (holding == TAKT_HOLDING_KEPT && candidate->policy->holds_frozen) {
            room = give(choice, demand, TAKT_HOLDING_FROZEN, room, given);
        }
        room = give(choice, demand, holding, room, given);
    }
    return room;
}

/* Weights and moments stay or go for the whole step, so they swap by shares. The other kinds are
 * all free to go, and the swap pass sends no more of them than its budget needs. */
static void note_swap(takt_strategy *strategy, unsigned holding, uint64_t lack, uint64_t bytes)
{
    bool lasts = holding == TAKT_HOLDING_WEIGHTS || holding == TAKT_HOLDING_OPTIMIZER;
    uint64_t share = lasts ? takt_scale(lack, TAKT_SWAP_ALL, bytes) + 1 : TAKT_SWAP_ALL;
    uint32_t *noted = &strategy->swap_share[takt_holding_purpose(holding)];
    *noted = takt_max32(*noted, (uint32_t)takt_min(share, TAKT_SWAP_ALL));
}

/* Of what they are given, the passing ones take their part, and tables get none. */
static void note_stream(takt_strategy *strategy, const takt_demand *demand, uint64_t given)
{
    uint64_t bytes = demand->bytes[TAKT_HOLDING_FROZEN] - demand->table_bytes;
    uint64_t lack = takt_excess(bytes, takt_excess(given, demand->passing_bytes));
    uint64_t share =
        takt_min(takt_scale(lack, TAKT_SWAP_ALL, takt_max(bytes, 1)) + 1, TAKT_SWAP_ALL);
    strategy->stream_share = takt_max32(strategy->stream_share, (uint32_t)share);
}

static void share_rank(const takt_choice *choice, takt_candidate *candidate,
                       const takt_demand *demand, uint32_t rank)
{
    uint64_t given[TAKT_HOLDING_COUNT];
    uint64_t left = give_room(choice, candidate, demand, candidate->allowance->room[rank], given);
    uint64_t state = 0;
    uint64_t certain = 0;
    for (unsigned holding = 0; holding < TAKT_HOLDING_COUNT; holding++) {
        uint64_t bytes = demand->bytes[holding];
        bool dropped = holding == TAKT_HOLDING_KEPT && takt_candidate_drops(choice, candidate);
        if (given[holding] < bytes && holding == TAKT_HOLDING_FROZEN) {
            note_stream(&candidate->strategy, demand, given[holding]);
        } else if (given[holding] < bytes && !dropped) {
            note_swap(&candidate->strategy, holding, bytes - given[holding], bytes);
        }
        bool is_state = takt_holding_is_state(holding);
        state += is_state ? given[holding] : 0;
        /* A rank's stages do not all hold their most at once. */
        certain += takt_candidate_sheds(choice, candidate, holding) ? 0
                   : is_state                                       ? bytes
                                                                    : bytes / 2;
    }
    candidate->hopeless |= certain - certain / 4 > candidate->allowance->limit_bytes;
    /* Where the disk takes what does not fit, the order need not save activations. */
    bool overflows = takt_choice_swaps(choice, TAKT_HOLDING_KEPT) ||
                     (takt_candidate_sheds(choice, candidate, TAKT_HOLDING_KEPT) &&
                      !takt_candidate_drops(choice, candidate));
    candidate->activation_room[rank] =
        overflows && left == 0 ? UINT64_MAX : takt_excess(candidate->allowance->room[rank], state);
}

takt_status takt_room_share(const takt_choice *choice, takt_candidate *candidate)
{
    takt_strategy *strategy = &candidate->strategy;
    uint64_t mark = choice->arena->used;
    takt_demand *demands = TAKT_SCRATCH(choice->arena, takt_demand, choice->rank_count);
    if (!demands) {
        return takt_scratch_exhausted(choice->arena, choice->error);
    }
    takt_candidate_demands(choice, candidate, demands);
    memset(strategy->swap_share, 0, sizeof strategy->swap_share);
    strategy->stream_share = 0;
    candidate->hopeless = false;
    for (uint32_t rank = 0; rank < choice->rank_count; rank++) {
        share_rank(choice, candidate, &demands[rank], rank);
    }
    bool swaps = strategy->stream_share > 0;
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        strategy->swap_share[kind] =
            takt_choice_swaps(choice, kind) ? TAKT_SWAP_ALL : strategy->swap_share[kind];
        swaps |= strategy->swap_share[kind] > 0;
    }
    strategy->swap_lead = swaps ? candidate->policy->lead : TAKT_SWAP_LEAD;
    bool is_told = choice->swap & ~(uint32_t)TAKT_SWAP_AUTO;
    bool by_need = candidate->policy->spills || (strategy->stream_share > 0 && !is_told);
    strategy->swap_budget = swaps && by_need ? candidate->allowance->budget : NULL;
    takt_arena_rewind(choice->arena, mark);
    return TAKT_OK;
}
