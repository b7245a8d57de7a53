#include "runtime/models/gguf_delta_net.h"

#include <stdio.h>

#include "runtime/models/roles.h"
#include "takt_math.h"

static float log_of_rate(float stored)
{
    return (float)takt_ln(-(double)stored);
}

static float rate_of_log(float meant)
{
    return (float)-takt_exp(meant);
}

/* Heads that share a key are neighbours in the model, and take turns in the file. */
static takt_tiling heads_from(const takt_llama_shape *shape, uint32_t first, uint32_t size)
{
    const uint32_t members = shape->linear_heads / shape->linear_key_heads;
    const takt_tiling tiling = {first, (uint16_t)size, (uint8_t)shape->linear_key_heads,
                                (uint8_t)members};
    return members > 1 ? tiling : (takt_tiling){0};
}

/* Newer files have this matrix and the next role's as one. */
static void join(const takt_llama_shape *shape, takt_role first, takt_role role, uint32_t block,
                 takt_gguf_name *stored)
{
    (void)snprintf(stored->joint.name.text, sizeof stored->joint.name.text, "blk.%u.%s.weight",
                   block, first == TAKT_ROLE_DELTA_QKV ? "attn_qkv_gate" : "ssm_beta_alpha");
    stored->joint.rows[0] = takt_role_tensor_of(shape, first, block).rows;
    stored->joint.rows[1] = takt_role_tensor_of(shape, (takt_role)(first + 1), block).rows;
    stored->joint.part = (uint32_t)(role - first);
}

void takt_gguf_delta_net_form(const takt_llama_shape *shape, takt_role role, uint32_t block,
                              takt_gguf_name *stored)
{
    static const takt_value_map rates = {log_of_rate, rate_of_log};
    const uint32_t keys = 2 * shape->linear_key_heads * shape->linear_key_width;
    const uint32_t width = shape->linear_value_width;
    switch (role) {
    case TAKT_ROLE_DELTA_QKV:
    case TAKT_ROLE_DELTA_GATE:
        stored->tiled_rows = heads_from(shape, role == TAKT_ROLE_DELTA_QKV ? keys : 0, width);
        join(shape, TAKT_ROLE_DELTA_QKV, role, block, stored);
        break;
    case TAKT_ROLE_DELTA_STRENGTH:
    case TAKT_ROLE_DELTA_DECAY:
        stored->tiled_rows = heads_from(shape, 0, 1);
        join(shape, TAKT_ROLE_DELTA_STRENGTH, role, block, stored);
        break;
    case TAKT_ROLE_DELTA_TAPS:
        stored->tiled_rows = heads_from(shape, keys, width);
        stored->is_fp32 = true;
        break;
    case TAKT_ROLE_DELTA_BIAS:
    case TAKT_ROLE_DELTA_LOG_RATE:
        stored->tiled_rows = heads_from(shape, 0, 1);
        stored->map = role == TAKT_ROLE_DELTA_LOG_RATE ? &rates : NULL;
        break;
    case TAKT_ROLE_DELTA_OUTPUT:
        stored->tiled_columns = heads_from(shape, 0, width);
        break;
    case TAKT_ROLE_MLP_NORM:
        (void)snprintf(stored->name.text, sizeof stored->name.text, "blk.%u.%s", block,
                       takt_role_gguf_name(TAKT_ROLE_AFTER_MIXER_NORM));
        break;
    default:
        break;
    }
}
