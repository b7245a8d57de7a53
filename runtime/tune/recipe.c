#include "runtime/tune/recipe.h"

#include <math.h>

#include "arena/size.h"

#define RATE 6e-4
#define OLD_SHARE 0.5
#define GENERAL_SHARE 0.5

enum {
    WANTED_DRAWS = 450,
    MOST_LINE_PASSES = 4,
    MOST_EXAMPLE_PASSES = 16,
    STEP_EXAMPLES = 10,
    MOST_WARMUP_STEPS = 5,
    LEAST_HELD_OUT = 3,
    MOST_JUDGED = 64,
    OPENING_TOKENS = 3
};

void takt_night_defaults(takt_tune_settings *settings)
{
    settings->held_out_share = 0.1;
}

void takt_night_complete_lora(takt_lora *lora)
{
    lora->rank = lora->rank ? lora->rank : 16;
}

bool takt_night_has_enough(const takt_night_stock *stock)
{
    return stock->fresh_held_out + stock->old_held_out >= LEAST_HELD_OUT;
}

static uint64_t share_of(uint64_t count, double share, double usual)
{
    return (uint64_t)ceil((double)count * (share < 0 ? usual : share));
}

/* A small log is repeated until it is learnt. One that repeats itself asks for more of that. */
static uint64_t fresh_draws(const takt_night_stock *stock)
{
    uint64_t most =
        takt_min(stock->fresh_lines * MOST_LINE_PASSES, stock->fresh * MOST_EXAMPLE_PASSES);
    return takt_max(stock->fresh, takt_min(WANTED_DRAWS, most));
}

takt_night_dose takt_night_choose_dose(const takt_tune_settings *settings,
                                       const takt_night_stock *stock)
{
    takt_night_stock taken = {
        .fresh = settings->epochs ? stock->fresh : fresh_draws(stock),
        .fresh_held_out = takt_min(stock->fresh_held_out, MOST_JUDGED),
        .old_held_out = takt_min(stock->old_held_out, MOST_JUDGED),
        .guard = stock->guard,
    };
    uint64_t passes = takt_divide_up(taken.fresh, takt_max(stock->fresh, 1));
    taken.old =
        takt_min(stock->old * passes, share_of(taken.fresh, settings->old_share, OLD_SHARE));
    taken.general = share_of(taken.fresh + taken.old, settings->general_share, GENERAL_SHARE);
    return (takt_night_dose){taken, takt_max32(settings->epochs, 1), STEP_EXAMPLES};
}

void takt_night_complete_recipe(takt_recipe *recipe, uint64_t steps)
{
    if (recipe->learning_rate == TAKT_AUTO_RATE) {
        recipe->learning_rate = RATE;
    }
    if (recipe->warmup_steps == TAKT_AUTO_WARMUP) {
        recipe->warmup_steps = takt_min(steps / 10, MOST_WARMUP_STEPS);
    }
    if (recipe->decay_steps == TAKT_DECAY_TO_END) {
        recipe->decay_steps = steps + 1;
    }
}

bool takt_trial_counts(takt_trial_kind kind, uint64_t place)
{
    return kind != TAKT_TRIAL_GUARD || place < OPENING_TOKENS;
}

void takt_night_judge(const takt_tune_settings *settings, const takt_trial *trials, uint32_t count,
                      takt_tune_result *result)
{
    (void)settings;
    struct {
        double tokens, frozen, before, after;
    } sums[2] = {0};
    for (const takt_trial *trial = trials; trial < trials + count; trial++) {
        bool guards = trial->kind == TAKT_TRIAL_GUARD;
        sums[guards].tokens += trial->tokens;
        sums[guards].frozen += trial->tokens * trial->frozen;
        sums[guards].before += trial->tokens * trial->before;
        sums[guards].after += trial->tokens * trial->after;
    }
    result->loss_before = sums[0].before / sums[0].tokens;
    result->loss_after = sums[0].after / sums[0].tokens;
    result->guard_frozen = sums[1].frozen / sums[1].tokens;
    result->guard_before = sums[1].before / sums[1].tokens;
    result->guard_after = sums[1].after / sums[1].tokens;
    result->reason = !(result->loss_after < result->loss_before)          ? TAKT_TUNE_NOT_BETTER
                     : result->guard_after <= 1.25 * result->guard_frozen ? TAKT_TUNE_BETTER
                                                                          : TAKT_TUNE_FORGOT;
}
