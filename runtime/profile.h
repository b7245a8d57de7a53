/* What things cost: nominal figures, or those of a run that was measured. */
#ifndef TAKT_RUNTIME_PROFILE_H
#define TAKT_RUNTIME_PROFILE_H

#include "runtime/compiled.h"

/* Sets *rates, and with config.costs_json also the costs of the description's operations. */
takt_status takt_costs_apply(takt_plan *plan, takt_rates *rates, takt_error *error);
uint64_t takt_costs_scratch_bytes(const takt_config *config);

#endif
