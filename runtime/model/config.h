/* Checking a configuration. */
#ifndef TAKT_RUNTIME_MODEL_CONFIG_H
#define TAKT_RUNTIME_MODEL_CONFIG_H

#include "arena/status.h"
#include "takt_runtime.h"

takt_status takt_config_check(const takt_config *config, takt_error *error);

/* A checked configuration as the runtime keeps it, and as everything but takt_config_check takes
 * it: its microbatch_count is one replica's, and its layout is complete. */
takt_config takt_config_localize(const takt_config *config);
takt_layout takt_config_layout(const takt_config *config);

/* How many different batches the replicas get in a step. */
uint32_t takt_batch_count(const takt_layout *layout);

/* Of a localized configuration: the sequences of one step, over all replicas. */
uint64_t takt_config_step_sequences(const takt_config *config);

/* Whether it has a folder for checkpoints that it locks and changes, and not only reads. */
static inline bool takt_config_saves(const takt_config *config)
{
    return config->checkpoint_folder && !config->evaluates_only && !config->replays;
}

/* Whether there is anywhere to swap to. */
bool takt_config_may_swap(const takt_config *config);

/* Whether it may swap only because it has a folder for checkpoints. Nobody chose that disk to be
 * worn, so what can be recomputed is not written. */
bool takt_config_spares_disk(const takt_config *config);

/* Whether it may swap, or stream weights from the model's files. */
bool takt_config_may_move(const takt_config *config);

/* The swap device or the first swap folder; null without either. */
const char *takt_config_swap_place(const takt_config *config);

/* TAKT_INVALID, for the use of what takt_features.h has turned off. */
takt_status takt_refuse_feature(const char *use, const char *macro, takt_error *error);

#endif
