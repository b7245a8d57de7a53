/* Attention, as a block's mixer. block.c tells what the three calls do. */
#ifndef TAKT_RUNTIME_MODELS_ATTENTION_H
#define TAKT_RUNTIME_MODELS_ATTENTION_H

#include "runtime/models/parts.h"

/* Lists are of queries, keys and values. */
typedef struct takt_attention {
    takt_decoder_projection projections[3], out;
    takt_decoder_norm norms[2];
    uint32_t heads[3]; /* in this rank's projections */
    /* Over whole sequences, and so of fewer heads where there is a sequence group. */
    takt_tensor values[3], mixed, log_sum;
    takt_tensor gates;     /* of the output, in a family that has them; it has no sequence group */
    takt_tensor table;     /* nothing, in a layer without rotation */
    takt_tensor positions; /* each in its example, and so also how far back attention reaches */
    bool is_joined;        /* the first projection and the first values stand for all three */
} takt_attention;

void takt_attention_forward(const takt_decoder_builder *b, takt_attention *a, takt_tensor y,
                            takt_tensor x, takt_tensor addend);
void takt_attention_backward(const takt_decoder_builder *b, takt_attention *a, takt_tensor dx,
                             takt_tensor dy, takt_tensor addend);
void takt_attention_learn(const takt_decoder_builder *b, takt_attention *a);

#endif
