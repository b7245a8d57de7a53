/* Products and attention in bf16, in each of the three ways, and how one is chosen. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board/host/bf16/layout.h"
#include "board/kernel.h"
#include "test/board/bf16_emulation.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

/* Against a reference over rounded operands. Attention also rounds its weights, by up to 2^-8. */
#define PRODUCT_TOLERANCE 2e-6
#define ATTENTION_TOLERANCE 0x1p-8

typedef struct way {
    const char *cpu, *isa;
} way;

static kernel_case run_in_bf16(kernel_case test, way by, uint32_t threads)
{
    REQUIRE(setenv(TEST_CPU, by.cpu, 1) == 0);
    test.kernel.dtype = TAKT_DTYPE_BF16;
    return kernel_rig_run(&test, by.isa, threads);
}

static float nearest_bf16(float value)
{
    int exponent = 0;
    float mantissa = frexpf(value, &exponent);
    return ldexpf(nearbyintf(mantissa * 256), exponent - 8);
}

static kernel_case with_rounded_factors(kernel_case test)
{
    takt_kernel_kind kind = test.kernel.kind;
    unsigned factors = kind == TAKT_KERNEL_MATMUL      ? 0x6
                       : kind == TAKT_KERNEL_ATTENTION ? 0x1c
                                                       : 0x1c8;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (factors >> i & 1) {
            float *rounded = test_memory(test.uses[i].bytes);
            for (size_t at = 0; at < test.uses[i].bytes / sizeof(float); at++) {
                rounded[at] = nearest_bf16(((const float *)test.call.operands[i])[at]);
            }
            test.call.operands[i] = rounded;
        }
    }
    return test;
}

/* The backward pass must get y and log_sum from the same arithmetic. */
static void redo_forward(kernel_case *test, way by)
{
    kernel_case forward = {.kernel = test->kernel};
    forward.kernel.kind = TAKT_KERNEL_ATTENTION;
    REQUIRE(takt_kernel_uses(&forward.kernel, forward.uses));
    memcpy(forward.call.operands + 2, test->call.operands + 6, 4 * sizeof(void *));
    forward = run_in_bf16(forward, by, 1);
    memcpy(test->call.operands + 4, forward.call.operands, 2 * sizeof(void *));
}

static void expect_right_on_any_threads(kernel_case test, way by, uint32_t threads)
{
    if (test.kernel.kind == TAKT_KERNEL_ATTENTION_BACKWARD) {
        redo_forward(&test, by);
    }
    kernel_case rounded = with_rounded_factors(test);
    double *exact[TAKT_KERNEL_OPERANDS];
    double size = kernel_reference(&rounded, exact);
    double tolerance =
        test.kernel.kind == TAKT_KERNEL_MATMUL ? PRODUCT_TOLERANCE : ATTENTION_TOLERANCE;
    kernel_case alone = run_in_bf16(test, by, 1);
    kernel_case shared = run_in_bf16(test, by, threads);
    for (unsigned i = 0; test.uses[i].access == TAKT_ACCESS_WRITE; i++) {
        const float *values = alone.call.operands[i];
        CU_ASSERT(memcmp(values, shared.call.operands[i], test.uses[i].bytes) == 0);
        for (size_t at = 0; at < test.uses[i].bytes / sizeof(float); at++) {
            if (!(fabs(values[at] - exact[i][at]) <= tolerance * (fabs(exact[i][at]) + size))) {
                printf("    %s: element %zu of operand %u is %.9g, not %.9g\n",
                       takt_kernel_name(&test.kernel), at, i, values[at], exact[i][at]);
                CU_FAIL("a result is wrong");
                return;
            }
        }
    }
}

static void check_products(way by, uint64_t *state)
{
    for (uint32_t i = 0; i < 44; i++) {
        expect_right_on_any_threads(kernel_case_draw(TAKT_KERNEL_MATMUL, i >= 40, state), by,
                                    2 + i % 3);
    }
    /* Each passes a block's edge: of bands, of the depth, and of the fallback's pieces. */
    static const uint32_t sizes[][3] = {{1, 1, 1},      {64, 288, 64}, {288, 64, 64},
                                        {33, 31, 801},  {1030, 3, 40}, {2, 2050, 260},
                                        {20, 170, 600}, {170, 20, 600}};
    for (uint32_t i = 0; i < 4 * TAKT_COUNT_OF(sizes); i++) {
        const uint32_t *size = sizes[i / 4];
        takt_kernel kernel = {TAKT_KERNEL_MATMUL,
                              .matmul = {size[0], size[1], size[2], i & 1, i & 2, i % 3 != 0}};
        kernel_case test = kernel_case_of(kernel, state);
        test.alias = i % 3 == 1 ? 3 : 0;
        expect_right_on_any_threads(test, by, 2 + i % 5);
    }
}

static void check_attention(way by, uint64_t *state)
{
    for (uint32_t i = 0; i < 18; i++) {
        takt_kernel_kind kind = i % 2 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD;
        expect_right_on_any_threads(kernel_case_draw(kind, i >= 16, state), by, 2 + i % 3);
    }
    static const uint32_t shapes[][5] = {{1, 1, 1, 1, 2},
                                         {1, 160, 2, 1, 64},
                                         {1, 650, 1, 1, 6},
                                         {1, 20, 1, 1, 300},
                                         {70, 30, 1, 1, 2}};
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(shapes); i++) {
        const uint32_t *shape = shapes[i / 2];
        takt_kernel kernel = {i % 2 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD,
                              .attention = {shape[0], shape[1], shape[2], shape[3], shape[4]}};
        expect_right_on_any_threads(kernel_case_of_attention(kernel, state), by, 2);
    }
    /* Packed examples, within a square, across every block, and across the fallback's pieces. */
    static const uint32_t packed[][2] = {{4, 30}, {3, 170}, {5, 650}};
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(packed); i++) {
        takt_kernel kernel = {i % 2 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD,
                              .attention = {packed[i / 2][0], packed[i / 2][1], 1, 1, 4, true}};
        expect_right_on_any_threads(kernel_case_of_attention(kernel, state), by, 4);
    }
}

/* A product with 1 shows what each layout of each operand makes of a value. */
static void check_rounding(way by, uint64_t *state)
{
    static const uint32_t given[] = {0x3f808000, 0x3f818000, 0x3f808001, 0xbf817fff,
                                     0x7f7fffff, 0xff800000, 0x7f800001, 0xffffffff};
    const float wanted[] = {1, 0x1.04p0F, 0x1.02p0F, -0x1.02p0F, INFINITY, -INFINITY, NAN, NAN};
    for (unsigned i = 0; i < 4; i++) {
        unsigned operand = 1 + i / 2;
        takt_kernel kernel = {
            TAKT_KERNEL_MATMUL,
            .matmul = {operand == 1 ? 8 : 1, operand == 2 ? 8 : 1, 1, i & 1, i & 1}};
        kernel_case test = kernel_case_of(kernel, state);
        memcpy(test.call.operands[operand], given, sizeof given);
        *(float *)test.call.operands[3 - operand] = 1;
        const float *got = run_in_bf16(test, by, 1).call.operands[0];
        for (size_t at = 0; at < TAKT_COUNT_OF(wanted); at++) {
            CU_ASSERT(isnan(wanted[at]) ? isnan(got[at]) : got[at] == wanted[at]);
        }
    }
}

/* The last position of q, k or v is spoilt, and then of dy too for the backward pass. */
static void check_that_nan_shows(way by, uint64_t *state)
{
    static const unsigned inputs[] = {2, 3, 4, 3, 6, 7, 8};
    for (size_t i = 0; i < TAKT_COUNT_OF(inputs); i++) {
        takt_kernel kernel = {i < 3 ? TAKT_KERNEL_ATTENTION : TAKT_KERNEL_ATTENTION_BACKWARD,
                              .attention = {1, 40, 1, 1, 4}};
        kernel_case test = kernel_case_of_attention(kernel, state);
        ((float *)test.call.operands[inputs[i]])[159] = NAN;
        CU_ASSERT(isnan(((float *)run_in_bf16(test, by, 1).call.operands[0])[159]));
    }
}

static void check(way by)
{
    REQUIRE(setenv(TEST_CPU, by.cpu, 1) == 0);
    if (!kernel_rig_has(by.isa)) {
        test_skip("this CPU lacks the instructions");
        return;
    }
    uint64_t state = test_seed();
    check_rounding(by, &state);
    check_that_nan_shows(by, &state);
    check_products(by, &state);
    check_attention(by, &state);
}

TEST(emulated_amx_matches_the_reference)
{
    check((way){"amx", "amx"});
}

TEST(emulated_avx512bf16_matches_the_reference)
{
    check((way){"zen", "avx512bf16"});
}

TEST(native_amx_matches_the_reference)
{
    check((way){"real", "amx"});
}

TEST(native_avx512bf16_matches_the_reference)
{
    check((way){"real", "avx512bf16"});
}

TEST(the_fallback_matches_the_reference)
{
    check((way){"refused", "auto"});
}

TEST(the_fallback_has_the_same_bits_on_every_instruction_set)
{
    uint64_t state = test_seed();
    kernel_case test = kernel_case_draw(TAKT_KERNEL_MATMUL, true, &state);
    CU_ASSERT(memcmp(run_in_bf16(test, (way){"refused", "auto"}, 1).call.operands[0],
                     run_in_bf16(test, (way){"real", "portable"}, 1).call.operands[0],
                     test.uses[0].bytes) == 0);
}

TEST(an_operand_too_large_to_keep_is_cut)
{
    uint64_t state = test_seed();
    takt_kernel kernel = {TAKT_KERNEL_MATMUL, .matmul = {673, 674, 550, false, true}};
    REQUIRE(takt_bf16_cut_matmul(&kernel, 1).kept < kernel.matmul.m);
    kernel_case test = kernel_case_of(kernel, &state);
    const float *got = run_in_bf16(test, (way){"amx", "amx"}, 1).call.operands[0];
    const float *wanted = run_in_bf16(test, (way){"refused", "auto"}, 1).call.operands[0];
    size_t wrong = 0;
    for (size_t at = 0; at < test.uses[0].bytes / sizeof(float); at++) {
        wrong +=
            !(fabsf(got[at] - wanted[at]) <= PRODUCT_TOLERANCE * (fabsf(wanted[at]) + sqrtf(550)));
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

/* The name of the instruction set, or the refusal. */
static const char *chosen(const char *cpu, const char *isa, takt_dtype dtype)
{
    REQUIRE(setenv(TEST_CPU, cpu, 1) == 0);
    takt_error *error = test_memory(sizeof *error);
    takt_arena arena = takt_arena_measuring();
    takt_host_kernels kernels;
    takt_host_kernels_reserve(&kernels, &arena, 1, 0);
    takt_status status = takt_host_kernels_open(&kernels, isa, dtype, error);
    takt_host_kernels_close(&kernels);
    return status == TAKT_OK ? kernels.isa : error->message;
}

TEST(each_cpu_gets_what_is_fastest_on_it)
{
    unsigned requests = test_amx_requests();
    const char *plain = chosen("real", NULL, TAKT_DTYPE_FP32);
    CU_ASSERT_STRING_EQUAL(chosen("amx", NULL, TAKT_DTYPE_FP32), plain);
    CU_ASSERT_STRING_EQUAL(chosen("amx", "amx", TAKT_DTYPE_FP32), plain);
    CU_ASSERT_STRING_EQUAL(chosen("amx", "portable", TAKT_DTYPE_BF16), "portable");
    CU_ASSERT_STRING_EQUAL(chosen("amx", "avx512bf16", TAKT_DTYPE_BF16), "avx512bf16");
    CU_ASSERT_STRING_EQUAL(chosen("zen", NULL, TAKT_DTYPE_BF16), "avx512bf16");
    CU_ASSERT_EQUAL(test_amx_requests(), requests);
    CU_ASSERT_STRING_EQUAL(chosen("amx", NULL, TAKT_DTYPE_BF16), "amx");
    CU_ASSERT_STRING_EQUAL(chosen("refused", "auto", TAKT_DTYPE_BF16), plain);
    CU_ASSERT_EQUAL(test_amx_requests(), requests + 2);
    CU_ASSERT_PTR_NOT_NULL(strstr(chosen("refused", "amx", TAKT_DTYPE_BF16), "Linux refuses"));
    CU_ASSERT_PTR_NOT_NULL(
        strstr(chosen("zen", "amx", TAKT_DTYPE_BF16), "this CPU lacks; use auto, avx512bf16"));
}
