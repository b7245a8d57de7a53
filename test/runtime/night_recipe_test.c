#include <math.h>

#include "runtime/tune/recipe.h"
#include "test/support/test.h"

enum {
    GUARDS = 10
};

/* The site's loss halves. The first `harmed` of the guard's examples rise, and the others fall. */
static takt_tune_reason verdict(double frozen, double before, uint32_t harmed, double rise,
                                double fall)
{
    takt_trial trials[GUARDS + 2] = {
        {.kind = TAKT_TRIAL_FRESH, .tokens = 9, .frozen = NAN, .before = 2, .after = 1},
        {.kind = TAKT_TRIAL_GUARD, .tokens = 0, .frozen = NAN, .before = NAN, .after = NAN},
    };
    for (uint32_t i = 0; i < GUARDS; i++) {
        trials[2 + i] = (takt_trial){.kind = TAKT_TRIAL_GUARD,
                                     .tokens = 3,
                                     .frozen = frozen,
                                     .before = before,
                                     .after = before + (i < harmed ? rise : -fall)};
    }
    takt_tune_result result = {0};
    takt_night_judge(trials, GUARDS + 2, &result);
    return result.reason;
}

TEST(gains_on_some_answers_do_not_hide_the_loss_of_others)
{
    CU_ASSERT_EQUAL(verdict(1, 1, 5, 0.2, 0.2), TAKT_TUNE_BETTER);
    CU_ASSERT_EQUAL(verdict(1, 1, 2, 2, 0.9), TAKT_TUNE_FORGOT);
    CU_ASSERT_EQUAL(verdict(1, 1, 1, NAN, 0), TAKT_TUNE_FORGOT);
}

TEST(small_losses_do_not_pile_up_over_nights)
{
    CU_ASSERT_EQUAL(verdict(1, 1, GUARDS, 0.1, 0), TAKT_TUNE_BETTER);
    CU_ASSERT_EQUAL(verdict(1, 1.1, GUARDS, 0.1, 0), TAKT_TUNE_FORGOT);
}

TEST(a_model_is_not_punished_for_a_style_of_its_own)
{
    CU_ASSERT_EQUAL(verdict(7, 7, 5, 0.8, 0.8), TAKT_TUNE_BETTER);
    CU_ASSERT_EQUAL(verdict(0.1, 0.1, 5, 0.1, 0), TAKT_TUNE_BETTER);
    CU_ASSERT_EQUAL(verdict(7, 7, GUARDS, 1, 0), TAKT_TUNE_FORGOT);
}

TEST(the_guard_counts_the_first_three_tokens_of_each_answer_itself)
{
    const char *tokens = "..ttaaaat..at";
    const char *counted = "....+++....+.";
    uint64_t places[2] = {0};
    for (size_t i = 0; tokens[i]; i++) {
        uint32_t token = (tokens[i] != '.' ? TAKT_TOKEN_LEARNT : 0) |
                         (tokens[i] == 't' ? TAKT_TOKEN_TEMPLATE : 0);
        CU_ASSERT_EQUAL(takt_trial_weighs(TAKT_TRIAL_GUARD, token, places), counted[i] == '+');
        CU_ASSERT_EQUAL(takt_trial_weighs(TAKT_TRIAL_OLD, token, places + 1), tokens[i] != '.');
    }
}

TEST(old_examples_alone_cannot_judge_new_ones)
{
    takt_night_stock stock = {.fresh = 5, .old = 900, .old_held_out = 100};
    CU_ASSERT_FALSE(takt_night_has_enough(&stock));
    stock.fresh_held_out = 1;
    CU_ASSERT_TRUE(takt_night_has_enough(&stock));
    CU_ASSERT_FALSE(takt_night_has_enough(&(takt_night_stock){.fresh = 7, .fresh_held_out = 3}));
}

TEST(a_night_takes_all_that_is_new_and_its_cost_does_not_grow_with_the_old)
{
    uint64_t random = test_seed();
    takt_tune_settings settings = takt_tune_default();
    for (uint32_t round = 0; round < 200; round++) {
        uint64_t fresh = 1 + test_below(&random, 1U << (1 + round % 13));
        takt_night_stock stock = {fresh, 100000, .general = 300,
                                  .fresh_lines = fresh * (1 + test_below(&random, 9))};
        takt_night_stock taken = takt_night_choose_dose(&settings, &stock).taken;
        CU_ASSERT(taken.fresh >= fresh && taken.fresh <= 16 * fresh);
        CU_ASSERT(taken.old > 0 && taken.old <= taken.fresh);
        CU_ASSERT(taken.general > 0 && taken.general <= 2 * taken.fresh);
    }
}
