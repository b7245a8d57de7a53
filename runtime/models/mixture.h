/* The feed-forward part that is a mixture of experts. */
#ifndef TAKT_RUNTIME_MODELS_MIXTURE_H
#define TAKT_RUNTIME_MODELS_MIXTURE_H

#include "runtime/models/parts.h"
#include "takt_experts.h"

void takt_mixture_forward(const takt_decoder_builder *b, takt_experts *m, takt_tensor y,
                          takt_tensor x, takt_tensor addend);
void takt_mixture_backward(const takt_decoder_builder *b, takt_experts *m, takt_tensor dx,
                           takt_tensor dy, takt_tensor addend);
void takt_mixture_learn(const takt_decoder_builder *b, takt_experts *m);

#endif
