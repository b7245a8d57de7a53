#include "runtime/report/figures.h"

#include <inttypes.h>
#include <stdio.h>

#include "io/format/json.h"

enum {
    EXACT_DECIMALS = 18
};

#define DAY_NS 86400e9

takt_words takt_report_ratio(uint64_t value, uint64_t divisor)
{
    takt_words words = {{0}};
    size_t length = (size_t)snprintf(words.text, sizeof words.text, "%" PRIu64, value / divisor);
    uint64_t rest = value % divisor;
    words.text[length++] = rest != 0 ? '.' : '\0';
    for (unsigned i = 0; rest != 0 && i < EXACT_DECIMALS; i++) {
        words.text[length++] = (char)('0' + rest * 10 / divisor);
        rest = rest * 10 % divisor;
    }
    return rest == 0 ? words : takt_json_number((double)value / (double)divisor);
}

takt_words takt_report_idle(uint64_t busy, uint64_t whole)
{
    return takt_json_number(busy < whole ? (double)(whole - busy) / (double)whole : 0);
}

const char *takt_report_purpose_key(unsigned purpose)
{
    static const char keys[][12] = {"weights", "gradients", "optimizer", "activations", "input",
                                    "packing", "workspace", "swap",      "checkpoint",  "stacks",
                                    "plan",    "runtime",   "frozen"};
    return purpose < TAKT_COUNT_OF(keys) ? keys[purpose] : takt_purpose_name(purpose);
}

uint64_t takt_report_busy(const takt_rank_plan *rank, takt_lane lane)
{
    uint64_t busy = 0;
    for (const takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        busy += job->lane == lane ? job->cost : 0;
    }
    return busy;
}

uint64_t takt_report_step_tokens(const takt_plan *plan)
{
    const takt_config *config = &plan->config;
    return (uint64_t)config->sequence_length * config->microbatch_size *
           plan->step.strategy.schedule.microbatch_count * config->dp;
}

uint64_t takt_report_daily_bytes(const takt_plan *plan, uint64_t step_bytes)
{
    double bytes = (double)step_bytes * DAY_NS / (double)takt_max(plan->step.makespan, 1);
    return bytes < 0x1p64 ? (uint64_t)bytes : UINT64_MAX;
}
