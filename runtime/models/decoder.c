/* The decoder as a takt_model: its layers, the layouts that it allows, and its settings. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/models/folder.h"
#include "runtime/models/parts.h"
#include "runtime/models/shape_text.h"
#include "takt_features.h"

static bool suits_experts(const takt_llama_shape *shape, const takt_layer_info *info, char *message,
                          size_t bytes)
{
    if (!TAKT_WITH_EXPERTS) {
        (void)snprintf(message, bytes,
                       "a %s model needs a library that is built with TAKT_WITH_EXPERTS",
                       shape->model_type);
    } else if (info->layout->tp > 1 || info->layout->sp > 1) {
        (void)snprintf(message, bytes,
                       "%s is not built for the experts of a %s model; use --pp or --dp",
                       info->layout->tp > 1 ? "--tp" : "--sp", shape->model_type);
    } else {
        return true;
    }
    return false;
}

/* False, with a message, for a layout that this shape does not allow. */
static bool suits(const takt_llama_shape *shape, const takt_layer_info *info, char *message,
                  size_t bytes)
{
    const takt_layout *layout = info->layout;
    if (shape->experts > 0 && !suits_experts(shape, info, message, bytes)) {
        return false;
    }
    if (shape->linear_heads > 0 && layout->tp * layout->sp > 1) {
        (void)snprintf(message, bytes,
                       "%s is not built for the linear attention of a %s model; use --pp or --dp",
                       layout->tp > 1 ? "--tp" : "--sp", shape->model_type);
        return false;
    }
    const struct {
        const char *axis, *size_name;
        uint32_t ranks, size;
    } splits[] = {
        {"--tp", "--heads", layout->tp, shape->heads},
        {"--tp", "--kv-heads", layout->tp, shape->kv_heads},
        {"--tp", "--ffn", layout->tp, shape->ffn},
        {"--sp", "--seq", layout->sp, info->length},
        {layout->tp > 1 ? "--sp times --tp," : "--sp", "--heads", layout->sp * layout->tp,
         shape->heads},
    };
    for (size_t i = 0; i < sizeof splits / sizeof splits[0]; i++) {
        if (splits[i].size % splits[i].ranks != 0) {
            (void)snprintf(message, bytes,
                           "%s %u does not divide %s %u; use a number of ranks that does",
                           splits[i].axis, splits[i].ranks, splits[i].size_name, splits[i].size);
            return false;
        }
    }
    uint32_t ranks = takt_layout_ranks(layout);
    if (shape->vocab < layout->tp) {
        (void)snprintf(message, bytes, "--tp %u is more than --vocab %u; use fewer ranks",
                       layout->tp, shape->vocab);
    } else if (layout->sp > 1 && layout->sp_ranks < ranks) {
        (void)snprintf(message, bytes,
                       "--sp-ranks %u leaves some of the %u ranks without the rest of their "
                       "sequences, which attention needs; leave it out",
                       layout->sp_ranks, ranks);
    } else if (layout->sync_input > ranks / layout->dp) {
        (void)snprintf(message, bytes,
                       "--sync-input %u would make replicas of %u ranks repeat each "
                       "other's work; leave it out",
                       layout->sync_input, ranks / layout->dp);
    } else if (takt_family_find(shape->model_type)->qk_norms &&
               (uint64_t)info->sequences * info->length >
                   UINT32_MAX /
                       (shape->heads > shape->linear_heads ? shape->heads : shape->linear_heads)) {
        (void)snprintf(message, bytes,
                       "a microbatch has more than 2^32 heads to normalise; use a smaller "
                       "--micro-batch or --seq");
    } else {
        return true;
    }
    return false;
}

static void describe(const void *context, takt_layer *layer, const takt_layer_info *info)
{
    takt_decoder_builder builder = {
        .layer = layer,
        .shape = &((const takt_llama *)context)->shape,
        .family = takt_family_find(((const takt_llama *)context)->shape.model_type),
        .info = info,
        .tp = info->layout->tp,
        .sp = info->layout->sp,
        .at = takt_layout_coordinates(info->layout, info->rank),
        .length = info->length / info->layout->sp,
        .rows = info->sequences * (info->length / info->layout->sp),
    };
    if (info->anchors && info->index > 0) {
        takt_layer_begin_twins(layer);
    }
    char message[256];
    if (!suits(builder.shape, info, message, sizeof message)) {
        char named[2 * sizeof message];
        takt_layer_refuse(layer, takt_name_settings(named, sizeof named, message));
    } else if (info->index == 0) {
        takt_decoder_embedding(&builder);
    } else if (info->index <= builder.shape->layers) {
        takt_decoder_block(&builder);
    } else {
        takt_decoder_head(&builder);
    }
}

/* A long value goes by its hash. */
static takt_setting setting_of_key(const takt_shape_key *key, const char *value)
{
    takt_setting setting = {0};
    (void)snprintf(setting.name, sizeof setting.name, "%.31s", key->name);
    if (key->bytes < sizeof setting.value && !memchr(value, '"', key->bytes)) {
        memcpy(setting.value, value, key->bytes);
    } else {
        (void)snprintf(setting.value, sizeof setting.value, "hash %016" PRIx64, key->hash);
    }
    return setting;
}

/* Also writes its config.json. */
static uint32_t list_settings(takt_llama *llama)
{
    const takt_llama_shape *shape = &llama->shape;
    const takt_setting settings[] = {
        takt_setting_of("--layers", shape->layers),
        takt_setting_of("--hidden", shape->hidden),
        takt_setting_of("--heads", shape->heads),
        takt_setting_of("--kv-heads", shape->kv_heads),
        takt_setting_of("--ffn", shape->ffn),
        takt_setting_of("--vocab", shape->vocab),
        takt_setting_of("--tied", shape->tied),
        takt_setting_of("head_dim", shape->head_width),
        takt_setting_of("rms_norm_eps", shape->norm_epsilon),
        takt_setting_of("rope_theta", shape->rope_theta),
        takt_setting_of("rope factor", shape->rope_factor),
        takt_setting_of("rope low_freq_factor", shape->rope_low_frequency_factor),
        takt_setting_of("rope high_freq_factor", shape->rope_high_frequency_factor),
        takt_setting_of("rope original positions", shape->rope_original_positions),
        takt_setting_of("pad_token_id", shape->has_padding ? shape->padding_token : -1.0),
    };
    uint32_t count = sizeof settings / sizeof settings[0];
    for (uint32_t i = 0; i < count; i++) {
        llama->settings[i] = settings[i];
    }
    /* Checkpoints of Llamas have never had this one. */
    if (takt_family_find(shape->model_type) != takt_family_find(NULL)) {
        takt_setting *type = &llama->settings[count++];
        *type = (takt_setting){.name = "model_type"};
        (void)snprintf(type->value, sizeof type->value, "%s", shape->model_type);
    }
    takt_shape_keys keys;
    takt_shape_list(shape, &keys, llama->config_json);
    for (const takt_shape_key *key = keys.items; key < keys.items + keys.count; key++) {
        if (key->traits & TAKT_KEY_IS_EXTRA) {
            assert(count < TAKT_MODEL_SETTINGS);
            llama->settings[count++] = setting_of_key(key, llama->config_json + key->offset);
        }
    }
    return count;
}

takt_status takt_llama_model(takt_model *model, takt_llama *llama, const takt_llama_shape *shape,
                             takt_error *error)
{
    takt_llama_shape complete = *shape;
    takt_status status = takt_llama_shape_complete(&complete, error);
    if (status != TAKT_OK) {
        return status;
    }
    llama->shape = complete;
    *model = (takt_model){
        .layer_count = complete.layers < UINT32_MAX - 2 ? complete.layers + 2 : UINT32_MAX,
        .describe = describe,
        .context = llama,
        .vocabulary = complete.vocab,
        .max_stages = complete.layers,
        .settings = llama->settings,
        .setting_count = list_settings(llama),
        .config_json = llama->config_json,
        .accept_folder = TAKT_WITH_MODEL_FOLDERS ? takt_decoder_accept_folder : NULL,
    };
    return TAKT_OK;
}
