#include "runtime/models/config_layers.h"

#include "runtime/models/shape.h"

enum {
    USUAL_FIRST_SLIDING_LAYER = 28
};

static uint32_t read_period(takt_config_reader *reader, takt_json config, const takt_family *family)
{
    uint32_t period = family->period;
    if (family->layer_rule == TAKT_LAYERS_FROM) {
        takt_json value = takt_json_member(config, "max_window_layers");
        int64_t first = USUAL_FIRST_SLIDING_LAYER;
        if (takt_json_is_set(value) && !takt_config_whole(value, &first)) {
            takt_config_refuse(reader, "max_window_layers", value, "it must be a whole number");
        }
        period = first < 0 ? 0 : (uint32_t)first;
    } else if (family->period_key) {
        takt_config_size(reader, config, family->period_key, false, &period);
    }
    return period;
}

/* The first item, if the list is there. */
static takt_json read_list(takt_config_reader *reader, takt_json config, const char *key,
                           uint32_t count)
{
    takt_json list = takt_json_member(config, key);
    if (takt_json_is_set(list) && (list.kind != TAKT_JSON_ARRAY || list.count < count)) {
        takt_config_refuse(reader, key, list, "it must be a list with an item for each layer");
        return (takt_json){0};
    }
    return takt_json_first(list);
}

/* Despite the key's name, a 1 is a layer that rotates. */
static void read_unrotated(takt_config_reader *reader, takt_json config, takt_llama_shape *shape)
{
    const unsigned slides = shape->sliding_window > 0 ? TAKT_LAYER_SLIDES : 0;
    takt_json at = read_list(reader, config, "no_rope_layers", shape->layers);
    for (uint32_t i = 0; at.kind && i < shape->layers && i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        int64_t rotates = 0;
        if (!takt_config_whole(at, &rotates)) {
            takt_config_refuse(reader, "an item of no_rope_layers", at, "it must be 0 or 1");
        }
        shape->layer_kinds[i] = (uint8_t)(rotates ? 0 : TAKT_LAYER_UNROTATED | slides);
        at = takt_json_next(at);
    }
}

static void read_types(takt_config_reader *reader, takt_json config, const takt_family *family,
                       takt_llama_shape *shape)
{
    const bool is_hybrid = family->layer_rule == TAKT_LAYERS_HYBRID;
    const unsigned other = is_hybrid ? TAKT_LAYER_LINEAR : TAKT_LAYER_SLIDES;
    takt_json at = read_list(reader, config, "layer_types", shape->layers);
    for (uint32_t i = 0; at.kind && i < shape->layers; i++) {
        unsigned kind =
            takt_json_equals(at, is_hybrid ? "linear_attention" : "sliding_attention") ? other : 0;
        if (kind == 0 && !takt_json_equals(at, "full_attention")) {
            takt_config_refuse(reader, "an item of layer_types", at,
                               "takt has not built such a layer for this family");
        }
        if (i < TAKT_LLAMA_UNLIKE_LAYERS) {
            shape->layer_kinds[i] =
                (uint8_t)((shape->layer_kinds[i] & TAKT_LAYER_UNROTATED) | kind);
        }
        at = takt_json_next(at);
    }
}

void takt_config_layers(takt_config_reader *reader, takt_json config, const takt_family *family,
                        takt_llama_shape *shape)
{
    if (family->layer_rule == TAKT_LAYERS_ALIKE) {
        /* transformers would take such a Mistral for a Ministral. */
        takt_json types = takt_json_member(config, "layer_types");
        for (takt_json at = takt_json_first(types); at.kind; at = takt_json_next(at)) {
            if (shape->sliding_window > 0 && !takt_json_equals(at, "sliding_attention")) {
                takt_config_refuse(reader, "layer_types", types,
                                   "in this family all layers have the sliding_window or none");
            }
        }
        return;
    }
    takt_shape_pattern(shape, read_period(reader, config, family));
    if (family->layer_rule == TAKT_LAYERS_UNROTATED) {
        read_unrotated(reader, config, shape);
    }
    read_types(reader, config, family, shape);
}
