/* The shape of a Llama, or of another family of the same decoder, and its form in a Hugging Face
 * folder. Public. Any thread may call, with TAKT_FILE_SCRATCH_BYTES of scratch memory. */
#ifndef TAKT_LLAMA_SHAPE_H
#define TAKT_LLAMA_SHAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "takt_model_folder.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_LLAMA_CONFIG_BYTES 10240
#define TAKT_LLAMA_MAX_END_TOKENS 8
#define TAKT_LLAMA_UNLIKE_LAYERS 128 /* the most that a model has, unless they are all alike */
#define TAKT_LLAMA_LONGROPE_PAIRS 64

typedef enum takt_activation {
    TAKT_ACTIVATION_OF_FAMILY = 0,
    TAKT_ACTIVATION_SILU = 1,
    TAKT_ACTIVATION_GELU_TANH = 2
} takt_activation;

typedef enum takt_rope_scaling {
    TAKT_ROPE_LLAMA3 = 0,
    TAKT_ROPE_LINEAR = 1,
    TAKT_ROPE_YARN = 2,
    TAKT_ROPE_LONGROPE = 3
} takt_rope_scaling;

/* Where a folder keeps the text model. */
typedef enum takt_nesting {
    TAKT_NESTING_NONE = 0, /* model. */
    TAKT_NESTING_NEW = 1,  /* model.language_model., beside a vision tower */
    TAKT_NESTING_OLD = 2,  /* language_model.model., likewise */
    TAKT_NESTING_ALONE = 3 /* model.language_model., saved without the tower that it came with */
} takt_nesting;

/* How a layer differs from Llama's. */
enum {
    TAKT_LAYER_SLIDES = 1,
    TAKT_LAYER_UNROTATED = 2,
    TAKT_LAYER_LINEAR = 4, /* it has gated DeltaNet in place of attention */
    TAKT_LAYER_DENSE = 8,  /* in a mixture of experts */
};

/* How a folder's experts differ from those of its family's first models. */
enum {
    TAKT_EXPERTS_FUSED = 1,  /* as gate_up_proj and down_proj */
    TAKT_EXPERTS_RENAMED = 2 /* their module and router, as transformers 5 has them in memory */
};

/* A zero in a field with a default stands for it; takt_llama_shape_complete writes it in. */
typedef struct takt_llama_shape {
    uint32_t layers;
    uint32_t hidden;
    uint32_t heads;
    uint32_t kv_heads;   /* default: heads */
    uint32_t head_width; /* default: hidden / heads */
    uint32_t ffn;
    uint32_t vocab;
    bool tied;           /* the head shares the embedding's weights */
    double norm_epsilon; /* default: 1e-6 */
    double rope_theta;   /* default: 10000 */

    /* Rotary scaling of the kind `rope_scaling`; a rope_factor of 0 means none. */
    double rope_factor;
    double rope_low_frequency_factor;
    double rope_high_frequency_factor;
    uint32_t rope_original_positions;

    /* This token's row gets no gradient from the embedding lookup. */
    bool has_padding;
    uint32_t padding_token;

    /* The rest does not change training, and is carried into exports. */
    uint32_t max_positions; /* default: 2048 */
    bool has_begin;
    uint32_t begin_token;
    uint32_t end_token_count;
    uint32_t end_tokens[TAKT_LLAMA_MAX_END_TOKENS];

    bool ignores_head; /* always false */

    const char *model_type; /* the family, as in config.json; default: "llama" */
    takt_nesting nesting;
    takt_activation activation;

    /* A family has only some of the rest, with defaults of its own; docs/models.md lists them. */
    bool attention_bias, mlp_bias;
    uint32_t sliding_window; /* the keys that a query sees, its own included; 0 for all */
    uint32_t query_scalar;   /* its root divides attention's scores */
    double embedding_multiplier, residual_multiplier, attention_multiplier, logit_divisor;
    double attention_cap, logit_cap; /* x becomes cap tanh(x / cap); 0 for none */
    double rotary_fraction;          /* of a head */
    double local_rope_theta;         /* of the layers that slide, which are then not scaled */

    uint32_t experts, chosen_experts; /* in a block, and for each token */
    uint32_t expert_width;            /* in a family without it, ffn */
    bool normalizes_gains;            /* a family without it always does */
    double balancing;                 /* the weight of that loss; 0 for none */
    uint32_t expert_naming;           /* TAKT_EXPERTS_ bits, which only exports follow */

    /* Of the layers with linear attention. */
    uint32_t linear_taps, linear_heads, linear_key_heads, linear_key_width, linear_value_width;

    /* TAKT_LAYER_ bits for each block. Without `has_layer_kinds`, the family's pattern holds. */
    bool has_layer_kinds;
    uint8_t layer_kinds[TAKT_LLAMA_UNLIKE_LAYERS];

    takt_rope_scaling rope_scaling;
    double rope_attention_factor;          /* of `yarn` and `longrope`, on cosines and sines */
    double rope_beta_fast, rope_beta_slow; /* of `yarn` */
    bool rope_untruncated;
    /* Of `longrope`: for sequences up to rope_original_positions, and for longer ones. */
    double rope_divisors[2][TAKT_LLAMA_LONGROPE_PAIRS];
} takt_llama_shape;

/* Reads the folder's config.json into a complete shape, and checks from the headers of its weight
 * files that they hold that model's tensors. A tied model that stores a head unlike its embedding
 * comes back untied. `folder` may be a GGUF file. What is wrong with the folder is TAKT_INVALID,
 * and leaves *shape alone. `scratch` is the caller's again on return. */
takt_status takt_llama_shape_read(const char *folder, void *scratch, size_t scratch_bytes,
                                  takt_llama_shape *shape, takt_error *error);

/* The same for planning: where the weights have not been downloaded, config.json alone decides. */
takt_status takt_llama_shape_peek(const char *folder, void *scratch, size_t scratch_bytes,
                                  takt_llama_shape *shape, takt_error *error);

/* The same for resuming a run of release 0.1, whose checkpoint has the shape `trained`. That
 * release read some folders otherwise than transformers, and a run goes on as it began. */
takt_status takt_llama_shape_reread(const char *folder, const takt_llama_shape *trained,
                                    void *scratch, size_t scratch_bytes, takt_llama_shape *shape,
                                    takt_error *error);

/* The same from the text of a config.json alone, such as a checkpoint carries. */
takt_status takt_llama_shape_parse(const char *config, void *scratch, size_t scratch_bytes,
                                   takt_llama_shape *shape, takt_error *error);

/* Fills in the defaults, and refuses an impossible shape with TAKT_INVALID, naming the flags. */
takt_status takt_llama_shape_complete(takt_llama_shape *shape, takt_error *error);

/* Writes a complete shape as the text of a config.json that transformers 4 and 5 load. */
void takt_llama_shape_write(const takt_llama_shape *shape, char config[TAKT_LLAMA_CONFIG_BYTES]);

/* Shows each number of a complete shape that is not 0 and that takt_settings.h and Llama lack, by
 * its field's name in C: "logit_cap" or "layer_kinds[3]". */
typedef void takt_shape_visitor(void *context, const char *field, double value);
void takt_llama_shape_visit(const takt_llama_shape *shape, takt_shape_visitor *visit,
                            void *context);

#ifdef __cplusplus
}
#endif
#endif
