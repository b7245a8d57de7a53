/* A GGUF file's keys, as llama.cpp's converter writes them. */
#ifndef TAKT_RUNTIME_MODELS_GGUF_KEYS_H
#define TAKT_RUNTIME_MODELS_GGUF_KEYS_H

#include "takt_llama_shape.h"

#define TAKT_GGUF_DRAFTING_KEY "nextn_predict_layers"

/* Completes a shape that has what only the tensors tell: its vocabulary, tying and biases. */
takt_status takt_gguf_read_keys(takt_json metadata, takt_llama_shape *shape, takt_error *error);

/* The key `name` of the file's architecture. */
takt_json takt_gguf_value_of(takt_json metadata, const char *name);

#endif
