/* What things cost: nominal figures, or those of a run that was measured. */
#ifndef TAKT_RUNTIME_MODEL_COSTS_H
#define TAKT_RUNTIME_MODEL_COSTS_H

#include "board/board.h"
#include "board/kernel.h"
#include "runtime/model/description.h"
#include "sched/compiler/plan.h"

#define TAKT_COSTS_FORMAT "takt-costs"

enum {
    TAKT_COSTS_VERSION = 1,
    TAKT_COSTS_KERNELS = 256 /* distinct ones; the rest go by the others of their kind */
};

/* The members of takt_rates, in their order. */
typedef enum takt_rate {
    TAKT_RATE_LINK_LATENCY,
    TAKT_RATE_LINK,
    TAKT_RATE_DISK_LATENCY,
    TAKT_RATE_DISK_WRITE,
    TAKT_RATE_DISK_READ,
    TAKT_RATE_SWEEP,
    TAKT_RATE_UPDATE,
    TAKT_RATE_COUNT
} takt_rate;

const char *takt_rate_key(takt_rate rate);
uint64_t takt_rate_nominal_ns(takt_rate rate); /* on this board */

/* With its name, what tells a kernel from those that take another time. */
takt_words takt_kernel_shape(const takt_kernel *kernel);
uint64_t takt_kernel_signature(const char *name, const char *shape);

/* The nominal core, but gaining from each dtype what the board does with config.isa. */
takt_machine_speeds takt_costs_speeds(const takt_config *config);

/* Turns a kernel's nominal cost into that at such speeds. */
uint64_t takt_cost_at(const takt_machine_speeds *speeds, const takt_kernel *kernel, uint64_t cost);

/* Whether those speeds steer the plan: where the set is named, and no other rank could name
 * another. */
bool takt_costs_follow_isa(const takt_config *config);

/* Sets *rates, and by those speeds or config.costs_json also the costs of the description's
 * operations. */
takt_status takt_costs_apply(takt_description *description, const takt_config *config,
                             takt_arena *scratch, takt_rates *rates, takt_error *error);
uint64_t takt_costs_scratch_bytes(const takt_config *config);

#endif
