#include "runtime/compile/weight_copies.h"

#include "board/quantised.h"
#include "runtime/strategy/memory.h"
#include "takt_report.h"

enum {
    FEWEST_MICROBATCHES = 3 /* with fewer, making the copies takes as long as they save */
};

/* Copies add a quarter to the state of a weight that learns, and multiply a frozen one's bytes. So
 * those have them only where a limit says that the memory is there to be used. */
bool takt_may_copy_weights(const takt_config *local)
{
    return TAKT_WITH_INT16 && TAKT_WITH_PLANNER && local->dtype == TAKT_DTYPE_INT16 &&
           local->weight_copies == TAKT_WEIGHT_COPIES_AUTO && !local->frozen &&
           local->microbatch_count >= FEWEST_MICROBATCHES &&
           (local->lora.rank == 0 || local->memory_limit_bytes || local->total_memory_bytes);
}

bool takt_plan_is_at_ease(const takt_plan *plan)
{
    takt_plan_summary summary;
    takt_plan_summarize(plan, &summary);
    return summary.dropped_count == 0 && summary.read_bytes == 0 && summary.written_bytes == 0;
}

/* Of one rank, if the stages are even: two copies of each matrix. */
static uint64_t copy_bytes(const takt_plan *plan)
{
    const takt_description *description = &plan->description;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < description->graph.weight_count; i++) {
        takt_rectangle part = description->weights[i].part;
        if (part.rows > 1 && description->graph.weights[i].owner == i) {
            bytes += takt_quantised_b_bytes(part.rows, part.columns) +
                     takt_quantised_b_bytes(part.columns, part.rows);
        }
    }
    return bytes / plan->config.pp;
}

bool takt_has_room_for_copies(takt_plan *plan)
{
    const takt_config *config = &plan->config;
    uint64_t bytes = copy_bytes(plan);
    uint64_t arena = takt_plan_largest_usage(plan).arena_bytes + bytes;
    uint64_t total = takt_memory_total(plan) + bytes * takt_machine_ranks(config);
    return takt_plan_is_at_ease(plan) &&
           (!config->memory_limit_bytes || arena <= config->memory_limit_bytes) &&
           (!config->total_memory_bytes || total <= config->total_memory_bytes);
}
