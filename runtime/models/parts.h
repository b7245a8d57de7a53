/* What the decoder's layers are built from. Everything here only describes; nothing computes. */
#ifndef TAKT_RUNTIME_MODELS_PARTS_H
#define TAKT_RUNTIME_MODELS_PARTS_H

#include "runtime/models/family.h"
#include "takt_llama.h"

typedef struct takt_decoder_builder {
    takt_layer *layer;
    const takt_llama_shape *shape;
    const takt_layer_info *info;
    takt_pass pass;
    uint32_t tp, sp;
    takt_coordinates at;
    uint32_t length; /* of this rank's slice of each sequence */
    uint32_t rows;   /* this rank's tokens in a microbatch */
} takt_decoder_builder;

typedef struct takt_decoder_norm {
    takt_weight weight;
    uint32_t width;
    uint32_t parts; /* of each token, normalised apart: its heads, or 1 */
    takt_tensor x;
    takt_tensor y;
    takt_tensor scale;
} takt_decoder_norm;

#define TAKT_DECODER_NOTHING ((takt_tensor){0})
#define TAKT_DECODER_DEVIATION 0.02F

/* Adds a kernel to the current pass: TAKT_DECODER_ADD(builder, kernel, operand, ...). */
#define TAKT_DECODER_ADD(builder, kernel, ...)                                                     \
    takt_layer_add((builder)->layer, (builder)->pass, &(takt_operation){(kernel), {__VA_ARGS__}})

/* Of fp32 [rows, width]; a size that overflows is one that takt refuses. */
uint64_t takt_decoder_bytes(uint64_t rows, uint64_t width);
takt_tensor takt_decoder_activation(const takt_decoder_builder *b, uint32_t width);

/* The tensor that has this role in the current layer. */
takt_family_tensor takt_decoder_tensor(const takt_decoder_builder *b, takt_role role);

/* Adds up what the ranks of the tensor group have of fp32 [rows, hidden]. */
void takt_decoder_sum_parts(const takt_decoder_builder *b, takt_tensor x);

/* This rank's slice of each sequence, of a standard plane. */
takt_tensor takt_decoder_own_tokens(const takt_decoder_builder *b, takt_tensor all);

/* Of the builder's rows, in its pass. `addend` may be nothing. */
void takt_decoder_project(const takt_decoder_builder *b, takt_linear *linear, takt_tensor y,
                          takt_tensor x, takt_tensor addend);

takt_decoder_norm takt_decoder_normalize(const takt_decoder_builder *b, takt_role role,
                                         uint32_t parts, takt_tensor x);
void takt_decoder_normalize_back(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                 takt_tensor dx, takt_tensor dy, takt_tensor addend);
void takt_decoder_normalize_learn(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                  takt_tensor dy);

/* Sequence parallelism trades the sequence for heads around attention. From this rank's slice of
 * `heads` heads, `spread` makes whole sequences of its share of them, and `collect` goes back.
 * Where there are too few heads to share, each is first repeated, and its gradients added up. */
takt_tensor takt_decoder_spread(const takt_decoder_builder *b, takt_tensor x, uint32_t heads);
takt_tensor takt_decoder_collect(const takt_decoder_builder *b, takt_tensor x, uint32_t heads);
uint32_t takt_decoder_spread_heads(const takt_decoder_builder *b, uint32_t heads);

void takt_decoder_embedding(takt_decoder_builder *b);
void takt_decoder_block(takt_decoder_builder *b);
void takt_decoder_head(takt_decoder_builder *b);

/* What scaling divides a pair's frequency by. */
double takt_decoder_rotary_divisor(const takt_llama_shape *shape, uint32_t pair);

/* Fills the rotary table; the context is the takt_llama. */
void takt_decoder_fill_rotary(const void *context, void *table, uint64_t bytes);

#endif
