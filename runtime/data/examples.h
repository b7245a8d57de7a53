/* The part of opening a dataset that a build without examples lacks. */
#ifndef TAKT_RUNTIME_DATA_EXAMPLES_H
#define TAKT_RUNTIME_DATA_EXAMPLES_H

#include "takt_dataset.h"

/* In both, `settings` is complete but for the length. A failure leaves the dataset to be closed. */
takt_status takt_dataset_find_examples(takt_dataset *dataset, const takt_dataset_settings *settings,
                                       const takt_config *config, takt_error *error);
takt_status takt_dataset_open_examples(takt_dataset *dataset, const takt_dataset_settings *settings,
                                       takt_config *config, void *scratch, size_t scratch_bytes,
                                       takt_error *error);

#endif
