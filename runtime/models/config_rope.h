/* The keys of a config.json about rotary positions. */
#ifndef TAKT_RUNTIME_MODELS_CONFIG_ROPE_H
#define TAKT_RUNTIME_MODELS_CONFIG_ROPE_H

#include "runtime/models/config_values.h"
#include "runtime/models/family.h"

/* The shape has its sizes and the family's own keys. */
void takt_config_rope(takt_config_reader *reader, takt_json config, const takt_family *family,
                      takt_llama_shape *shape);

#endif
