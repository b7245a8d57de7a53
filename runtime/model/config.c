#include "runtime/model/config.h"

#include <inttypes.h>
#include <string.h>

#include "board/board.h"
#include "io/disk/disk.h"
#include "runtime/model/recipe.h"
#include "runtime/model/settings.h"
#include "runtime/model/targets.h"
#include "takt_weight_map.h"

enum {
    SWAP_KINDS = 15
};

static takt_status check_counts(const takt_config *config, takt_error *error)
{
    const struct {
        const char *name;
        uint64_t value, most;
    } counts[] = {
        {"the model's number of layers", config->model.layer_count, TAKT_MAX_LAYERS},
        {"--seq times --micro-batch", (uint64_t)config->sequence_length * config->microbatch_size,
         1U << 24},
        {"--microbatches", config->microbatch_count, (uint64_t)TAKT_MAX_MICROBATCHES * config->dp},
    };
    takt_status status = takt_settings_check(config, error);
    for (size_t i = 0; status == TAKT_OK && i < TAKT_COUNT_OF(counts); i++) {
        if (counts[i].value == 0 || counts[i].value > counts[i].most) {
            return takt_fail(error, TAKT_INVALID, "%s is %" PRIu64 "; use 1 to %" PRIu64,
                             takt_named(counts[i].name).text, counts[i].value, counts[i].most);
        }
    }
    return status;
}

takt_layout takt_config_layout(const takt_config *config)
{
    return (takt_layout){config->dp, config->pp,       config->sp,
                         config->tp, config->sp_ranks, config->sync_input};
}

uint32_t takt_batch_count(const takt_layout *layout)
{
    return takt_min32(layout->dp, takt_layout_ranks(layout) / layout->sync_input);
}

uint64_t takt_config_step_sequences(const takt_config *config)
{
    takt_layout layout = takt_config_layout(config);
    return (uint64_t)takt_batch_count(&layout) * config->microbatch_count * config->microbatch_size;
}

static takt_status check_layout(const takt_config *config, takt_error *error)
{
    if (config->microbatch_count % config->dp != 0) {
        return takt_fail(
            error, TAKT_INVALID,
            "--dp %u does not divide --microbatches %u; give every replica equally many",
            config->dp, config->microbatch_count);
    }
    takt_layout layout = takt_config_layout(config);
    return takt_layout_complete(&layout, error);
}

takt_config takt_config_localize(const takt_config *config)
{
    takt_config local = *config;
    takt_layout layout = takt_config_layout(config);
    takt_error none;
    (void)takt_layout_complete(&layout, &none);
    local.microbatch_count /= layout.dp;
    local.recipe.dropout = config->evaluates_only ? 0 : config->recipe.dropout;
    local.lora = takt_lora_complete(config->lora);
    local.sp_ranks = layout.sp_ranks;
    local.sync_input = layout.sync_input;
    return local;
}

static takt_status check_model(const takt_config *config, takt_error *error)
{
    const takt_model *model = &config->model;
    if (!model->describe) {
        return takt_fail(error, TAKT_INVALID, "there is no model; set config.model");
    }
    if (model->setting_count > TAKT_MODEL_SETTINGS || (model->setting_count && !model->settings) ||
        (model->config_json && strlen(model->config_json) >= 2048)) {
        return takt_fail(error, TAKT_INVALID,
                         "a model may have %d settings, and under 2048 bytes of config_json",
                         TAKT_MODEL_SETTINGS);
    }
    if (config->arguments && strlen(config->arguments) >= 2048) {
        return takt_fail(error, TAKT_INVALID, "config.arguments must be under 2048 bytes");
    }
    if (config->data.identity && strlen(config->data.identity) >= TAKT_IDENTITY_BYTES) {
        return takt_fail(error, TAKT_INVALID, "the data's identity must be under %d bytes",
                         TAKT_IDENTITY_BYTES);
    }
    return TAKT_OK;
}

const char *takt_config_swap_place(const takt_config *config)
{
    bool adapts = config->lora.rank > 0 && takt_config_saves(config);
    return config->swap_device        ? config->swap_device
           : config->swap_folders[0]  ? config->swap_folders[0]
           : TAKT_WITH_SWAP && adapts ? config->checkpoint_folder
                                      : NULL;
}

bool takt_config_freezes_model(const takt_config *config)
{
    return config->lora.rank > 0 || (config->evaluates_only && !config->checkpoint_folder);
}

bool takt_config_spares_disk(const takt_config *config)
{
    return takt_config_swap_place(config) && !config->swap_device && !config->swap_folders[0] &&
           config->swap == TAKT_SWAP_AUTO && !takt_board_has_device();
}

bool takt_config_may_move(const takt_config *config)
{
    return takt_config_may_swap(config) || (TAKT_WITH_SWAP && config->weight_map);
}

bool takt_config_may_swap(const takt_config *config)
{
    return TAKT_WITH_SWAP && (takt_config_swap_place(config) || takt_board_has_device());
}

static takt_status check_storage(const takt_config *config, takt_error *error)
{
    if (config->host_memory_limit_bytes && !takt_board_has_device()) {
        return takt_fail(error, TAKT_INVALID,
                         "--host-memory is for GPUs; on this board use --memory");
    }
    if ((config->swap & ~(uint32_t)SWAP_KINDS) != 0 && config->swap != TAKT_SWAP_AUTO) {
        return takt_fail(error, TAKT_INVALID, "--swap takes either auto or a list of kinds");
    }
    if (config->swap_device && config->swap_folders[0]) {
        return takt_fail(
            error, TAKT_INVALID,
            "--swap-device and --swap-dir do not go together: each says where to swap; drop one");
    }
    if (config->weight_map && !takt_config_freezes_model(config)) {
        return takt_fail(
            error, TAKT_INVALID,
            "config.weight_map is for --lora, or for evaluating a model; leave it out");
    }
    if (config->anchors && config->lora.rank == 0 && !config->evaluates_only) {
        return takt_fail(error, TAKT_INVALID,
                         "anchored examples need a frozen model to follow; add --lora");
    }
    if (config->swap & SWAP_KINDS && !takt_config_may_swap(config)) {
        return takt_fail(error, TAKT_INVALID, "--swap needs a folder to swap to; add --swap-dir");
    }
    if (config->checkpoint_every_steps && !config->checkpoint_folder) {
        return takt_fail(error, TAKT_INVALID,
                         "--checkpoint-every needs a folder to save to; add --checkpoint-dir");
    }
    return takt_disk_check_engine(config->disk_engine, error);
}

takt_status takt_refuse_feature(const char *use, const char *macro, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID, "%s needs a library that is built with %s", use, macro);
}

static takt_status check_features(const takt_config *config, takt_error *error)
{
    if (!TAKT_WITH_SWAP && (takt_config_swap_place(config) || config->swap & SWAP_KINDS)) {
        return takt_refuse_feature("swap", "TAKT_WITH_SWAP", error);
    }
    if (!TAKT_WITH_CHECKPOINTS && config->tensorboard_folder) {
        return takt_refuse_feature("a folder for TensorBoard", "TAKT_WITH_CHECKPOINTS", error);
    }
    if (!TAKT_WITH_CHECKPOINTS && config->checkpoint_folder) {
        return takt_refuse_feature("a checkpoint folder", "TAKT_WITH_CHECKPOINTS", error);
    }
    if (!TAKT_WITH_EVALUATION && (config->evaluation.read || config->evaluates_only)) {
        return takt_refuse_feature("an evaluation", "TAKT_WITH_EVALUATION", error);
    }
    if (!TAKT_WITH_EVALUATION && config->replays) {
        return takt_refuse_feature("a replay", "TAKT_WITH_EVALUATION", error);
    }
    if (!TAKT_WITH_BF16 && config->dtype == TAKT_DTYPE_BF16) {
        return takt_refuse_feature("bf16", "TAKT_WITH_BF16", error);
    }
    if (!TAKT_WITH_INT16 && config->dtype == TAKT_DTYPE_INT16) {
        return takt_refuse_feature("int16", "TAKT_WITH_INT16", error);
    }
    if (config->dtype == TAKT_DTYPE_INT16 && takt_dtype_gain(config->dtype, config->isa) == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "--dtype int16 is for CPUs, and this board lacks it; use fp32 or bf16, or "
                         "BOARD=host");
    }
    if (!TAKT_WITH_SEAL && config->require & TAKT_REQUIRE_SEAL) {
        return takt_refuse_feature("the seal", "TAKT_WITH_SEAL", error);
    }
    return TAKT_OK;
}

takt_status takt_config_check(const takt_config *config, takt_error *error)
{
    takt_status status = check_model(config, error);
    if (status == TAKT_OK) {
        status = check_features(config, error);
    }
    if (status == TAKT_OK) {
        status = check_counts(config, error);
    }
    if (status == TAKT_OK) {
        status = check_layout(config, error);
    }
    if (status == TAKT_OK) {
        status = takt_targets_check_settings(&config->lora, error);
    }
    if (status == TAKT_OK) {
        /* Only a load can tell which defaults hold, so these are the most lenient. */
        takt_recipe recipe = config->recipe;
        takt_recipe_complete(&recipe, false);
        status = takt_recipe_check(&recipe, error);
    }
    return status == TAKT_OK ? check_storage(config, error) : status;
}
