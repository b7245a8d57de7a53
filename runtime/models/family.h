/* The families of models that the decoder covers. */
#ifndef TAKT_RUNTIME_MODELS_FAMILY_H
#define TAKT_RUNTIME_MODELS_FAMILY_H

#include "runtime/models/keys.h"

#define TAKT_FAMILY_HEAD_MODULE "lm_head"

/* ROW(id, Llama's name or else the usual one, GGUF's name). Each block has its own of those after
 * the head, and a matrix's bias follows it. roles.c has the sizes. */
/* clang-format off */
#define TAKT_ROLES(ROW) \
    ROW(EMBEDDING, "embed_tokens.weight", "token_embd.weight") \
    ROW(FINAL_NORM, "norm.weight", "output_norm.weight") \
    ROW(HEAD, "lm_head.weight", "output.weight") \
    ROW(MIXER_NORM, "input_layernorm.weight", "attn_norm.weight") \
    ROW(QKV, "self_attn.qkv_proj.weight", "attn_qkv.weight") \
    ROW(QUERY, "self_attn.q_proj.weight", "attn_q.weight") \
    ROW(QUERY_BIAS, "self_attn.q_proj.bias", "attn_q.bias") \
    ROW(KEY, "self_attn.k_proj.weight", "attn_k.weight") \
    ROW(KEY_BIAS, "self_attn.k_proj.bias", "attn_k.bias") \
    ROW(VALUE, "self_attn.v_proj.weight", "attn_v.weight") \
    ROW(VALUE_BIAS, "self_attn.v_proj.bias", "attn_v.bias") \
    ROW(QUERY_NORM, "self_attn.q_norm.weight", "attn_q_norm.weight") \
    ROW(KEY_NORM, "self_attn.k_norm.weight", "attn_k_norm.weight") \
    ROW(ATTENTION_OUTPUT, "self_attn.o_proj.weight", "attn_output.weight") \
    ROW(ATTENTION_OUTPUT_BIAS, "self_attn.o_proj.bias", "attn_output.bias") \
    ROW(DELTA_QKV, "linear_attn.in_proj_qkv.weight", "attn_qkv.weight") \
    ROW(DELTA_GATE, "linear_attn.in_proj_z.weight", "attn_gate.weight") \
    ROW(DELTA_STRENGTH, "linear_attn.in_proj_b.weight", "ssm_beta.weight") \
    ROW(DELTA_DECAY, "linear_attn.in_proj_a.weight", "ssm_alpha.weight") \
    ROW(DELTA_TAPS, "linear_attn.conv1d.weight", "ssm_conv1d.weight") \
    ROW(DELTA_BIAS, "linear_attn.dt_bias", "ssm_dt.bias") \
    ROW(DELTA_LOG_RATE, "linear_attn.A_log", "ssm_a") \
    ROW(DELTA_NORM, "linear_attn.norm.weight", "ssm_norm.weight") \
    ROW(DELTA_OUTPUT, "linear_attn.out_proj.weight", "ssm_out.weight") \
    ROW(AFTER_MIXER_NORM, "post_attention_layernorm.weight", "post_attention_norm.weight") \
    ROW(MLP_NORM, "post_attention_layernorm.weight", "ffn_norm.weight") \
    ROW(GATE_UP, "mlp.gate_up_proj.weight", "ffn_up.weight") \
    ROW(GATE, "mlp.gate_proj.weight", "ffn_gate.weight") \
    ROW(GATE_BIAS, "mlp.gate_proj.bias", "ffn_gate.bias") \
    ROW(UP, "mlp.up_proj.weight", "ffn_up.weight") \
    ROW(UP_BIAS, "mlp.up_proj.bias", "ffn_up.bias") \
    ROW(DOWN, "mlp.down_proj.weight", "ffn_down.weight") \
    ROW(DOWN_BIAS, "mlp.down_proj.bias", "ffn_down.bias") \
    ROW(ROUTER, "mlp.gate.weight", "ffn_gate_inp.weight") \
    ROW(EXPERTS_GATE, "mlp.experts.gate_proj.weight", "ffn_gate_exps.weight") \
    ROW(EXPERTS_UP, "mlp.experts.up_proj.weight", "ffn_up_exps.weight") \
    ROW(EXPERTS_DOWN, "mlp.experts.down_proj.weight", "ffn_down_exps.weight") \
    ROW(AFTER_MLP_NORM, "post_feedforward_layernorm.weight", "post_ffw_norm.weight")

#define TAKT_ROLE_ENUMERATOR(id, name, gguf_name) TAKT_ROLE_##id,
typedef enum takt_role {
    TAKT_ROLES(TAKT_ROLE_ENUMERATOR)
    TAKT_ROLE_COUNT,
    TAKT_ROLE_FIRST_OF_BLOCK = TAKT_ROLE_MIXER_NORM
} takt_role;
/* clang-format on */

typedef struct takt_family_name {
    takt_role role;
    const char *name;
} takt_family_name;

/* A key that the family has, with its value where config.json leaves it out. */
typedef struct takt_family_key {
    takt_key key;
    float usual;
} takt_family_key;

typedef enum takt_qk_norms {
    TAKT_QK_NORMS_NONE,
    TAKT_QK_NORMS_HEADS, /* each head apart, all with one weight */
    TAKT_QK_NORMS_WHOLE
} takt_qk_norms;

/* Which layers slide, or have linear attention, where config.json has no `layer_types`. */
typedef enum takt_layer_rule {
    TAKT_LAYERS_ALIKE,    /* all, if there is a window; such a family has no `layer_types` */
    TAKT_LAYERS_FROM,     /* those from `max_window_layers` on */
    TAKT_LAYERS_PERIODIC, /* all but each period's last */
    TAKT_LAYERS_HYBRID,   /* none; all but each period's last have linear attention */
    TAKT_LAYERS_UNROTATED /* those without rotation: each period's last, or `no_rope_layers` */
} takt_layer_rule;

/* Of a mixture of experts, with the names that the family's folders first had. */
typedef struct takt_family_experts {
    const char *module, *router;
    const char *leaves[3]; /* of an expert's gate, up and down; or of the two fused tensors */
    bool were_fused;       /* so they were never linear modules to PEFT, and nor was the router */
    bool renames_module;   /* to "mlp", in transformers 5 */
    bool gguf_normalizes;  /* what a GGUF file means, where the family has norm_topk_prob */
    double balancing;      /* the usual router_aux_loss_coef */
} takt_family_experts;

/* A family's differences from Llama; what is zero or null is as there. */
typedef struct takt_family {
    const char *model_type, *architecture, *gguf_architecture;
    bool gguf_pairs_rows;         /* of queries and keys; see takt_stored.h */
    uint32_t gguf_largest_layers; /* llama.cpp knows by this the size whose query_scalar differs */

    /* Of a folder that has this model as its `text_config`. */
    const char *outer_type, *outer_architecture;

    /* What it computes. */
    takt_qk_norms qk_norms;
    bool biases_qkv;
    bool gates_attention; /* each head's query is followed by as many logits for its output */
    bool fuses;           /* queries, keys and values; gate and up */
    bool lacks_norms_before, has_norms_after; /* a block's two parts */
    bool norms_add_one;                       /* to their weights */
    bool scales_embedding;                    /* by the root of its width */
    takt_activation activation;
    takt_family_experts experts;

    /* Its config.json. Both lists end with an item of zeros. */
    takt_family_key keys[10];
    takt_family_name names[8];
    takt_layer_rule layer_rule;
    uint32_t period;
    const char *period_key;
    const char *activation_key;
    const char *unbuilt_keys[2]; /* which must be false, 0 or null */
    bool needs_window_flag;      /* `use_sliding_window` */
    bool ships_code;             /* in its folders, which transformers has since taken in */

    /* What a config.json means by leaving a key out. */
    bool tied;
    uint32_t heads, kv_heads, head_width, vocab, max_positions, original_positions;
    double norm_epsilon, rope_theta;
    struct {
        bool differ;
        int32_t padding, begin, end; /* -1 for none */
    } tokens;
} takt_family;

/* Null is Llama. Returns null for an unknown one. */
const takt_family *takt_family_find(const char *model_type);

/* In the table's order, and null after the last. */
const takt_family *takt_family_at(uint32_t index);

/* Null if the family has no such key. */
const takt_family_key *takt_family_key_of(const takt_family *family, takt_key key);

static inline takt_activation takt_family_activation(const takt_family *family)
{
    return family->activation ? family->activation : TAKT_ACTIVATION_SILU;
}

/* The known model_types or GGUF architectures, in quotes, for a message. */
typedef struct takt_family_list {
    char text[320];
} takt_family_list;
takt_family_list takt_family_names(bool of_gguf);

/* A block is a mixer and then a feed-forward part. These take a complete shape. */

typedef enum takt_mixer {
    TAKT_MIXER_ATTENTION,
    TAKT_MIXER_DELTA_NET,
} takt_mixer;

takt_mixer takt_family_mixer(const takt_llama_shape *shape, uint32_t block);

typedef enum takt_feed_forward {
    TAKT_FEED_FORWARD_MLP,
    TAKT_FEED_FORWARD_EXPERTS,
} takt_feed_forward;

takt_feed_forward takt_family_feed_forward(const takt_llama_shape *shape, uint32_t block);

/* Its TAKT_LAYER_ bits. */
unsigned takt_family_layer(const takt_llama_shape *shape, uint32_t block);

#endif
