/* The decoder in GGUF's terms: its keys, and the names and row order of its tensors. */
#ifndef TAKT_RUNTIME_MODELS_GGUF_H
#define TAKT_RUNTIME_MODELS_GGUF_H

#include "takt_llama_shape.h"
#include "takt_manifest.h"

/* Gives a complete shape, or leaves *shape alone, and gives the tensors their Hugging Face names.
 * Call it once for a source. */
takt_status takt_gguf_adopt(takt_source *weights, takt_llama_shape *shape, takt_error *error);

/* They work in *shape. */
takt_gguf_terms takt_gguf_decoder_terms(takt_llama_shape *shape);

#endif
