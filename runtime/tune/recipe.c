/* docs/recipe.md has the experiments behind these numbers. */
#include "runtime/tune/recipe.h"

#include <math.h>

#include "arena/size.h"

#define HELD_OUT_SHARE 0.1
#define OLD_SHARE 0.5
#define GENERAL_SHARE 0.75
#define RATE 1e-3 /* up to RATE_WIDTH */
/* What the guard's loss may rise by: in nats, or as a share of the frozen model's if that is more.
 */
#define GUARD_RISE 0.15
#define GUARD_RISE_SHARE 0.1

enum {
    RANK = 16,
    RATE_WIDTH = 576,
    MOST_WARMUP_STEPS = 5,

    WANTED_DRAWS = 400,
    MOST_LINE_PASSES = 3,
    MOST_EXAMPLE_PASSES = 16,
    WANTED_STEPS = 64,

    LEAST_EXAMPLES = 16,
    LEAST_HELD_OUT = 2,
    MOST_JUDGED = 64,
    OPENING_TOKENS = 3
};

void takt_night_defaults(takt_tune_settings *settings)
{
    settings->held_out_share = HELD_OUT_SHARE;
    settings->config.dtype = takt_dtype_fastest(NULL);
}

void takt_night_complete_lora(takt_lora *lora)
{
    lora->rank = lora->rank ? lora->rank : RANK;
}

/* Old examples alone cannot tell whether the new ones were learnt. */
bool takt_night_has_enough(const takt_night_stock *stock)
{
    uint64_t held_out = stock->fresh_held_out + stock->old_held_out;
    return stock->fresh_held_out > 0 && held_out >= LEAST_HELD_OUT &&
           stock->fresh + stock->old + held_out >= LEAST_EXAMPLES;
}

static uint64_t share_of(uint64_t count, double share, double usual)
{
    return (uint64_t)ceil((double)count * (share < 0 ? usual : share));
}

/* A small log needs several passes to be learnt. One that repeats itself may have more. */
static uint64_t fresh_draws(const takt_night_stock *stock)
{
    uint64_t most =
        takt_min(stock->fresh_lines * MOST_LINE_PASSES, stock->fresh * MOST_EXAMPLE_PASSES);
    return takt_max(stock->fresh, takt_min(WANTED_DRAWS, most));
}

/* The passes lie in one epoch, so that each meets other general and old examples. */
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
    return (takt_night_dose){taken, takt_max32(settings->epochs, 1), WANTED_STEPS};
}

void takt_night_complete_recipe(takt_recipe *recipe, uint64_t steps, uint32_t hidden)
{
    if (recipe->learning_rate == TAKT_AUTO_RATE) {
        recipe->learning_rate = RATE * sqrt((double)RATE_WIDTH / takt_max32(hidden, RATE_WIDTH));
    }
    if (recipe->warmup_steps == TAKT_AUTO_WARMUP) {
        recipe->warmup_steps = takt_min(steps / 10, MOST_WARMUP_STEPS);
    }
    if (recipe->decay_steps == TAKT_DECAY_TO_END) {
        recipe->decay_steps = steps + 1;
    }
}

/* A template may begin every answer alike, as with an empty block of reasoning. */
bool takt_trial_weighs(uint32_t kind, uint32_t token, uint64_t *place)
{
    if (!(token & TAKT_TOKEN_LEARNT)) {
        *place = 0;
        return false;
    }
    return kind != TAKT_TRIAL_GUARD ||
           (!(token & TAKT_TOKEN_TEMPLATE) && ++*place <= OPENING_TOKENS);
}

typedef struct sums {
    double tokens, frozen, before, after;
} sums;

/* Unlike fmax, it keeps a loss that is NaN. */
static double at_least(double loss, double floor)
{
    return loss < floor ? floor : loss;
}

/* A guard's example counts as no better than it was for the frozen model. Otherwise a style that
 * comes closer to the guard's would hide the answers that are lost. */
static void add_trial(sums *to, const takt_trial *trial)
{
    double floor = trial->kind == TAKT_TRIAL_GUARD ? trial->frozen : 0;
    to->tokens += trial->tokens;
    to->frozen += trial->tokens * floor;
    to->before += trial->tokens * at_least(trial->before, floor);
    to->after += trial->tokens * at_least(trial->after, floor);
}

void takt_night_judge(const takt_trial *trials, uint32_t count, takt_tune_result *result)
{
    sums site = {0};
    sums guard = {0};
    for (const takt_trial *trial = trials; trial < trials + count; trial++) {
        if (trial->tokens > 0) {
            add_trial(trial->kind == TAKT_TRIAL_GUARD ? &guard : &site, trial);
        }
    }
    result->loss_before = site.before / site.tokens;
    result->loss_after = site.after / site.tokens;
    result->guard_frozen = guard.frozen / guard.tokens;
    result->guard_before = guard.before / guard.tokens;
    result->guard_after = guard.after / guard.tokens;
    result->guard_limit =
        result->guard_frozen + fmax(GUARD_RISE, GUARD_RISE_SHARE * result->guard_frozen);
    result->reason = !(result->loss_after < result->loss_before)  ? TAKT_TUNE_NOT_BETTER
                     : result->guard_after <= result->guard_limit ? TAKT_TUNE_BETTER
                                                                  : TAKT_TUNE_FORGOT;
}
