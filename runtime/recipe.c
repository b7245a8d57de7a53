#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/config.h"
#include "takt_math.h"

#define HALF_TURN 3.141592653589793

/* For counts that a double might round. */
static takt_setting count_setting(const char *name, uint64_t count)
{
    takt_setting setting = takt_setting_of(name, 0);
    (void)snprintf(setting.value, sizeof setting.value, "%" PRIu64, count);
    return setting;
}

uint32_t takt_recipe_list(const takt_config *config, takt_setting settings[TAKT_RECIPE_SETTINGS])
{
    const takt_recipe *recipe = &config->recipe;
    const takt_setting listed[] = {
        count_setting("--seq", config->sequence_length),
        count_setting("--micro-batch", config->microbatch_size),
        count_setting("--microbatches", (uint64_t)config->microbatch_count * config->dp),
        takt_setting_of("--lr", recipe->learning_rate),
        takt_setting_of("--min-lr", recipe->min_learning_rate),
        count_setting("--warmup", recipe->warmup_steps),
        count_setting("--decay-steps", recipe->decay_steps),
        takt_setting_of("--beta1", recipe->beta1),
        takt_setting_of("--beta2", recipe->beta2),
        takt_setting_of("--eps", recipe->epsilon),
        takt_setting_of("--weight-decay", recipe->weight_decay),
        takt_setting_of("--clip", recipe->clip_norm),
        takt_setting_of("--dropout", recipe->dropout),
        count_setting("--seed", recipe->seed),
        config->dtype == TAKT_DTYPE_BF16 ? (takt_setting){"--dtype", "bf16"}
                                         : (takt_setting){"--dtype", "fp32"},
    };
    static_assert(sizeof listed <= TAKT_RECIPE_SETTINGS * sizeof listed[0], "the list has grown");
    memcpy(settings, listed, sizeof listed);
    return sizeof listed / sizeof listed[0];
}

double takt_recipe_learning_rate(const takt_recipe *recipe, uint64_t step)
{
    if (step < recipe->warmup_steps) {
        return recipe->learning_rate * ((double)step / (double)recipe->warmup_steps);
    }
    if (recipe->decay_steps == 0) {
        return recipe->learning_rate;
    }
    if (step >= recipe->decay_steps) {
        return recipe->min_learning_rate;
    }
    double done = (double)(step - recipe->warmup_steps) /
                  (double)(recipe->decay_steps - recipe->warmup_steps);
    return recipe->min_learning_rate + (recipe->learning_rate - recipe->min_learning_rate) *
                                           (1 + takt_cos(HALF_TURN * done)) / 2;
}

takt_kernel takt_recipe_adamw(const takt_recipe *recipe, uint64_t step, uint64_t update,
                              bool decays)
{
    double rate = takt_recipe_learning_rate(recipe, step);
    return (takt_kernel){
        TAKT_KERNEL_ADAMW,
        .adamw = {
            .beta1 = (float)recipe->beta1,
            .rest1 = (float)(1 - recipe->beta1),
            .beta2 = (float)recipe->beta2,
            .rest2 = (float)(1 - recipe->beta2),
            .keep = decays ? (float)(1 - rate * recipe->weight_decay) : 1,
            .step_size = (float)(rate / (1 - takt_pow(recipe->beta1, (double)update))),
            .root_scale = (float)(1 / sqrt(1 - takt_pow(recipe->beta2, (double)update))),
            .epsilon = (float)recipe->epsilon,
        }};
}
