/* What the decoder's layers are built from. Everything here only describes; nothing computes. */
#ifndef TAKT_RUNTIME_MODELS_PARTS_H
#define TAKT_RUNTIME_MODELS_PARTS_H

#include "runtime/models/roles.h"
#include "takt_features.h"
#include "takt_llama.h"

typedef struct takt_decoder_builder {
    takt_layer *layer;
    const takt_llama_shape *shape;
    const takt_family *family;
    const takt_layer_info *info;
    takt_pass pass;
    uint32_t tp, sp;
    takt_coordinates at;
    uint32_t length; /* of this rank's slice of each sequence */
    uint32_t rows;   /* this rank's tokens in a microbatch */
    takt_flow tally; /* in the output, or nothing; see tally.h */
} takt_decoder_builder;

typedef struct takt_decoder_norm {
    takt_weight weight;
    takt_tensor factors; /* the weight, or one more than it */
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

/* Inline, so that other boards link none of what it guards. */
static inline bool takt_decoder_fuses(const takt_decoder_builder *b)
{
    return TAKT_FOR_GPU && b->info->fuses;
}

/* Of fp32 [rows, width]; a size that overflows is one that takt refuses. */
uint64_t takt_decoder_bytes(uint64_t rows, uint64_t width);
takt_tensor takt_decoder_activation(const takt_decoder_builder *b, uint32_t width);

/* The tensor that has this role in the current layer. */
takt_role_tensor takt_decoder_tensor(const takt_decoder_builder *b, takt_role role);

/* A linear map with its bias, if the shape has one. */
typedef struct takt_decoder_projection {
    takt_linear linear;
    takt_weight bias;
    float bias_share; /* of a tensor group's sum */
    takt_tensor dy;
} takt_decoder_projection;

/* A tensor group splits the wide side of each projection: the outputs of those that leave the
 * residual stream, and the inputs of those that return to it. `bias` is TAKT_DECODER_NO_BIAS for a
 * matrix that never has one. */
#define TAKT_DECODER_NO_BIAS TAKT_ROLE_COUNT
takt_decoder_projection takt_decoder_declare(const takt_decoder_builder *b, takt_role role,
                                             takt_role bias, bool returns);

/* Up to 4 projections whose matrices lie one after another in one tensor, with `rows` each. */
void takt_decoder_declare_fused(const takt_decoder_builder *b, takt_role role, uint32_t count,
                                const uint32_t *rows, takt_decoder_projection *parts);

/* Up to 3 that were just declared. If it returns true, the first stands for them all; see
 * takt_linear_join. */
bool takt_decoder_join(const takt_decoder_builder *b, takt_decoder_projection *parts,
                       uint32_t count);

/* In this order, each in the builder's pass. `addend` may be nothing. */
void takt_decoder_forward(const takt_decoder_builder *b, takt_decoder_projection *projection,
                          takt_tensor y, takt_tensor x, takt_tensor addend);
void takt_decoder_backward(const takt_decoder_builder *b, takt_decoder_projection *projection,
                           takt_tensor dx, takt_tensor dy, takt_tensor addend);
void takt_decoder_learn(const takt_decoder_builder *b, takt_decoder_projection *projection);

/* Adds all rows of x to `sum`. */
void takt_decoder_add_rows(const takt_decoder_builder *b, takt_tensor sum, takt_tensor x,
                           uint32_t width);

/* Multiplies fp32 [rows, hidden] in place, or into a new buffer. A factor of 0 stands for 1. */
void takt_decoder_scale(const takt_decoder_builder *b, takt_tensor x, double factor);
takt_tensor takt_decoder_scaled(const takt_decoder_builder *b, takt_tensor x, double factor);

/* The same without a factor. */
takt_tensor takt_decoder_copy(const takt_decoder_builder *b, takt_tensor x);

/* y[i, j, width] = x[first + i row_stride + j column_stride], of x[count], in a new buffer. */
typedef struct takt_decoder_view {
    uint32_t rows, columns, width;
    uint64_t count, first, row_stride, column_stride;
} takt_decoder_view;
takt_tensor takt_decoder_gather(const takt_decoder_builder *b, takt_tensor x, takt_decoder_view v);

/* From [outer, inner, width] to [inner, outer, width]. */
takt_tensor takt_decoder_transpose(const takt_decoder_builder *b, takt_tensor x, uint32_t outer,
                                   uint32_t inner, uint32_t width);

/* Adds up what the ranks of the tensor group have of fp32 [rows, hidden]. */
void takt_decoder_sum_parts(const takt_decoder_builder *b, takt_tensor x);

/* This rank's slice of each sequence, of a standard plane. */
takt_tensor takt_decoder_own_tokens(const takt_decoder_builder *b, takt_tensor all);

takt_decoder_norm takt_decoder_normalize(const takt_decoder_builder *b, takt_role role,
                                         uint32_t parts, takt_tensor x);

/* The fused forms, for one part. `copy` gets x, or dx; the backward pass may have none. */
takt_decoder_norm takt_decoder_normalize_and_copy(const takt_decoder_builder *b, takt_role role,
                                                  takt_tensor x, takt_tensor copy);
void takt_decoder_normalize_back_and_learn(const takt_decoder_builder *b,
                                           const takt_decoder_norm *norm, takt_tensor dx,
                                           takt_tensor dy, takt_tensor addend, takt_tensor copy);

void takt_decoder_normalize_back(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                 takt_tensor dx, takt_tensor dy, takt_tensor addend);
void takt_decoder_normalize_learn(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                  takt_tensor dy);

/* The last two for a norm whose parts a tensor group shares out. Returns dx. */
takt_tensor takt_decoder_normalize_heads_back(const takt_decoder_builder *b,
                                              const takt_decoder_norm *norm, takt_tensor dy);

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

/* The rotary table of the current block. */
takt_tensor takt_decoder_rotary_table(const takt_decoder_builder *b);

#endif
