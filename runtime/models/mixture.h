/* The feed-forward part that is a mixture of experts, and its balancing loss.
 *
 * That loss joins the routers of all layers. So their scores are added up in a tally, [rows, 2,
 * experts], which flows from layer to layer behind the residual stream. */
#ifndef TAKT_RUNTIME_MODELS_MIXTURE_H
#define TAKT_RUNTIME_MODELS_MIXTURE_H

#include "runtime/models/parts.h"
#include "takt_experts.h"

void takt_mixture_forward(const takt_decoder_builder *b, takt_experts *m, takt_tensor y,
                          takt_tensor x, takt_tensor addend);
void takt_mixture_backward(const takt_decoder_builder *b, takt_experts *m, takt_tensor dx,
                           takt_tensor dy, takt_tensor addend);
void takt_mixture_learn(const takt_decoder_builder *b, takt_experts *m);

/* The layer's output, with room for the tally, if there is one. It starts as the input's, and as
 * zero for an `input` of nothing. */
takt_flow takt_tally_output(takt_decoder_builder *b, takt_flow input);

/* In the input pass, of a block and of the head. */
void takt_tally_back(const takt_decoder_builder *b, takt_flow input);
void takt_tally_score(const takt_decoder_builder *b, takt_flow input, takt_tensor loss);

#endif
