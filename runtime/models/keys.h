/* The keys of a config.json that only some families have. A row is all that a key needs to be read
 * from a folder or a GGUF file, written, compared on a resume and put into a firmware's header. */
#ifndef TAKT_RUNTIME_MODELS_KEYS_H
#define TAKT_RUNTIME_MODELS_KEYS_H

#include "takt_llama_shape.h"

/* ROW(id, key of config.json, key of GGUF after the architecture or "", field of takt_llama_shape,
 *     type, whether null or 0 turns it off) */
/* clang-format off */
#define TAKT_KEYS(ROW) \
    ROW(ATTENTION_BIAS, "attention_bias", "", attention_bias, FLAG, true) \
    ROW(MLP_BIAS, "mlp_bias", "", mlp_bias, FLAG, true) \
    ROW(WINDOW, "sliding_window", "attention.sliding_window", sliding_window, SIZE, true) \
    ROW(EMBEDDING_MULTIPLIER, "embedding_multiplier", "embedding_scale", embedding_multiplier, \
        NUMBER, false) \
    ROW(RESIDUAL_MULTIPLIER, "residual_multiplier", "residual_scale", residual_multiplier, \
        NUMBER, false) \
    ROW(ATTENTION_MULTIPLIER, "attention_multiplier", "attention.scale", attention_multiplier, \
        NUMBER, false) \
    ROW(LOGIT_DIVISOR, "logits_scaling", "logit_scale", logit_divisor, NUMBER, false) \
    ROW(QUERY_SCALAR, "query_pre_attn_scalar", "", query_scalar, SIZE, false) \
    ROW(ATTENTION_CAP, "attn_logit_softcapping", "attn_logit_softcapping", attention_cap, NUMBER, \
        true) \
    ROW(LOGIT_CAP, "final_logit_softcapping", "final_logit_softcapping", logit_cap, NUMBER, true) \
    ROW(ROTARY_FRACTION, "partial_rotary_factor", "", rotary_fraction, NUMBER, false) \
    ROW(LOCAL_THETA, "rope_local_base_freq", "rope.freq_base_swa", local_rope_theta, NUMBER, \
        false) \
    ROW(EXPERTS, "num_local_experts", "expert_count", experts, SIZE, false) \
    ROW(CHOSEN_EXPERTS, "num_experts_per_tok", "expert_used_count", chosen_experts, SIZE, false) \
    ROW(EXPERT_WIDTH, "moe_intermediate_size", "expert_feed_forward_length", expert_width, SIZE, \
        false) \
    ROW(NORMALIZES_GAINS, "norm_topk_prob", "", normalizes_gains, FLAG, true) \
    ROW(LINEAR_TAPS, "linear_conv_kernel_dim", "ssm.conv_kernel", linear_taps, SIZE, false) \
    ROW(LINEAR_HEADS, "linear_num_value_heads", "ssm.time_step_rank", linear_heads, SIZE, false) \
    ROW(LINEAR_KEY_HEADS, "linear_num_key_heads", "ssm.group_count", linear_key_heads, SIZE, \
        false) \
    ROW(LINEAR_KEY_WIDTH, "linear_key_head_dim", "ssm.state_size", linear_key_width, SIZE, false) \
    ROW(LINEAR_VALUE_WIDTH, "linear_value_head_dim", "", linear_value_width, SIZE, false) \
    /* the end */

#define TAKT_KEY_ENUMERATOR(id, name, gguf, field, type, may_be_off) TAKT_KEY_##id,
typedef enum takt_key {
    TAKT_KEY_NONE,
    TAKT_KEYS(TAKT_KEY_ENUMERATOR)
    TAKT_KEY_COUNT
} takt_key;
/* clang-format on */

typedef enum takt_key_type {
    TAKT_KEY_TYPE_FLAG,  /* a bool */
    TAKT_KEY_TYPE_SIZE,  /* a uint32_t above 0 */
    TAKT_KEY_TYPE_NUMBER /* a double above 0 */
} takt_key_type;

typedef struct takt_key_row {
    const char *name, *gguf_name, *field;
    uint16_t offset;
    uint8_t type;
    bool may_be_off;
} takt_key_row;

const takt_key_row *takt_key_row_of(takt_key key);
double takt_key_get(const takt_llama_shape *shape, takt_key key);
void takt_key_set(takt_llama_shape *shape, takt_key key, double value);

#endif
