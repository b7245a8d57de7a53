#include "runtime/model/targets.h"

#include <string.h>

bool takt_targets_take(takt_targets *targets, takt_lora_name module, bool is_head)
{
    if (targets->lora.rank == 0) {
        return false;
    }
    (void)takt_lora_add(targets->seen, sizeof targets->seen, takt_lora_last(module));
    const char *list = takt_lora_complete(targets->lora).targets;
    bool takes = false;
    uint32_t i = 0;
    for (takt_lora_name target = {0}; takt_lora_next(list, &target); i++) {
        if (takt_lora_is(target, TAKT_LORA_ALL) ? !is_head : takt_lora_matches(target, module)) {
            targets->matched[i / 8] |= (uint8_t)(1U << i % 8);
            takes = true;
        }
    }
    return takes;
}

takt_status takt_targets_check(const takt_targets *targets, takt_error *error)
{
    if (targets->lora.rank == 0) {
        return TAKT_OK;
    }
    if (targets->seen[0] == '\0') {
        return takt_fail(error, TAKT_INVALID,
                         "--lora finds no linear map in the model; declare them with "
                         "takt_layer_linear");
    }
    const char *list = takt_lora_complete(targets->lora).targets;
    uint32_t i = 0;
    for (takt_lora_name target = {0}; takt_lora_next(list, &target); i++) {
        if (!(targets->matched[i / 8] >> i % 8 & 1)) {
            return takt_fail(error, TAKT_INVALID,
                             "--lora-targets: %.*s matches no linear map of the model; use some of "
                             "%s",
                             (int)target.length, target.text, targets->seen);
        }
    }
    return TAKT_OK;
}

takt_status takt_targets_check_settings(const takt_lora *lora, takt_error *error)
{
    if (lora->rank == 0 && (lora->alpha != 0 || lora->targets || lora->is_rslora)) {
        return takt_fail(error, TAKT_INVALID, "%s needs --lora; give that too",
                         takt_named(lora->targets     ? "--lora-targets"
                                    : lora->is_rslora ? "--rslora"
                                                      : "--lora-alpha")
                             .text);
    }
    if (lora->targets && (strlen(lora->targets) >= TAKT_LORA_TARGETS_BYTES ||
                          !takt_lora_next(lora->targets, &(takt_lora_name){0}))) {
        return takt_fail(error, TAKT_INVALID,
                         "--lora-targets needs names such as q_proj,v_proj, in under %d bytes",
                         TAKT_LORA_TARGETS_BYTES);
    }
    return TAKT_OK;
}
