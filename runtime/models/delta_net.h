/* Gated DeltaNet, a kind of linear attention, as a block's mixer. block.c tells what the three
 * calls do. */
#ifndef TAKT_RUNTIME_MODELS_DELTA_NET_H
#define TAKT_RUNTIME_MODELS_DELTA_NET_H

#include "runtime/models/parts.h"

/* Lists are of: queries, keys and values together; the output's gate; the logits of how strongly a
 * token writes; and what its decay is made from. */
typedef struct takt_delta_net {
    takt_decoder_projection projections[4], out;
    takt_tensor projected[4];
    takt_weight taps, bias, log_rate;
    takt_tensor plain_taps, positions, qkv, decays, states;
    takt_decoder_norm norm;
} takt_delta_net;

void takt_delta_net_forward(const takt_decoder_builder *b, takt_delta_net *d, takt_tensor y,
                            takt_tensor x, takt_tensor addend);
void takt_delta_net_backward(const takt_decoder_builder *b, takt_delta_net *d, takt_tensor dx,
                             takt_tensor dy, takt_tensor addend);
void takt_delta_net_learn(const takt_decoder_builder *b, takt_delta_net *d);

#endif
