#include "runtime/models/config_experts.h"

#include "runtime/models/shape.h"

/* All but the family that was first fused take this name too. */
static void read_count(takt_config_reader *reader, takt_json config, takt_llama_shape *shape)
{
    const uint32_t local = shape->experts;
    takt_config_size(reader, config, "num_experts", false, &shape->experts);
    if (shape->experts != local &&
        takt_json_is_set(takt_json_member(config, "num_local_experts"))) {
        takt_config_refuse(reader, "num_experts", takt_json_member(config, "num_experts"),
                           "num_local_experts says otherwise, so remove one of them");
    }
}

static void read_balancing(takt_config_reader *reader, takt_json config, const takt_family *family,
                           takt_llama_shape *shape)
{
    takt_json weight = takt_json_member(config, "router_aux_loss_coef");
    if (!takt_config_flag(reader, config, "output_router_logits", false)) {
        return;
    }
    shape->balancing = family->experts.balancing;
    if (weight.kind && !(takt_json_double(weight, &shape->balancing) && shape->balancing >= 0)) {
        takt_config_refuse(reader, "router_aux_loss_coef", weight, "it must be 0 or more");
    }
}

static void make_dense(takt_config_reader *reader, const char *key, takt_json value, int64_t layer,
                       takt_llama_shape *shape)
{
    if (layer >= TAKT_LLAMA_UNLIKE_LAYERS && layer < shape->layers) {
        takt_config_refuse(reader, key, value, "a model whose layers differ may have at most 128");
    } else if (layer >= 0 && layer < shape->layers) {
        shape->layer_kinds[layer] |= TAKT_LAYER_DENSE;
    }
}

static void read_dense_layers(takt_config_reader *reader, takt_json config, takt_llama_shape *shape)
{
    uint32_t step = 1;
    takt_config_size(reader, config, "decoder_sparse_step", false, &step);
    for (uint32_t i = 0; step > 1 && reader->status == TAKT_OK && i < shape->layers; i++) {
        make_dense(reader, "decoder_sparse_step", takt_json_member(config, "decoder_sparse_step"),
                   (i + 1) % step != 0 ? (int64_t)i : -1, shape);
    }
    takt_json list = takt_json_member(config, "mlp_only_layers");
    bool good = list.kind == TAKT_JSON_ARRAY || !takt_json_is_set(list);
    for (takt_json at = takt_json_first(list); good && at.kind; at = takt_json_next(at)) {
        int64_t layer = -1;
        good = takt_config_whole(at, &layer);
        make_dense(reader, "mlp_only_layers", list, layer, shape);
    }
    if (!good) {
        takt_config_refuse(reader, "mlp_only_layers", list, "it must be a list of layers' numbers");
    }
}

void takt_config_experts(takt_config_reader *reader, takt_json config, const takt_family *family,
                         takt_llama_shape *shape)
{
    if (!family->experts.module) {
        return;
    }
    if (!family->experts.were_fused) {
        read_count(reader, config, shape);
    }
    if (takt_family_key_of(family, TAKT_KEY_EXPERT_WIDTH)) {
        read_dense_layers(reader, config, shape);
    }
    read_balancing(reader, config, family, shape);
    takt_config_size(reader, config, TAKT_EXPERT_NAMING_KEY, false, &shape->expert_naming);
}
