#include "runtime/model/recipe.h"

#include <inttypes.h>
#include <math.h>

#include "arena/size.h"
#include "takt_math.h"

#define HALF_TURN 3.141592653589793

static void complete(takt_recipe *recipe, double rate, bool warms_up)
{
    bool is_gentle = warms_up && recipe->learning_rate == TAKT_AUTO_RATE;
    if (recipe->learning_rate == TAKT_AUTO_RATE) {
        recipe->learning_rate = rate;
    }
    if (recipe->warmup_steps == TAKT_AUTO_WARMUP) {
        uint64_t room = recipe->decay_steps > 0 ? recipe->decay_steps / 2 : UINT64_MAX;
        recipe->warmup_steps = is_gentle ? takt_min(10, room) : 0;
    }
}

void takt_recipe_complete(takt_recipe *recipe, bool is_trained)
{
    complete(recipe, is_trained ? 2e-5 : 1e-3, is_trained);
}

void takt_config_complete_recipe(takt_config *config, bool is_trained)
{
    if (config->lora.rank > 0) {
        complete(&config->recipe, 2e-4, true);
    }
    takt_recipe_complete(&config->recipe, is_trained);
}

takt_status takt_recipe_check(const takt_recipe *recipe, takt_error *error)
{
    if (recipe->decay_steps > 0 && recipe->decay_steps <= recipe->warmup_steps) {
        return takt_fail(error, TAKT_INVALID,
                         "--decay-steps %" PRIu64 " ends before --warmup %" PRIu64
                         " has; give the step at which the decay ends",
                         recipe->decay_steps, recipe->warmup_steps);
    }
    if (recipe->min_learning_rate > recipe->learning_rate) {
        return takt_fail(error, TAKT_INVALID, "--min-lr is above --lr, which is %s; lower it",
                         takt_setting_of("", recipe->learning_rate).value);
    }
    return TAKT_OK;
}

bool takt_recipe_ends_before(const takt_recipe *recipe, uint64_t step)
{
    return recipe->decay_steps > 0 && step > recipe->decay_steps &&
           recipe->min_learning_rate == 0 && recipe->learning_rate > 0;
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

takt_kernel takt_recipe_adamw(const takt_recipe *recipe, uint32_t count, bool decays)
{
    return (takt_kernel){TAKT_KERNEL_ADAMW, .adamw = {.count = count,
                                                      .beta1 = (float)recipe->beta1,
                                                      .rest1 = (float)(1 - recipe->beta1),
                                                      .beta2 = (float)recipe->beta2,
                                                      .rest2 = (float)(1 - recipe->beta2),
                                                      .keep = 1,
                                                      .epsilon = (float)recipe->epsilon,
                                                      .scheduled = true,
                                                      .decays = decays}};
}

takt_step_rates takt_recipe_rates(const takt_recipe *recipe, uint64_t step, uint64_t update)
{
    double rate = takt_recipe_learning_rate(recipe, step);
    return (takt_step_rates){
        .keep = (float)(1 - rate * recipe->weight_decay),
        .step_size = (float)(rate / (1 - takt_pow(recipe->beta1, (double)update))),
        .root_scale = (float)(1 / sqrt(1 - takt_pow(recipe->beta2, (double)update))),
    };
}
