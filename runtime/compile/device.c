#include "runtime/compile/device.h"

#include <inttypes.h>

#include "board/board.h"
#include "runtime/model/config.h"
#include "runtime/strategy/build.h"
#include "runtime/strategy/memory.h"

enum {
    SPILL_STEPS = 8,
    SPILL_LEAD = 4
};

static takt_status refuse_host_limit(const takt_config *config, takt_usage least, takt_error *error)
{
    takt_error_set(error, TAKT_NO_SPACE,
                   "--host-memory %s is too little: the least that would do is %" PRIu64
                   " bytes; use --host-memory %" PRIu64 "K%s. The largest arena would then hold:",
                   takt_words_bytes(config->host_memory_limit_bytes).text, least.arena_bytes,
                   takt_divide_up(least.arena_bytes, 1024),
                   takt_named(takt_config_swap_place(config) ? "" : ", or add --swap-dir").text);
    for (unsigned purpose = 0; purpose < TAKT_PURPOSE_CAPACITY; purpose++) {
        least.purpose_bytes[purpose] -= least.device_purpose_bytes[purpose];
    }
    takt_usage_append(&least, error);
    return TAKT_NO_SPACE;
}

static bool meets(uint64_t bytes, uint64_t limit_bytes)
{
    return !limit_bytes || bytes <= limit_bytes;
}

takt_status takt_device_fit_host(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    const takt_rates rates = plan->step.rates;
    takt_strategy strategy = plan->step.strategy;
    /* The compiled tables are the last that the scratch memory holds. */
    uint64_t mark = (uint64_t)((unsigned char *)plan->step.ranks - plan->scratch.base);
    takt_usage least = {.arena_bytes = UINT64_MAX};
    uint64_t least_total = UINT64_MAX;
    /* Frozen weights go first, since nothing is written for them. */
    uint32_t stream_steps = strategy.stream_share > 0 ? SPILL_STEPS : 0;
    uint32_t steps = stream_steps + (takt_config_swap_place(config) ? SPILL_STEPS : 0);
    for (uint32_t step = 1;; step++) {
        takt_usage usage = takt_plan_largest_usage(plan);
        uint64_t total = takt_memory_total(plan);
        if (meets(usage.device_bytes, config->memory_limit_bytes)) {
            least = usage.arena_bytes < least.arena_bytes ? usage : least;
            if (meets(usage.arena_bytes, config->host_memory_limit_bytes)) {
                least_total = takt_min(least_total, total);
            }
        }
        if (least_total < UINT64_MAX && meets(least_total, config->total_memory_bytes)) {
            return TAKT_OK;
        }
        if (steps == 0 || step > steps + 1) {
            break;
        }
        uint32_t streamed = takt_min32(step, stream_steps);
        strategy.stream_spill_share = streamed * (TAKT_SWAP_ALL / SPILL_STEPS);
        strategy.spill_share = (takt_min32(step, steps) - streamed) * (TAKT_SWAP_ALL / SPILL_STEPS);
        strategy.spill_lead = step > steps ? 1 : SPILL_LEAD;
        takt_arena_rewind(&plan->scratch, mark);
        takt_status status = takt_plan_build(plan, &strategy, &rates, error);
        if (status != TAKT_OK) {
            return status;
        }
    }
    if (least_total == UINT64_MAX) {
        return refuse_host_limit(config, least, error);
    }
    takt_refuse_limit(plan, true, least_total, true, error);
    takt_error_append(error, "%s",
                      takt_named(takt_config_swap_place(config) ? "" : ", or add --swap-dir").text);
    return TAKT_NO_SPACE;
}
