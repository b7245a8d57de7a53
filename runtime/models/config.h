/* Reading a config.json, as transformers 4 and 5 write it. */
#ifndef TAKT_RUNTIME_MODELS_CONFIG_H
#define TAKT_RUNTIME_MODELS_CONFIG_H

#include "takt_llama_shape.h"

/* Gives a complete shape, or leaves *shape alone. */
takt_status takt_shape_from_json(takt_json config, takt_llama_shape *shape, takt_error *error);

/* The same as release 0.1 read it. */
takt_status takt_shape_from_old_json(takt_json config, takt_llama_shape *shape, takt_error *error);

#endif
