/* How much a run's checkpoints take on the disk. */
#ifndef TAKT_RUNTIME_COMPILE_RETENTION_H
#define TAKT_RUNTIME_COMPILE_RETENTION_H

#include "runtime/strategy/plan.h"

/* Bounds, of which the files' headers take a little less. */
uint64_t takt_checkpoint_rank_bytes(const takt_plan *plan, const takt_rank_plan *rank);
uint64_t takt_checkpoint_bytes(const takt_plan *plan);

/* The step at which a run that starts after `first` means to end; UINT64_MAX if none is known.
 * A null `cursor` is the data's start. */
uint64_t takt_config_last_step(const takt_config *config, uint64_t first,
                               const unsigned char *cursor);

/* The most checkpoints that exist at once, the one being written included, if the folder starts
 * with `existing`. */
uint64_t takt_checkpoints_at_once(const takt_config *config, uint64_t first, uint64_t last,
                                  uint64_t existing, uint64_t step_ns);

#endif
