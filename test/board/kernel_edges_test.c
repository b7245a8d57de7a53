/* Extreme values, and the promises that a comparison with the reference does not show. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "arena/size.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

static kernel_case case_of(takt_kernel kernel)
{
    uint64_t state = test_seed();
    return kernel_case_of(kernel, &state);
}

static float *operand(const kernel_case *test, unsigned index)
{
    return test->call.operands[index];
}

static void *first_output(const kernel_case *test)
{
    return kernel_rig_run(test, "auto", 1).call.operands[0];
}

static size_t count_not_finite(const float *values, size_t count)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        found += isfinite(values[i]) ? 0U : 1U;
    }
    return found;
}

TEST(nan_and_infinity_reach_the_output)
{
    /* Element 0 of the operand is spoiled. */
    static const struct {
        takt_kernel_kind kind;
        unsigned operand;
    } routes[] = {
        {TAKT_KERNEL_MATMUL, 1},
        {TAKT_KERNEL_MATMUL, 2},
        {TAKT_KERNEL_NORM, 2},
        {TAKT_KERNEL_NORM_BACKWARD, 1},
        {TAKT_KERNEL_ATTENTION, 2},
        {TAKT_KERNEL_ATTENTION, 4},
        {TAKT_KERNEL_ATTENTION_BACKWARD, 3},
        {TAKT_KERNEL_SWIGLU, 1},
        {TAKT_KERNEL_SWIGLU_BACKWARD, 3},
        {TAKT_KERNEL_DROPOUT, 1},
    };
    static const char sets[][20] = {"auto", TEST_BASELINE, TEST_STAND_IN};
    const float spoilers[] = {NAN, INFINITY, -INFINITY};
    uint64_t state = test_seed();
    for (size_t route = 0; route < TAKT_COUNT_OF(routes); route++) {
        kernel_case test = kernel_case_draw(routes[route].kind, false, &state);
        for (size_t i = 0; i < TAKT_COUNT_OF(spoilers) * TAKT_COUNT_OF(sets); i++) {
            operand(&test, routes[route].operand)[0] = spoilers[i % 3];
            kernel_case after = kernel_rig_run(&test, sets[i / 3], 1);
            CU_ASSERT(count_not_finite(operand(&after, 0), after.uses[0].bytes / 4) > 0);
        }
    }
}

/* Folds a row in two slices, of 20 and 17, with the target in the first. */
static double loss_of_row(const float logits[37])
{
    void *running = NULL;
    for (uint32_t first = 0; first < 37; first += 20) {
        kernel_case fold = case_of((takt_kernel){
            TAKT_KERNEL_LOSS_FOLD, .loss = {1, first, first ? 17 : 20, .first = first == 0}});
        fold.call.operands[0] = running;
        memcpy(operand(&fold, 1), logits + first, fold.uses[1].bytes);
        *(uint32_t *)fold.call.operands[2] = 3;
        running = first_output(&fold);
    }
    kernel_case sum = case_of((takt_kernel){TAKT_KERNEL_LOSS_SUM, .loss = {1, .scale = 1}});
    *(double *)sum.call.operands[0] = 0;
    sum.call.operands[1] = running;
    return *(double *)first_output(&sum);
}

TEST(the_loss_survives_huge_logits_and_shows_spoiled_ones)
{
    float logits[37] = {0};
    CU_ASSERT_DOUBLE_EQUAL(loss_of_row(logits), log(37), 1e-6);
    for (size_t i = 0; i < TAKT_COUNT_OF(logits); i += 4) {
        logits[i] = 1e30F;
        CU_ASSERT_EQUAL(loss_of_row(logits), 1e30F);
        logits[i] = NAN;
        CU_ASSERT(isnan(loss_of_row(logits)));
        logits[i] = INFINITY;
        CU_ASSERT(!isfinite(loss_of_row(logits)));
        logits[i] = 0;
    }
}

TEST(attention_with_huge_scores_picks_the_best_key)
{
    enum {
        LENGTH = 300
    };
    kernel_case test =
        case_of((takt_kernel){TAKT_KERNEL_ATTENTION, .attention = {1, LENGTH, 1, 1, 2}});
    for (size_t i = 0; i < LENGTH; i++) {
        operand(&test, 2)[2 * i] = 1e9F;
        operand(&test, 3)[2 * i] = (float)i - 1000;
    }
    CU_ASSERT(memcmp(first_output(&test), test.call.operands[4], test.uses[0].bytes) == 0);
}

/* A mask alone would still multiply the first example's NaN by zero. */
TEST(attention_does_no_arithmetic_on_the_blocks_of_an_earlier_example)
{
    enum {
        FIRST = 96,
        LENGTH = 200,
        WIDTH = 2
    };
    for (int backward = 0; backward < 2; backward++) {
        uint64_t state = test_seed();
        kernel_case test = kernel_case_of_attention(
            (takt_kernel){backward ? TAKT_KERNEL_ATTENTION_BACKWARD : TAKT_KERNEL_ATTENTION,
                          .attention = {1, LENGTH, 1, 1, WIDTH, .has_reach = true}},
            &state);
        uint32_t *reach = test.call.operands[backward ? 9 : 5];
        for (uint32_t i = 0; i < LENGTH; i++) {
            reach[i] = i < FIRST ? i : i - FIRST;
        }
        operand(&test, backward ? 7 : 4)[0] = NAN;
        const float *result = first_output(&test);
        size_t later = (size_t)(FIRST + 8) * WIDTH;
        CU_ASSERT(isnan(result[0]));
        CU_ASSERT_EQUAL(count_not_finite(result + later, (size_t)LENGTH * WIDTH - later), 0);
    }
}

TEST(a_counted_product_has_the_workspace_for_every_count)
{
    uint64_t state = test_seed();
    for (int i = 0; i < 200; i++) {
        takt_kernel kernel = {TAKT_KERNEL_MATMUL,
                              .dtype = i % 2 ? TAKT_DTYPE_BF16 : TAKT_DTYPE_FP32, .counted = true};
        uint32_t *sizes[] = {&kernel.matmul.m, &kernel.matmul.n, &kernel.matmul.k};
        for (size_t j = 0; j < TAKT_COUNT_OF(sizes); j++) {
            *sizes[j] = 1 + test_below(&state, 8U << test_below(&state, 10));
        }
        kernel.matmul.transpose_a = i % 3 == 1;
        kernel.matmul.transpose_b = i % 3 == 2;
        kernel.stored.type = i % 5 == 0 && i % 3 != 1 ? TAKT_WEIGHT_BF16 : TAKT_WEIGHT_FP32;
        uint32_t threads = 1 + test_below(&state, 64);
        uint64_t most = 0;
        for (uint32_t count = 1; count <= takt_max(kernel.matmul.m, kernel.matmul.k); count++) {
            takt_kernel shorter = kernel;
            REQUIRE(takt_kernel_shorten(&shorter, &(takt_board_call){0}, count));
            most = takt_max(most, takt_host_workspace_bytes(&shorter, threads));
        }
        CU_ASSERT(most <= takt_host_workspace_bytes(&kernel, threads));
    }
}

TEST(a_norm_whose_squares_overflow_is_not_taken_for_zero)
{
    kernel_case test = case_of((takt_kernel){TAKT_KERNEL_NORM, .norm = {1, 5, 1e-5F}});
    operand(&test, 2)[1] = 1e30F;
    CU_ASSERT_EQUAL(count_not_finite(first_output(&test), 5), 5);
}

TEST(the_exponential_is_within_one_and_a_half_units)
{
    enum {
        COUNT = 200000
    };
    /* With a maximum of 0, a sum of 1 and no target, this kernel is the bare exponential. */
    kernel_case test = case_of((takt_kernel){TAKT_KERNEL_LOSS_BACKWARD, .loss = {1, 0, COUNT, 1}});
    memcpy(operand(&test, 1), (float[]){0, 1, 0}, 3 * sizeof(float));
    *(uint32_t *)test.call.operands[2] = COUNT;
    float *x = operand(&test, 0);
    for (size_t i = 0; i < COUNT; i++) {
        x[i] *= 87;
    }
    memcpy(x, (float[]){0, -INFINITY, -200, 200}, 4 * sizeof(float));
    const float *y = first_output(&test);
    CU_ASSERT(y[0] == 1 && y[1] == 0 && y[2] == 0 && y[3] == INFINITY);
    double worst = 0;
    for (size_t i = 4; i < COUNT; i++) {
        double exact = exp((double)x[i]);
        worst = fmax(worst, fabs(y[i] - exact) / ldexp(FLT_EPSILON, ilogb(exact)));
    }
    CU_ASSERT(worst <= 1.5);
}

TEST(a_long_sum_of_squares_stays_accurate_and_shows_nan)
{
    enum {
        COUNT = 3000001
    };
    kernel_case test = case_of((takt_kernel){TAKT_KERNEL_SUM_SQUARES, .vector = {COUNT}});
    double *exact[TAKT_KERNEL_OPERANDS];
    (void)kernel_reference(&test, exact);
    CU_ASSERT_DOUBLE_EQUAL(*(double *)first_output(&test) / exact[0][0], 1, 2e-8);
    operand(&test, 1)[COUNT - 1] = NAN;
    CU_ASSERT(isnan(*(double *)first_output(&test)));
}

static takt_clip_result clip(double square, double loss, float limit)
{
    kernel_case test = case_of((takt_kernel){TAKT_KERNEL_CLIP, .clip = {2, 2, limit}});
    memcpy(test.call.operands[1], (double[]){9, square, 0.5, loss}, 4 * sizeof(double));
    return *(takt_clip_result *)first_output(&test);
}

TEST(clipping_scales_by_the_whole_norm_and_notices_what_is_not_finite)
{
    takt_clip_result result = clip(16, 2, 1);
    CU_ASSERT(result.norm == 5 && result.loss == 2.5 && result.finite == 1);
    CU_ASSERT_EQUAL(result.factor, (float)(1 / 5.000001));
    CU_ASSERT_EQUAL(clip(16, 2, 6).factor, 1);
    CU_ASSERT_EQUAL(clip(16, 2, 0).factor, 1);
    CU_ASSERT_EQUAL(clip(INFINITY, 2, 1).finite, 0);
    CU_ASSERT_EQUAL(clip(16, NAN, 1).finite, 0);
}

static kernel_case dropout_of_ones(uint32_t sequences, uint32_t length)
{
    kernel_case test = case_of((takt_kernel){
        TAKT_KERNEL_DROPOUT, .dropout = {sequences, length, 500, .probability = 0.25F}});
    for (size_t i = 0; i < test.uses[1].bytes / sizeof(float); i++) {
        operand(&test, 1)[i] = 1;
    }
    return test;
}

static double share_dropped_by_both(const float *a, const float *b, size_t count)
{
    size_t both = 0;
    for (size_t i = 0; i < count; i++) {
        both += a[i] == 0 && b[i] == 0;
    }
    return (double)both / (double)count;
}

TEST(dropout_masks_are_fair_and_independent)
{
    const size_t count = 200000;
    const double six_deviations = 6 * sqrt(0.25 * 0.75 / (double)count);
    kernel_case test = dropout_of_ones(2, 400);
    const float *mask = first_output(&test);
    CU_ASSERT_DOUBLE_EQUAL(share_dropped_by_both(mask, mask, count), 0.25, six_deviations);
    kernel_case others[] = {test, test, test};
    others[0].call.seed++;
    others[1].call.step++;
    others[2].kernel.dropout.stream++;
    const float *rivals[] = {mask + 1,
                             mask + 16,
                             mask + 500,
                             mask + count,
                             first_output(&others[0]),
                             first_output(&others[1]),
                             first_output(&others[2])};
    for (size_t i = 0; i < TAKT_COUNT_OF(rivals); i++) {
        CU_ASSERT_DOUBLE_EQUAL(share_dropped_by_both(mask, rivals[i], count), 0.0625,
                               six_deviations);
    }
}

TEST(dropout_does_not_depend_on_how_the_batch_is_cut)
{
    kernel_case whole = dropout_of_ones(3, 10);
    kernel_case part = dropout_of_ones(1, 4);
    part.call.first_sequence = 2;
    part.kernel.dropout.first_position = 6;
    const void *rows = (const float *)first_output(&whole) + (size_t)26 * 500;
    CU_ASSERT(memcmp(rows, first_output(&part), part.uses[0].bytes) == 0);
}

static void write_step_and_context(const void *context, const takt_kernel_call *call)
{
    *(uint64_t *)call->operands[0] = call->step + *(const uint64_t *)context;
}

TEST(a_custom_kernel_gets_its_context_and_its_call)
{
    const uint64_t context = 100;
    takt_custom_kernel custom = {"mine", write_step_and_context, &context,
                                 .uses = {{TAKT_ACCESS_WRITE, sizeof(uint64_t)}}};
    kernel_case test = case_of((takt_kernel){TAKT_KERNEL_CUSTOM, .custom = &custom});
    CU_ASSERT_EQUAL(*(uint64_t *)first_output(&test), 100 + test.call.step);
}
