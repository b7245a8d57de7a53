#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "board/kernel.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

#define TOLERANCE 1e-6
#define PINNED_HASH 0x8293b6dda27a1818U

static const char instruction_sets[][20] = {TEST_BASELINE, "portable", TEST_STAND_IN,
                                            "avx2",        "avx512",   "neon"};

static bool is_output(const kernel_case *test, unsigned operand)
{
    return test->uses[operand].access >= TAKT_ACCESS_WRITE;
}

static uint64_t hash_outputs(const kernel_case *test)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        const uint32_t *words = test->call.operands[i];
        for (size_t at = 0; is_output(test, i) && at < test->uses[i].bytes / 4; at++) {
            hash = takt_mix_at(hash, words[at]);
        }
    }
    return hash;
}

static void expect_exact_to_rounding(const kernel_case *before, const kernel_case *after)
{
    double *exact[TAKT_KERNEL_OPERANDS];
    double size = kernel_reference(before, exact);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        for (size_t at = 0; at < kernel_case_result_count(after, i); at++) {
            double value = kernel_case_result(after, i, at);
            if (!(fabs(value - exact[i][at]) <= TOLERANCE * (fabs(exact[i][at]) + size))) {
                printf("    %s: element %zu of operand %u is %.9g, not %.9g\n",
                       takt_kernel_name(&before->kernel), at, i, value, exact[i][at]);
                CU_FAIL("a result is wrong");
                return;
            }
        }
    }
}

static void expect_right_and_alike(const kernel_case *test, uint32_t most_threads)
{
    kernel_case first = kernel_rig_run(test, "auto", 1);
    expect_exact_to_rounding(test, &first);
    uint64_t hash = hash_outputs(&first);
    for (size_t set = 0; set < TAKT_COUNT_OF(instruction_sets); set++) {
        const char *isa = instruction_sets[set];
        for (uint32_t threads = 1; threads <= most_threads && kernel_rig_has(isa); threads++) {
            kernel_case other = kernel_rig_run(test, isa, threads);
            if (hash_outputs(&other) != hash) {
                printf("    %s on %s with %u threads\n", takt_kernel_name(&test->kernel), isa,
                       threads);
                CU_FAIL("the bits differ");
            }
        }
    }
}

static void check_kinds(takt_kernel_kind first, takt_kernel_kind last, int small, int large)
{
    uint64_t state = takt_mix_at(test_seed(), first);
    for (takt_kernel_kind kind = first; kind <= last; kind++) {
        for (int i = 0; kernel_case_exists(kind) && i < small + large; i++) {
            kernel_case test = kernel_case_draw(kind, i >= small, &state);
            expect_right_and_alike(&test, i >= small ? 3 : 2);
        }
    }
}

TEST(copies_and_sums_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_ZERO, TAKT_KERNEL_ADD, 6, 2);
}

TEST(products_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_MATMUL, TAKT_KERNEL_MATMUL, 70, 16);
}

TEST(embeddings_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_EMBED, TAKT_KERNEL_EMBED_BACKWARD, 10, 2);
}

TEST(norms_and_rotations_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_NORM, TAKT_KERNEL_ROTARY, 10, 2);
}

TEST(attention_matches_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_ATTENTION, TAKT_KERNEL_ATTENTION_BACKWARD, 12, 5);
}

TEST(packing_windows_caps_and_gelu_match_the_reference_everywhere)
{
    static const takt_kernel_kind kinds[] = {
        TAKT_KERNEL_ROTARY,   TAKT_KERNEL_ATTENTION,      TAKT_KERNEL_ATTENTION_BACKWARD,
        TAKT_KERNEL_LOSS_SUM, TAKT_KERNEL_LOSS_BACKWARD,  TAKT_KERNEL_LOSS_FOLD,
        TAKT_KERNEL_SWIGLU,   TAKT_KERNEL_SWIGLU_BACKWARD};
    uint64_t state = test_seed();
    for (size_t i = 0; i < 12 * TAKT_COUNT_OF(kinds); i++) {
        bool large = i % 12 >= (kernel_case_follows_dtype(kinds[i / 12]) ? 6 : 11);
        kernel_case test = kernel_case_draw_packed(kinds[i / 12], large, &state);
        expect_right_and_alike(&test, large ? 3 : 1);
    }
    for (size_t i = 0; i < 4; i++) {
        takt_kernel kernel = {i % 2 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD,
                              .attention = {3, 600, 1, 1, 4, .has_reach = true}};
        kernel_case test = kernel_case_of_attention(kernel, &state);
        expect_right_and_alike(&test, 2);
    }
}

TEST(convolutions_and_decays_match_the_reference_everywhere)
{
    uint64_t state = test_seed();
    check_kinds(TAKT_KERNEL_CONVOLVE, TAKT_KERNEL_DECAY_BACKWARD, 4, 1);
    for (takt_kernel_kind kind = TAKT_KERNEL_CONVOLVE; kind <= TAKT_KERNEL_DECAY; kind++) {
        for (int i = 0; i < 6; i++) {
            kernel_case test = kernel_case_draw_packed(kind, i == 0, &state);
            expect_right_and_alike(&test, 2);
        }
    }
}

TEST(the_delta_rule_matches_the_reference_everywhere)
{
    uint64_t state = test_seed();
    check_kinds(TAKT_KERNEL_DELTA, TAKT_KERNEL_DELTA_BACKWARD, 8, 2);
    /* Lengths at the edges of a chunk, the published widths, and the widest keys. */
    static const uint32_t shapes[][5] = {
        {1, 1, 1, 8, 1}, {64, 3, 1, 16, 65}, {129, 2, 2, 128, 128}, {70, 1, 1, 256, 7}};
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(shapes); i++) {
        const uint32_t *shape = shapes[i / 2];
        takt_kernel kernel = {i % 2 ? TAKT_KERNEL_DELTA : TAKT_KERNEL_DELTA_BACKWARD,
                              .delta = {1, shape[0], shape[1], shape[2], shape[3], shape[4]}};
        kernel_case test = kernel_case_of_linear_attention(kernel, &state);
        expect_right_and_alike(&test, 2);
    }
}

TEST(swiglu_and_dropout_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_SWIGLU, TAKT_KERNEL_DROPOUT, 10, 2);
}

TEST(losses_and_squares_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_LOSS_FOLD, TAKT_KERNEL_SUM_SQUARES, 10, 2);
}

TEST(adamw_matches_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_ADAMW, TAKT_KERNEL_ADAMW, 12, 3);
}

TEST(clipping_and_all_later_kinds_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_CLIP, TAKT_KERNEL_CLIP, 6, 1);
    check_kinds(TAKT_KERNEL_CUSTOM + 1, TAKT_KERNEL_GROUPED - 1, 10, 2);
    check_kinds(TAKT_KERNEL_DELTA_BACKWARD + 1, TAKT_KERNEL_KINDS, 10, 2);
}

/* Outputs start dirty, and some groups have no rows. */
TEST(grouped_products_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_GROUPED, TAKT_KERNEL_GROUPED, 30, 3);
}

/* Many logits tie. */
TEST(routing_matches_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_ROUTE, TAKT_KERNEL_COMBINE, 10, 1);
}

TEST(gains_and_balancing_match_the_reference_everywhere)
{
    check_kinds(TAKT_KERNEL_GAINED_SWIGLU, TAKT_KERNEL_BALANCE, 10, 1);
}

TEST(shapes_at_the_edges_of_blocks_match_the_reference_everywhere)
{
    uint64_t state = test_seed();
    static const uint32_t sizes[][3] = {{1, 1, 1}, {48, 64, 256}, {7, 513, 257}, {97, 33, 512}};
    for (size_t i = 0; i < 4 * TAKT_COUNT_OF(sizes); i++) {
        const uint32_t *size = sizes[i / 4];
        takt_kernel kernel = {TAKT_KERNEL_MATMUL,
                              .matmul = {size[0], size[1], size[2], i & 1, i & 2, i % 3 == 0}};
        kernel_case test = kernel_case_of(kernel, &state);
        expect_right_and_alike(&test, 2);
    }
    static const uint32_t shapes[][4] = {
        {1, 1, 1, 2}, {128, 2, 1, 64}, {256, 3, 3, 4}, {513, 2, 1, 6}, {20, 1, 1, 300}};
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(shapes); i++) {
        const uint32_t *shape = shapes[i / 2];
        takt_kernel kernel = {i % 2 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD,
                              .attention = {1, shape[0], shape[1], shape[2], shape[3]}};
        kernel_case test = kernel_case_of_attention(kernel, &state);
        expect_right_and_alike(&test, 2);
    }
}

/* Adapters' products take ways of their own. A stored b never does, and so shows the usual bits. */
TEST(thin_products_have_the_bits_of_wide_ones)
{
    uint64_t state = test_seed();
    static const uint32_t sizes[][3] = {{37, 16, 530},  {9, 4, 7},   {130, 27, 300}, {16, 192, 300},
                                        {192, 16, 530}, {64, 4, 33}, {4, 2112, 70},  {128, 20, 3},
                                        {128, 64, 257}, {64, 64, 20}};
    for (size_t i = 0; i < 3 * TAKT_COUNT_OF(sizes); i++) {
        const uint32_t *size = sizes[i / 3];
        takt_kernel kernel = {TAKT_KERNEL_MATMUL, .matmul = {size[0], size[1], size[2], i % 3 == 0,
                                                             i % 3 == 1, i % 4 != 0}};
        kernel_case test = kernel_case_of(kernel, &state);
        test.alias = i % 2 == 1 ? 3 : 0;
        expect_right_and_alike(&test, 2);
        kernel_case thin = kernel_rig_run(&test, "auto", 1);
        test.kernel.stored.row_bytes =
            size[kernel.matmul.transpose_b ? 2 : 1] * (uint32_t)sizeof(float);
        kernel_case wide = kernel_rig_run(&test, "auto", 1);
        CU_ASSERT_EQUAL(hash_outputs(&thin), hash_outputs(&wide));
    }
}

/* With 1 + 2^-12 squared, the sum lies just off a tie that rounding to a double would land on. */
TEST(a_multiply_add_rounds_once_everywhere)
{
    uint64_t state = test_seed();
    kernel_case test =
        kernel_case_of((takt_kernel){TAKT_KERNEL_MATMUL, .matmul = {1, 1, 2}}, &state);
    const float factors[] = {0x1p-40F, 1 + 0x1p-12F};
    memcpy(test.call.operands[1], factors, sizeof factors);
    memcpy(test.call.operands[2], factors, sizeof factors);
    expect_right_and_alike(&test, 1);
    CU_ASSERT_EQUAL(*(float *)kernel_rig_run(&test, "auto", 1).call.operands[0],
                    1 + 0x1p-11F + 0x1p-23F);
}

/* A change here changes every run's result, and so breaks promises made to checkpoints. */
TEST(bits_are_the_same_on_every_machine)
{
    uint64_t state = 1;
    uint64_t hash = 0;
    for (takt_kernel_kind kind = TAKT_KERNEL_ZERO; kind <= TAKT_KERNEL_ADAMW; kind++) {
        for (int i = 0; i < 8 && kind != TAKT_KERNEL_CLIP; i++) {
            kernel_case test = kernel_case_draw(kind, i >= 4, &state);
            kernel_case after = kernel_rig_run(&test, "auto", 1);
            hash = takt_mix_at(hash, hash_outputs(&after));
        }
    }
    if (hash != PINNED_HASH) {
        printf("    the hash is 0x%016" PRIx64 "\n", hash);
    }
    CU_ASSERT_EQUAL(hash, PINNED_HASH);
}

/* The tests above pass over instruction sets that the CPU lacks; these say so. */
static void expect_native(const char *isa)
{
    if (!kernel_rig_has(isa)) {
        test_skip("this CPU lacks the instructions");
        return;
    }
    uint64_t state = test_seed();
    kernel_case test = kernel_case_draw(TAKT_KERNEL_MATMUL, true, &state);
    kernel_case after = kernel_rig_run(&test, isa, 1);
    expect_exact_to_rounding(&test, &after);
}

TEST(avx2_runs_natively)
{
    expect_native("avx2");
}

TEST(neon_runs_natively)
{
    expect_native("neon");
}

TEST(avx512_runs_natively)
{
    expect_native("avx512");
}
