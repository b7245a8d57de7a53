/* The balancing loss of experts joins the routers of all layers. So their scores are added up in a
 * tally, [rows, 2, experts], which flows from layer to layer behind the residual stream. */
#ifndef TAKT_RUNTIME_MODELS_TALLY_H
#define TAKT_RUNTIME_MODELS_TALLY_H

#include "runtime/models/parts.h"

/* The layer's output, with room for the tally, if there is one. It starts as the input's, and as
 * zero for an `input` of nothing. */
takt_flow takt_tally_output(takt_decoder_builder *b, takt_flow input);

/* In the input pass, of a block and of the head. */
void takt_tally_back(const takt_decoder_builder *b, takt_flow input);
void takt_tally_score(const takt_decoder_builder *b, takt_flow input, takt_tensor loss);

#endif
