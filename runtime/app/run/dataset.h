/* Opening a run's data in memory of its own, and what is said about it. */
#ifndef TAKT_RUN_DATASET_H
#define TAKT_RUN_DATASET_H

#include "takt_dataset.h"

/* takt_dataset_open, in this process's share of the total memory, which `processes` on this machine
 * divide. The memory is given back. */
takt_status dataset_open(takt_dataset *dataset, const takt_dataset_settings *settings,
                         takt_config *config, uint32_t processes, takt_error *error);

/* Adds the counts of a part with examples to the message, in words. */
void dataset_explain(takt_error *text, const takt_dataset_part *part);

/* Adds a JSON member for each part with examples, with a comma before it. */
void dataset_explain_json(takt_error *text, const takt_dataset *dataset, const takt_config *config);

#endif
