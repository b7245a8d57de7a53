#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "board/kernel.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

#define TOLERANCE 1e-6

static const char instruction_sets[][16] = {"portable", TEST_STAND_IN, "avx2", "avx512"};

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
    takt_kernel_kind kind = before->kernel.kind;
    bool total = kind == TAKT_KERNEL_LOSS_SUM || kind == TAKT_KERNEL_SUM_SQUARES;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        const void *output = after->call.operands[i];
        size_t count = total ? 1 : after->uses[i].bytes / sizeof(float);
        for (size_t at = 0; is_output(after, i) && at < count; at++) {
            double value = total ? *(const double *)output : ((const float *)output)[at];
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
        for (int i = 0; i < small + large; i++) {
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
