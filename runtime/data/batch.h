/* The rows and the batch of a run on examples, as far as its settings leave them open. */
#ifndef TAKT_RUNTIME_DATA_BATCH_H
#define TAKT_RUNTIME_DATA_BATCH_H

#include "takt_dataset.h"

/* Small data gets small steps, so that an epoch has about this many to learn in. */
#define TAKT_EPOCH_STEPS 16

/* Both take prepared examples. The second needs config->sequence_length. */
takt_status takt_batch_choose_length(const takt_dataset *dataset, uint32_t context_length,
                                     takt_config *config, void *scratch, size_t scratch_bytes,
                                     takt_error *error);
void takt_batch_choose(const takt_examples *examples, uint32_t epoch_steps, takt_config *config);

#endif
