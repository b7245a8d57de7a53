/* Rotary scaling that GGUF stores as tensors: what each pair's frequency is divided by. */
#ifndef TAKT_RUNTIME_MODELS_GGUF_ROPE_H
#define TAKT_RUNTIME_MODELS_GGUF_ROPE_H

#include "takt_llama_shape.h"
#include "takt_manifest.h"

/* Each leaves the shape alone if the file has no such tensors. The first comes before the keys are
 * read, and the second takes a complete shape. */
takt_status takt_gguf_read_longrope(takt_source *weights, takt_llama_shape *shape,
                                    takt_error *error);
takt_status takt_gguf_read_llama3(takt_source *weights, takt_llama_shape *shape, takt_error *error);

/* A takt_gguf_terms' derive; the context is the shape. */
uint32_t takt_gguf_derive_rope(const void *context, uint32_t index, takt_words *name,
                               float values[TAKT_GGUF_DERIVED_VALUES]);

#endif
