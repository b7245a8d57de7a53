/* Frozen weights that stay as a model's files store them. Public.
 *
 * With a map in the configuration, each weight that comes from the model keeps its stored type,
 * which takt_weight.stored tells its layer; a vector is widened to fp32. The ranks of a machine
 * hold one copy together, and what does not fit is read from the files ahead of its use. This is
 * for adapters, and for a runtime that only evaluates a model. */
#ifndef TAKT_WEIGHT_MAP_H
#define TAKT_WEIGHT_MAP_H

#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Enough for any model within the limits of docs/models.md. About 60 bytes a tensor are touched. */
#define TAKT_WEIGHT_MAP_BYTES ((size_t)8 << 20)

/* Whether this configuration leaves all of its model's weights as they are. */
bool takt_config_freezes_model(const takt_config *config);

/* Reads the headers of the model at `path`, lets config->model check them, and sets
 * config->weight_map. That lies in `memory`, which must last until takt_init returns; `scratch` has
 * TAKT_FILE_SCRATCH_BYTES, and is the caller's again on return. With TAKT_WEIGHTS_OPTIONAL a folder
 * may lack its weights: a plan then goes by the dtype in config.json, and cannot be run. */
takt_status takt_weight_map_read(takt_config *config, const char *path, takt_weights_need need,
                                 void *memory, size_t memory_bytes, void *scratch,
                                 size_t scratch_bytes, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
