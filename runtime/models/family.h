/* The families of models that the decoder covers, and the names and sizes of their tensors. */
#ifndef TAKT_RUNTIME_MODELS_FAMILY_H
#define TAKT_RUNTIME_MODELS_FAMILY_H

#include "takt_layer.h"
#include "takt_llama_shape.h"

#define TAKT_FAMILY_HEAD_MODULE "lm_head"

typedef enum takt_role {
    TAKT_ROLE_EMBEDDING,
    TAKT_ROLE_FINAL_NORM,
    TAKT_ROLE_HEAD,

    /* Each block has its own of the rest. */
    TAKT_ROLE_ATTENTION_NORM,
    TAKT_ROLE_QUERY,
    TAKT_ROLE_KEY,
    TAKT_ROLE_VALUE,
    TAKT_ROLE_QUERY_NORM,
    TAKT_ROLE_KEY_NORM,
    TAKT_ROLE_ATTENTION_OUTPUT,
    TAKT_ROLE_MLP_NORM,
    TAKT_ROLE_GATE,
    TAKT_ROLE_UP,
    TAKT_ROLE_DOWN,

    TAKT_ROLE_COUNT,
    TAKT_ROLE_FIRST_OF_BLOCK = TAKT_ROLE_ATTENTION_NORM
} takt_role;

/* A family's differences from Llama; what is zero or empty is as there. */
typedef struct takt_family {
    char model_type[24];
    char architecture[40];

    /* Each row states these two. */
    char gguf_architecture[24];
    bool gguf_pairs_rows; /* of queries and keys; see takt_stored.h */

    /* Switches of the shape. */
    bool norms_heads;

    /* What a config.json means by leaving a key out. */
    uint32_t kv_heads;
    uint32_t head_width;
    uint32_t max_positions;
    uint32_t sliding_window; /* without one, the family has no such key */
    bool lacks_special_tokens;

    char refused_flag[24]; /* a key that turns on what the decoder lacks */
    char tensors[TAKT_ROLE_COUNT][40];
} takt_family;

/* Null is Llama. Returns null for an unknown one. */
const takt_family *takt_family_find(const char *model_type);

/* The first family of this architecture, with a sliding window if it `slides`, or null. */
const takt_family *takt_family_of_gguf(const char *architecture, bool slides);

/* The known model_types, in quotes, for a message. */
typedef struct takt_family_list {
    char text[512];
} takt_family_list;
takt_family_list takt_family_names(void);

typedef struct takt_family_tensor {
    char name[TAKT_NAME_BYTES];
    uint32_t rows;    /* 0 for a vector */
    uint32_t columns; /* 0 if this shape has no such tensor */
} takt_family_tensor;

/* These take a complete shape. The name is constant, and within its block for one of a block's. */
const char *takt_family_tensor_name(const takt_llama_shape *shape, takt_role role);
takt_family_tensor takt_family_tensor_of(const takt_llama_shape *shape, takt_role role,
                                         uint32_t block);

#endif
