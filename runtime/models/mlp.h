/* The gated MLP, as a block's feed-forward part. block.c tells what the three calls do. */
#ifndef TAKT_RUNTIME_MODELS_MLP_H
#define TAKT_RUNTIME_MODELS_MLP_H

#include "runtime/models/parts.h"

/* Lists are of the gate and of what it lets through. */
typedef struct takt_mlp {
    takt_decoder_projection projections[2], down;
    takt_tensor values[2];
    bool is_joined; /* the first of each list stands for both */
} takt_mlp;

void takt_mlp_forward(const takt_decoder_builder *b, takt_mlp *m, takt_tensor y, takt_tensor x,
                      takt_tensor addend);
void takt_mlp_backward(const takt_decoder_builder *b, takt_mlp *m, takt_tensor dx, takt_tensor dy,
                       takt_tensor addend);
void takt_mlp_learn(const takt_decoder_builder *b, takt_mlp *m);

#endif
