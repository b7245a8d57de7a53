#include "runtime/models/family.h"

#include <stdio.h>
#include <string.h>

#define GEMMA                                                                                      \
    .has_norms_after = true, .norms_add_one = true, .scales_embedding = true,                      \
    .activation = TAKT_ACTIVATION_GELU_TANH, .activation_key = "hidden_activation",                \
    .names = {{TAKT_ROLE_MLP_NORM, "pre_feedforward_layernorm.weight"}},                           \
    .layer_rule = TAKT_LAYERS_PERIODIC, .unbuilt_keys = {"use_bidirectional_attention"},           \
    .tied = true, .heads = 8, .kv_heads = 4, .head_width = 256, .tokens = {true, 0, 2, 1}

/* The first row is Llama, and the others state how they differ from it. The specification is
 * transformers' configuration_*.py and modeling_*.py of each. */
static const takt_family families[] = {
    {
        .model_type = "llama",
        .architecture = "LlamaForCausalLM",
        .gguf_architecture = "llama",
        .gguf_pairs_rows = true,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0}, {TAKT_KEY_MLP_BIAS, 0}},
    },
    {
        .model_type = "mistral",
        .architecture = "MistralForCausalLM",
        .gguf_architecture = "llama",
        .gguf_pairs_rows = true,
        .keys = {{TAKT_KEY_WINDOW, 4096}},
        .kv_heads = 8,
        .max_positions = 131072,
    },
    {
        .model_type = "qwen2",
        .architecture = "Qwen2ForCausalLM",
        .gguf_architecture = "qwen2",
        .biases_qkv = true,
        .keys = {{TAKT_KEY_WINDOW, 4096}},
        .layer_rule = TAKT_LAYERS_FROM,
        .needs_window_flag = true,
        .kv_heads = 32,
        .max_positions = 32768,
        .tokens = {true, -1, -1, -1},
    },
    {
        .model_type = "qwen3",
        .architecture = "Qwen3ForCausalLM",
        .gguf_architecture = "qwen3",
        .qk_norms = TAKT_QK_NORMS_HEADS,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0}, {TAKT_KEY_WINDOW, 4096}},
        .layer_rule = TAKT_LAYERS_FROM,
        .needs_window_flag = true,
        .kv_heads = 32,
        .head_width = 128,
        .max_positions = 32768,
        .tokens = {true, -1, -1, -1},
    },
    {
        .model_type = "smollm3",
        .architecture = "SmolLM3ForCausalLM",
        .gguf_architecture = "smollm3",
        .gguf_pairs_rows = true,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0}, {TAKT_KEY_MLP_BIAS, 0}, {TAKT_KEY_WINDOW, 0}},
        .layer_rule = TAKT_LAYERS_UNROTATED,
        .period = 4,
        .period_key = "no_rope_layer_interval",
        .needs_window_flag = true,
        .tied = true,
        .kv_heads = 4,
        .max_positions = 32768,
        .rope_theta = 2000000,
        .tokens = {true, 128004, 128000, 128001},
    },
    {
        .model_type = "granite",
        .architecture = "GraniteForCausalLM",
        .gguf_architecture = "granite",
        .gguf_pairs_rows = true,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_MLP_BIAS, 0},
                 {TAKT_KEY_EMBEDDING_MULTIPLIER, 1},
                 {TAKT_KEY_RESIDUAL_MULTIPLIER, 1},
                 {TAKT_KEY_ATTENTION_MULTIPLIER, 1},
                 {TAKT_KEY_LOGIT_DIVISOR, 1}},
    },
    {
        .model_type = "phi3",
        .architecture = "Phi3ForCausalLM",
        .gguf_architecture = "phi3",
        .fuses = true,
        .keys = {{TAKT_KEY_WINDOW, 0}, {TAKT_KEY_ROTARY_FRACTION, 1}},
        .unbuilt_keys = {"resid_pdrop", "embd_pdrop"},
        .ships_code = true,
        .max_positions = 4096,
        .original_positions = 4096,
        .norm_epsilon = 1e-5,
        .tokens = {true, 32000, 1, 32000},
    },
    {
        .model_type = "olmo2",
        .architecture = "Olmo2ForCausalLM",
        .gguf_architecture = "olmo2",
        .qk_norms = TAKT_QK_NORMS_WHOLE,
        .lacks_norms_before = true,
        .has_norms_after = true,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0}},
        .norm_epsilon = 1e-5,
        .tokens = {true, 1, -1, 50279},
    },
    {
        .model_type = "gemma2",
        .architecture = "Gemma2ForCausalLM",
        .gguf_architecture = "gemma2",
        .gguf_largest_layers = 46,
        GEMMA,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_WINDOW, 4096},
                 {TAKT_KEY_QUERY_SCALAR, 256},
                 {TAKT_KEY_ATTENTION_CAP, 50},
                 {TAKT_KEY_LOGIT_CAP, 30}},
        .period = 2,
        .vocab = 256000,
        .max_positions = 8192,
    },
    {
        .model_type = "gemma3_text",
        .architecture = "Gemma3ForCausalLM",
        .gguf_architecture = "gemma3",
        .gguf_largest_layers = 62,
        .outer_type = "gemma3",
        .outer_architecture = "Gemma3ForConditionalGeneration",
        GEMMA,
        .qk_norms = TAKT_QK_NORMS_HEADS,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_WINDOW, 4096},
                 {TAKT_KEY_QUERY_SCALAR, 256},
                 {TAKT_KEY_LOGIT_CAP, 0},
                 {TAKT_KEY_LOCAL_THETA, 10000}},
        .period = 6,
        .period_key = "sliding_window_pattern",
        .vocab = 262208,
        .max_positions = 131072,
        .rope_theta = 1000000,
    },
    {
        .model_type = "qwen3_moe",
        .architecture = "Qwen3MoeForCausalLM",
        .gguf_architecture = "qwen3moe",
        .qk_norms = TAKT_QK_NORMS_HEADS,
        .experts = {"mlp",
                    "gate.weight",
                    {"gate_proj", "up_proj", "down_proj"},
                    .gguf_normalizes = true,
                    .balancing = 0.001},
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_WINDOW, 4096},
                 {TAKT_KEY_EXPERTS, 128},
                 {TAKT_KEY_CHOSEN_EXPERTS, 8},
                 {TAKT_KEY_EXPERT_WIDTH, 768},
                 {TAKT_KEY_NORMALIZES_GAINS, 0}},
        .needs_window_flag = true,
        .kv_heads = 4,
        .max_positions = 32768,
        .tokens = {true, -1, -1, -1},
    },
    {
        .model_type = "granitemoe",
        .architecture = "GraniteMoeForCausalLM",
        .gguf_architecture = "granitemoe",
        .gguf_pairs_rows = true,
        .experts = {"block_sparse_moe",
                    "router.layer.weight",
                    {"input_linear.weight", "output_linear.weight"},
                    .were_fused = true,
                    .balancing = 0.001},
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_EMBEDDING_MULTIPLIER, 1},
                 {TAKT_KEY_RESIDUAL_MULTIPLIER, 1},
                 {TAKT_KEY_ATTENTION_MULTIPLIER, 1},
                 {TAKT_KEY_LOGIT_DIVISOR, 1},
                 {TAKT_KEY_EXPERTS, 8},
                 {TAKT_KEY_CHOSEN_EXPERTS, 2}},
        .names = {{TAKT_ROLE_ROUTER, "block_sparse_moe.router.weight"},
                  {TAKT_ROLE_EXPERTS_GATE, "block_sparse_moe.experts.gate_proj.weight"},
                  {TAKT_ROLE_EXPERTS_UP, "block_sparse_moe.experts.up_proj.weight"},
                  {TAKT_ROLE_EXPERTS_DOWN, "block_sparse_moe.experts.down_proj.weight"}},
    },
    {
        .model_type = "mixtral",
        .architecture = "MixtralForCausalLM",
        .gguf_architecture = "llama",
        .gguf_pairs_rows = true,
        .experts = {"block_sparse_moe",
                    "gate.weight",
                    {"w1", "w3", "w2"},
                    .renames_module = true,
                    .balancing = 0.001},
        .keys = {{TAKT_KEY_WINDOW, 0}, {TAKT_KEY_EXPERTS, 8}, {TAKT_KEY_CHOSEN_EXPERTS, 2}},
        .unbuilt_keys = {"router_jitter_noise"},
        .kv_heads = 8,
        .max_positions = 131072,
        .norm_epsilon = 1e-5,
        .rope_theta = 1000000,
    },
    {
        .model_type = "olmoe",
        .architecture = "OlmoeForCausalLM",
        .gguf_architecture = "olmoe",
        .qk_norms = TAKT_QK_NORMS_WHOLE,
        .experts = {"mlp", "gate.weight", {"gate_proj", "up_proj", "down_proj"}, .balancing = 0.01},
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_EXPERTS, 64},
                 {TAKT_KEY_CHOSEN_EXPERTS, 8},
                 {TAKT_KEY_NORMALIZES_GAINS, 0}},
        .unbuilt_keys = {"clip_qkv"},
        .max_positions = 4096,
        .norm_epsilon = 1e-5,
        .tokens = {true, 1, -1, 50279},
    },
    {
        .model_type = "qwen3_5_text",
        .architecture = "Qwen3_5ForCausalLM",
        .gguf_architecture = "qwen35",
        .outer_type = "qwen3_5",
        .outer_architecture = "Qwen3_5ForConditionalGeneration",
        .qk_norms = TAKT_QK_NORMS_HEADS,
        .gates_attention = true,
        .norms_add_one = true,
        .keys = {{TAKT_KEY_ATTENTION_BIAS, 0},
                 {TAKT_KEY_ROTARY_FRACTION, 0.25F},
                 {TAKT_KEY_LINEAR_TAPS, 4},
                 {TAKT_KEY_LINEAR_HEADS, 32},
                 {TAKT_KEY_LINEAR_KEY_HEADS, 16},
                 {TAKT_KEY_LINEAR_KEY_WIDTH, 128},
                 {TAKT_KEY_LINEAR_VALUE_WIDTH, 128}},
        .layer_rule = TAKT_LAYERS_HYBRID,
        .period = 4,
        .period_key = "full_attention_interval",
        .heads = 16,
        .kv_heads = 4,
        .head_width = 256,
        .vocab = 248320,
        .max_positions = 32768,
        .tokens = {true, -1, -1, -1},
    },
};

const takt_family *takt_family_at(uint32_t index)
{
    return index < sizeof families / sizeof families[0] ? &families[index] : NULL;
}

const takt_family *takt_family_find(const char *model_type)
{
    const takt_family *family = families;
    for (uint32_t i = 1; family && model_type && strcmp(model_type, family->model_type) != 0; i++) {
        family = takt_family_at(i);
    }
    return family;
}

const takt_family_key *takt_family_key_of(const takt_family *family, takt_key key)
{
    const takt_family_key *own = family->keys;
    while (own->key != TAKT_KEY_NONE && own->key != key) {
        own++;
    }
    return own->key == key ? own : NULL;
}

static void list_name(takt_family_list *list, const char *name)
{
    char quoted[32];
    size_t length = strlen(list->text);
    (void)snprintf(quoted, sizeof quoted, "\"%s\"", name ? name : "");
    if (name && !strstr(list->text, quoted)) {
        (void)snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? ", " : "",
                       quoted);
    }
}

takt_family_list takt_family_names(bool of_gguf)
{
    takt_family_list list = {""};
    for (uint32_t i = 0; takt_family_at(i); i++) {
        list_name(&list, of_gguf ? families[i].gguf_architecture : families[i].model_type);
        list_name(&list, of_gguf ? NULL : families[i].outer_type);
    }
    return list;
}

unsigned takt_family_layer(const takt_llama_shape *shape, uint32_t block)
{
    if (takt_family_find(shape->model_type)->layer_rule == TAKT_LAYERS_ALIKE) {
        return shape->sliding_window > 0 ? TAKT_LAYER_SLIDES : 0;
    }
    return block < TAKT_LLAMA_UNLIKE_LAYERS ? shape->layer_kinds[block] : 0;
}

takt_mixer takt_family_mixer(const takt_llama_shape *shape, uint32_t block)
{
    return takt_family_layer(shape, block) & TAKT_LAYER_LINEAR ? TAKT_MIXER_DELTA_NET
                                                               : TAKT_MIXER_ATTENTION;
}

takt_feed_forward takt_family_feed_forward(const takt_llama_shape *shape, uint32_t block)
{
    bool is_dense =
        block < TAKT_LLAMA_UNLIKE_LAYERS && shape->layer_kinds[block] & TAKT_LAYER_DENSE;
    return shape->experts > 0 && !is_dense ? TAKT_FEED_FORWARD_EXPERTS : TAKT_FEED_FORWARD_MLP;
}
