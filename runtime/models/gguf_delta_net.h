/* How GGUF holds the tensors of a model with linear attention. */
#ifndef TAKT_RUNTIME_MODELS_GGUF_DELTA_NET_H
#define TAKT_RUNTIME_MODELS_GGUF_DELTA_NET_H

#include "runtime/models/family.h"
#include "takt_manifest.h"

/* Changes the usual form of a role's tensor into that. */
void takt_gguf_delta_net_form(const takt_llama_shape *shape, takt_role role, uint32_t block,
                              takt_gguf_name *stored);

#endif
