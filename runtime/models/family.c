#include "runtime/models/family.h"

#include <stdio.h>
#include <string.h>

/* The first row is Llama, and the others state how they differ from it. The specification is
 * transformers' configuration_*.py and modeling_*.py of each. */
static const takt_family families[] = {
    {
        .model_type = "llama",
        .architecture = "LlamaForCausalLM",
        .gguf_architecture = "llama",
        .gguf_pairs_rows = true,
        .tensors =
            {
                [TAKT_ROLE_EMBEDDING] = "model.embed_tokens.weight",
                [TAKT_ROLE_FINAL_NORM] = "model.norm.weight",
                [TAKT_ROLE_HEAD] = "lm_head.weight",
                [TAKT_ROLE_ATTENTION_NORM] = "input_layernorm.weight",
                [TAKT_ROLE_QUERY] = "self_attn.q_proj.weight",
                [TAKT_ROLE_KEY] = "self_attn.k_proj.weight",
                [TAKT_ROLE_VALUE] = "self_attn.v_proj.weight",
                [TAKT_ROLE_ATTENTION_OUTPUT] = "self_attn.o_proj.weight",
                [TAKT_ROLE_MLP_NORM] = "post_attention_layernorm.weight",
                [TAKT_ROLE_GATE] = "mlp.gate_proj.weight",
                [TAKT_ROLE_UP] = "mlp.up_proj.weight",
                [TAKT_ROLE_DOWN] = "mlp.down_proj.weight",
            },
    },
    {
        .model_type = "mistral",
        .architecture = "MistralForCausalLM",
        .gguf_architecture = "llama",
        .gguf_pairs_rows = true,
        .kv_heads = 8,
        .max_positions = 131072,
        .sliding_window = 4096,
    },
    {
        .model_type = "qwen3",
        .architecture = "Qwen3ForCausalLM",
        .gguf_architecture = "qwen3",
        .norms_heads = true,
        .kv_heads = 32,
        .head_width = 128,
        .max_positions = 32768,
        .lacks_special_tokens = true,
        .refused_flag = "use_sliding_window",
        .tensors = {[TAKT_ROLE_QUERY_NORM] = "self_attn.q_norm.weight",
                    [TAKT_ROLE_KEY_NORM] = "self_attn.k_norm.weight"},
    },
};

enum {
    FAMILY_COUNT = sizeof families / sizeof families[0]
};

const takt_family *takt_family_find(const char *model_type)
{
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        if (!model_type || strcmp(model_type, families[i].model_type) == 0) {
            return &families[i];
        }
    }
    return NULL;
}

const takt_family *takt_family_of_gguf(const char *architecture, bool slides)
{
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        if (strcmp(architecture, families[i].gguf_architecture) == 0 &&
            (!slides || families[i].sliding_window > 0)) {
            return &families[i];
        }
    }
    return NULL;
}

takt_family_list takt_family_names(void)
{
    takt_family_list list = {""};
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        size_t length = strlen(list.text);
        const char *joint = i + 1 < FAMILY_COUNT ? ", " : " and ";
        (void)snprintf(list.text + length, sizeof list.text - length, "%s\"%.23s\"", i ? joint : "",
                       families[i].model_type);
    }
    return list;
}

const char *takt_family_tensor_name(const takt_llama_shape *shape, takt_role role)
{
    const takt_family *family = takt_family_find(shape->model_type);
    return family && family->tensors[role][0] ? family->tensors[role] : families[0].tensors[role];
}

takt_family_tensor takt_family_tensor_of(const takt_llama_shape *shape, takt_role role,
                                         uint32_t block)
{
    const uint32_t hidden = shape->hidden;
    const uint32_t queries = shape->heads * shape->head_width;
    const uint32_t keys = shape->kv_heads * shape->head_width;
    const uint32_t sizes[TAKT_ROLE_COUNT][2] = {
        [TAKT_ROLE_EMBEDDING] = {shape->vocab, hidden},
        [TAKT_ROLE_FINAL_NORM] = {0, hidden},
        [TAKT_ROLE_HEAD] = {shape->vocab, shape->tied ? 0 : hidden},
        [TAKT_ROLE_ATTENTION_NORM] = {0, hidden},
        [TAKT_ROLE_QUERY] = {queries, hidden},
        [TAKT_ROLE_KEY] = {keys, hidden},
        [TAKT_ROLE_VALUE] = {keys, hidden},
        [TAKT_ROLE_QUERY_NORM] = {0, shape->norms_heads ? shape->head_width : 0},
        [TAKT_ROLE_KEY_NORM] = {0, shape->norms_heads ? shape->head_width : 0},
        [TAKT_ROLE_ATTENTION_OUTPUT] = {hidden, queries},
        [TAKT_ROLE_MLP_NORM] = {0, hidden},
        [TAKT_ROLE_GATE] = {shape->ffn, hidden},
        [TAKT_ROLE_UP] = {shape->ffn, hidden},
        [TAKT_ROLE_DOWN] = {hidden, shape->ffn},
    };
    takt_family_tensor tensor = {.rows = sizes[role][0], .columns = sizes[role][1]};
    const char *name = takt_family_tensor_name(shape, role);
    if (role < TAKT_ROLE_FIRST_OF_BLOCK) {
        (void)snprintf(tensor.name, sizeof tensor.name, "%.39s", name);
    } else {
        (void)snprintf(tensor.name, sizeof tensor.name, "model.layers.%u.%.39s", block, name);
    }
    return tensor;
}
