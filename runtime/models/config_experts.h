/* The keys of a mixture of experts that are more than a row of keys.h. */
#ifndef TAKT_RUNTIME_MODELS_CONFIG_EXPERTS_H
#define TAKT_RUNTIME_MODELS_CONFIG_EXPERTS_H

#include "runtime/models/config_values.h"
#include "runtime/models/family.h"

/* After those rows, and after the kinds of layers. */
void takt_config_experts(takt_config_reader *reader, takt_json config, const takt_family *family,
                         takt_llama_shape *shape);

#endif
