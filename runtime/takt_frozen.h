/* A frozen strategy: every choice that takt_compile made, so that another machine can compile the
 * same plan without searching for it. Public. `takt plan --format header --freeze` writes one. */
#ifndef TAKT_FROZEN_H
#define TAKT_FROZEN_H

#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_FROZEN_SWAP_KINDS 4

/* For takt_config.frozen. It is input like any other: takt_compile checks that it suits the rest
 * of the configuration, and verifies the plan. Shares are of 256. */
typedef struct takt_frozen {
    const takt_action *actions;
    uint32_t action_count;
    const uint32_t *stage_layers; /* how many of the model's layers each stage has */
    uint32_t stage_count;
    takt_recompute recompute;
    const uint8_t *dropped; /* as takt_config.recompute_mask; null for none */
    uint64_t dropped_count;
    uint32_t swap_shares[TAKT_FROZEN_SWAP_KINDS]; /* by takt_purpose */
    uint32_t swap_lead;                           /* how far reads run ahead; 1 to 1024 */
    const uint64_t *swap_budgets; /* live bytes from which a pipeline rank swaps; may be null */
    uint32_t swap_budget_count;
    uint32_t spill_share, spill_lead; /* with a GPU: the same from the host to the disk */
    /* Of frozen weights, those that stream; with a GPU, those of them that the host lacks too. */
    uint32_t stream_share, stream_spill_share;
} takt_frozen;

/* If the plan's summary has copies_weights, set takt_config.weight_copies to ON beside it.
 * What *frozen points to lies in the plan's scratch memory. */
takt_status takt_plan_freeze(takt_plan *plan, takt_frozen *frozen, takt_error *error);

/* How much scratch memory compiling this plan took: enough for the same configuration again, and
 * far less than the bound of takt_scratch_bytes. */
uint64_t takt_plan_scratch_used(const takt_plan *plan);

#ifdef __cplusplus
}
#endif
#endif
