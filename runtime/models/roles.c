#include "runtime/models/roles.h"

#include <stdio.h>
#include <string.h>

typedef struct size {
    uint32_t rows, columns;
} size;

static size matrix_if(bool present, uint32_t rows, uint32_t columns)
{
    return (size){rows, present ? columns : 0};
}

static size vector_if(bool present, uint32_t count)
{
    return matrix_if(present, 0, count);
}

static void size_attention(const takt_llama_shape *shape, const takt_family *family, size *sizes)
{
    const uint32_t queries = shape->heads * shape->head_width;
    const uint32_t gated = family->gates_attention ? 2 * queries : queries;
    const uint32_t keys = shape->kv_heads * shape->head_width;
    const bool biased = shape->attention_bias || family->biases_qkv;
    const bool whole = family->qk_norms == TAKT_QK_NORMS_WHOLE;
    sizes[TAKT_ROLE_QKV] = matrix_if(family->fuses, queries + 2 * keys, shape->hidden);
    sizes[TAKT_ROLE_QUERY] = matrix_if(!family->fuses, gated, shape->hidden);
    sizes[TAKT_ROLE_KEY] = sizes[TAKT_ROLE_VALUE] = matrix_if(!family->fuses, keys, shape->hidden);
    sizes[TAKT_ROLE_QUERY_BIAS] = vector_if(biased, gated);
    sizes[TAKT_ROLE_KEY_BIAS] = sizes[TAKT_ROLE_VALUE_BIAS] = vector_if(biased, keys);
    sizes[TAKT_ROLE_QUERY_NORM] = vector_if(family->qk_norms, whole ? queries : shape->head_width);
    sizes[TAKT_ROLE_KEY_NORM] = vector_if(family->qk_norms, whole ? keys : shape->head_width);
    sizes[TAKT_ROLE_ATTENTION_OUTPUT] = (size){shape->hidden, queries};
    sizes[TAKT_ROLE_ATTENTION_OUTPUT_BIAS] = vector_if(shape->attention_bias, shape->hidden);
}

static void size_delta_net(const takt_llama_shape *shape, size *sizes)
{
    const uint32_t heads = shape->linear_heads;
    const uint32_t values = heads * shape->linear_value_width;
    const uint32_t qkv = 2 * shape->linear_key_heads * shape->linear_key_width + values;
    sizes[TAKT_ROLE_DELTA_QKV] = (size){qkv, shape->hidden};
    sizes[TAKT_ROLE_DELTA_GATE] = (size){values, shape->hidden};
    sizes[TAKT_ROLE_DELTA_STRENGTH] = sizes[TAKT_ROLE_DELTA_DECAY] = (size){heads, shape->hidden};
    sizes[TAKT_ROLE_DELTA_TAPS] = (size){qkv, shape->linear_taps};
    sizes[TAKT_ROLE_DELTA_BIAS] = sizes[TAKT_ROLE_DELTA_LOG_RATE] = (size){0, heads};
    sizes[TAKT_ROLE_DELTA_NORM] = (size){0, shape->linear_value_width};
    sizes[TAKT_ROLE_DELTA_OUTPUT] = (size){shape->hidden, values};
}

static void size_mlp(const takt_llama_shape *shape, const takt_family *family, size *sizes)
{
    sizes[TAKT_ROLE_GATE_UP] = matrix_if(family->fuses, 2 * shape->ffn, shape->hidden);
    sizes[TAKT_ROLE_GATE] = sizes[TAKT_ROLE_UP] =
        matrix_if(!family->fuses, shape->ffn, shape->hidden);
    sizes[TAKT_ROLE_GATE_BIAS] = sizes[TAKT_ROLE_UP_BIAS] = vector_if(shape->mlp_bias, shape->ffn);
    sizes[TAKT_ROLE_DOWN] = (size){shape->hidden, shape->ffn};
    sizes[TAKT_ROLE_DOWN_BIAS] = vector_if(shape->mlp_bias, shape->hidden);
}

static void size_experts(const takt_llama_shape *shape, size *sizes)
{
    const uint32_t width = shape->expert_width ? shape->expert_width : shape->ffn;
    sizes[TAKT_ROLE_ROUTER] = (size){shape->experts, shape->hidden};
    sizes[TAKT_ROLE_EXPERTS_GATE] = sizes[TAKT_ROLE_EXPERTS_UP] =
        (size){shape->experts * width, shape->hidden};
    sizes[TAKT_ROLE_EXPERTS_DOWN] = (size){shape->experts * shape->hidden, width};
}

static size size_of(const takt_llama_shape *shape, const takt_family *family, takt_role role,
                    uint32_t block)
{
    const uint32_t hidden = shape->hidden;
    size sizes[TAKT_ROLE_COUNT] = {
        [TAKT_ROLE_EMBEDDING] = {shape->vocab, hidden},
        [TAKT_ROLE_FINAL_NORM] = {0, hidden},
        [TAKT_ROLE_HEAD] = matrix_if(!shape->tied, shape->vocab, hidden),
        [TAKT_ROLE_MIXER_NORM] = vector_if(!family->lacks_norms_before, hidden),
        [TAKT_ROLE_AFTER_MIXER_NORM] = vector_if(family->has_norms_after, hidden),
        [TAKT_ROLE_MLP_NORM] = vector_if(!family->lacks_norms_before, hidden),
        [TAKT_ROLE_AFTER_MLP_NORM] = vector_if(family->has_norms_after, hidden),
    };
    switch (takt_family_mixer(shape, block)) {
    case TAKT_MIXER_ATTENTION:
        size_attention(shape, family, sizes);
        break;
    case TAKT_MIXER_DELTA_NET:
        size_delta_net(shape, sizes);
        break;
    }

    switch (takt_family_feed_forward(shape, block)) {
    case TAKT_FEED_FORWARD_MLP:
        size_mlp(shape, family, sizes);
        break;
    case TAKT_FEED_FORWARD_EXPERTS:
        size_experts(shape, sizes);
        break;
    }
    return sizes[role];
}

bool takt_role_adds_one(const takt_llama_shape *shape, takt_role role)
{
    return takt_family_find(shape->model_type)->norms_add_one && role != TAKT_ROLE_DELTA_NORM &&
           strstr(takt_role_gguf_name(role), "norm.");
}

#define OLD_PREFIX "language_model.model."
#define NEW_PREFIX "model.language_model."

/* What the names of the text model's tensors start with, but for the head's. */
static const char *prefix_of(const takt_llama_shape *shape)
{
    return shape->nesting == TAKT_NESTING_OLD    ? OLD_PREFIX
           : shape->nesting != TAKT_NESTING_NONE ? NEW_PREFIX
                                                 : "model.";
}

takt_role_tensor takt_role_tensor_of(const takt_llama_shape *shape, takt_role role, uint32_t block)
{
#define NAME(id, name, gguf_name) name,
    static const char *const names[] = {TAKT_ROLES(NAME)};
    const takt_family *family = takt_family_find(shape->model_type);
    const char *name = names[role];
    for (const takt_family_name *own = family->names; own->name; own++) {
        name = own->role == role ? own->name : name;
    }
    size found = size_of(shape, family, role, block);
    takt_role_tensor tensor = {.rows = found.rows, .columns = found.columns};
    const char *prefix = prefix_of(shape);
    if (role == TAKT_ROLE_HEAD) {
        prefix = shape->nesting == TAKT_NESTING_OLD ? "language_model." : "";
    }
    if (role < TAKT_ROLE_FIRST_OF_BLOCK) {
        (void)snprintf(tensor.name, sizeof tensor.name, "%s%s", prefix, name);
    } else {
        (void)snprintf(tensor.name, sizeof tensor.name, "%slayers.%u.%s", prefix, block, name);
    }
    return tensor;
}

takt_role_tensor takt_role_in_memory(const takt_llama_shape *shape, const takt_role_tensor *tensor)
{
    _Static_assert(sizeof OLD_PREFIX == sizeof NEW_PREFIX, "one replaces the other");
    takt_role_tensor loaded = *tensor;
    if (strncmp(loaded.name, OLD_PREFIX, strlen(OLD_PREFIX)) == 0) {
        memcpy(loaded.name, NEW_PREFIX, sizeof NEW_PREFIX - 1);
    } else if (shape->nesting == TAKT_NESTING_ALONE &&
               strncmp(loaded.name, NEW_PREFIX, strlen(NEW_PREFIX)) == 0) {
        (void)snprintf(loaded.name, sizeof loaded.name, "model.%s",
                       tensor->name + strlen(NEW_PREFIX));
    }
    return loaded;
}

const char *takt_role_gguf_name(takt_role role)
{
#define GGUF_NAME(id, name, gguf_name) gguf_name,
    static const char *const names[] = {TAKT_ROLES(GGUF_NAME)};
    return names[role];
}
