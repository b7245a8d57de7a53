#include "runtime/profile.h"

static const takt_rates nominal_rates = {
    .link_latency = 20000,
    .link = 200000,
    .disk_latency = 100000,
    .disk_write = 1000000,
    .disk_read = 700000,
    .sweep = 50000,
    .update = 300000,
};

takt_status takt_costs_apply(takt_plan *plan, takt_rates *rates, takt_error *error)
{
    *rates = nominal_rates;
    return plan->config.costs_json ? takt_fail(error, TAKT_INVALID, "--costs cannot be read yet")
                                   : TAKT_OK;
}

uint64_t takt_costs_scratch_bytes(const takt_config *config)
{
    (void)config;
    return 0;
}
