/* What Llama's layers are built from. Everything here only describes; nothing computes. */
#ifndef TAKT_LLAMA_PARTS_H
#define TAKT_LLAMA_PARTS_H

#include "takt_llama.h"

typedef struct takt_llama_builder {
    takt_layer *layer;
    const takt_llama_shape *shape;
    const takt_layer_info *info;
    takt_pass pass;
    uint32_t rows; /* tokens in a microbatch */
} takt_llama_builder;

/* y[rows, outputs] = x[rows, inputs] W', with W stored as [outputs, inputs]. */
typedef struct takt_llama_linear {
    takt_weight weight;
    uint32_t outputs;
    uint32_t inputs;
} takt_llama_linear;

typedef struct takt_llama_norm {
    takt_weight weight;
    takt_tensor x;
    takt_tensor y;
    takt_tensor scale;
} takt_llama_norm;

#define TAKT_LLAMA_NOTHING ((takt_tensor){0})
#define TAKT_LLAMA_DEVIATION 0.02F

/* Adds a kernel to the current pass: TAKT_LLAMA_ADD(builder, kernel, operand, ...). */
#define TAKT_LLAMA_ADD(builder, kernel, ...)                                                       \
    takt_layer_add((builder)->layer, (builder)->pass, &(takt_operation){(kernel), {__VA_ARGS__}})

/* Of fp32 [rows, width]; a size that overflows is one that takt refuses. */
uint64_t takt_llama_bytes(uint64_t rows, uint64_t width);
takt_tensor takt_llama_activation(const takt_llama_builder *b, uint32_t width);

/* `addend` may be nothing. */
void takt_llama_project(const takt_llama_builder *b, takt_llama_linear linear, takt_tensor y,
                        takt_tensor x, takt_tensor addend);
void takt_llama_project_back(const takt_llama_builder *b, takt_llama_linear linear, takt_tensor dx,
                             takt_tensor dy, takt_tensor addend);
void takt_llama_project_learn(const takt_llama_builder *b, takt_llama_linear linear, takt_tensor dy,
                              takt_tensor x);

takt_llama_norm takt_llama_normalize(const takt_llama_builder *b, const char *name, takt_tensor x);
void takt_llama_normalize_back(const takt_llama_builder *b, const takt_llama_norm *norm,
                               takt_tensor dx, takt_tensor dy, takt_tensor addend);
void takt_llama_normalize_learn(const takt_llama_builder *b, const takt_llama_norm *norm,
                                takt_tensor dy);

void takt_llama_embedding(takt_llama_builder *b);
void takt_llama_block(takt_llama_builder *b);
void takt_llama_head(takt_llama_builder *b);

/* Fills the rotary table; the context is the takt_llama. */
void takt_llama_fill_rotary(const void *context, void *table, uint64_t bytes);

#endif
