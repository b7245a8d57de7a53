/* Every int16 tile that this CPU can run, against the definition in plain C, bit for bit. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "board/host/int16/int16.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

static const char instruction_sets[][20] = {"portable",      "neon",         "avx2",
                                            "avxvnni",       "avx512",       "avx512vnni",
                                            TEST_VNNI_PLAIN, TEST_VNNI_MIXED};

/* As the kernels' threads do. */
static float flushed(float x)
{
    return fabsf(x) < FLT_MIN ? copysignf(0, x) : x;
}

typedef struct run {
    float scale;
    int32_t terms[256];
} run;

static run quantised(const float *x, size_t step, size_t count)
{
    float most = 0;
    for (size_t i = 0; i < count; i++) {
        most = fmaxf(most, fabsf(flushed(x[i * step])));
    }
    float lift = most > 0x1p50F ? 0x1p-90F : most < 0x1p-50F ? 0x1p90F : 1;
    float sums[16] = {0};
    for (size_t i = 0; i < count; i++) {
        float term = flushed(flushed(x[i * step]) * lift);
        sums[i % 16] = flushed(fmaf(term, term, sums[i % 16]));
    }
    for (size_t half = 8; half > 0; half /= 2) {
        for (size_t i = 0; i < half; i++) {
            sums[i] += sums[i + half];
        }
    }
    if (!isfinite(sums[0])) {
        return (run){.scale = NAN};
    }
    run made = {.scale = fmaxf(fmaxf(sqrtf(sums[0]) / (46000 * lift), most / 16383), FLT_MIN)};
    int64_t squares = 0;
    for (size_t i = 0; i < count; i++) {
        made.terms[i] = (int32_t)lrint((double)flushed(x[i * step]) * (1 / made.scale));
        squares += (int64_t)made.terms[i] * made.terms[i];
        REQUIRE(made.terms[i] >= -16383 && made.terms[i] <= 16383);
    }
    REQUIRE(squares <= (int64_t)46009 * 46009);
    return made;
}

static float *by_definition(const kernel_case *test)
{
    size_t m = test->kernel.matmul.m;
    size_t n = test->kernel.matmul.n;
    size_t k = test->kernel.matmul.k;
    const float *a = test->call.operands[1];
    const float *b = test->call.operands[2];
    float *c = memset(test_memory(m * n * sizeof *c), 0, m * n * sizeof *c);
    if (test->kernel.matmul.has_addend) {
        memcpy(c, test->call.operands[3], m * n * sizeof *c);
    }
    run *columns = test_memory(n * sizeof *columns);
    for (size_t term = 0; term < k; term += 256) {
        size_t count = takt_min(256, k - term);
        for (size_t j = 0; j < n; j++) {
            columns[j] = test->kernel.matmul.transpose_b ? quantised(b + j * k + term, 1, count)
                                                         : quantised(b + term * n + j, n, count);
        }
        for (size_t i = 0; i < m; i++) {
            run row = test->kernel.matmul.transpose_a ? quantised(a + term * m + i, m, count)
                                                      : quantised(a + i * k + term, 1, count);
            for (size_t j = 0; j < n; j++) {
                int64_t dot = 0;
                for (size_t t = 0; t < count; t++) {
                    dot += (int64_t)row.terms[t] * columns[j].terms[t];
                }
                c[i * n + j] =
                    flushed(fmaf((float)dot, flushed(row.scale * columns[j].scale), c[i * n + j]));
            }
        }
    }
    return c;
}

typedef enum pattern {
    NOISE,
    CONSTANT, /* gives the largest sums */
    NEGATIVE,
    SPIKES, /* reach the cap, where two terms add up to the most */
    ZEROS,
    TIES,
    TINY,
    HUGE_TERMS,
    DENORMAL,
    LARGEST,
    INFINITE,
    NOT_A_NUMBER,
    PATTERNS
} pattern;

static float term_of(pattern kind, size_t i, uint64_t *state)
{
    float noise = (float)test_below(state, 1 << 20) * 0x1p-19F - 1;
    switch (kind) {
    case CONSTANT:
    case NEGATIVE:
        return kind == CONSTANT ? 3 : -3;
    case SPIKES:
        return i % 256 < 18 && i % 256 % 16 < 2 ? 500 : noise;
    case ZEROS:
        return 0;
    case TIES:
        return i % 256 == 0 ? 16383 : floorf(noise * 8) + 0.5F;
    case TINY:
        return noise * 1e-27F;
    case HUGE_TERMS:
        return noise * 1e27F;
    case DENORMAL:
        return noise * 3e-38F;
    case LARGEST:
        return copysignf(FLT_MAX, noise);
    case INFINITE:
        return i == 0 ? copysignf(INFINITY, noise) : noise;
    case NOT_A_NUMBER:
        return i == 0 ? NAN : noise;
    default:
        return noise;
    }
}

static float *lines_of(size_t lines, size_t terms, bool down, bool odd, uint64_t *state)
{
    float *x = test_memory(lines * terms * sizeof *x);
    for (size_t line = 0; line < lines; line++) {
        pattern kind = odd ? (pattern)(line % PATTERNS) : NOISE;
        for (size_t i = 0; i < terms; i++) {
            x[down ? i * lines + line : line * terms + i] = term_of(kind, i, state);
        }
    }
    return x;
}

/* Bits 0 to 2 of `form` transpose a, transpose b and add; bit 3 adds in place. */
static kernel_case product_of(uint32_t m, uint32_t n, uint32_t k, unsigned form, bool odd,
                              uint64_t *state)
{
    kernel_case test = {.kernel = {TAKT_KERNEL_MATMUL,
                                   .matmul = {m, n, k, form & 1, form & 2, .has_addend = form & 4},
                                   .dtype = TAKT_DTYPE_INT16},
                        .alias = (form & 12) == 12 ? 3 : 0};
    REQUIRE(takt_kernel_uses(&test.kernel, test.uses));
    test.call.operands[1] = lines_of(m, k, form & 1, odd, state);
    test.call.operands[2] = lines_of(n, k, !(form & 2), odd, state);
    test.call.operands[3] = lines_of(m, n, false, false, state);
    return test;
}

/* Bit 0 of `ahead` quantises a beforehand, and bit 1 b. */
static kernel_case with_copies(kernel_case test, unsigned ahead, const char *isa, uint64_t *state)
{
    for (unsigned side = 1; side <= 2; side++) {
        if (ahead & side) {
            kernel_case copy = {.kernel = test.kernel};
            copy.kernel.kind = TAKT_KERNEL_QUANTISE;
            copy.kernel.matmul.quantised_a = side == 1;
            copy.kernel.matmul.quantised_b = side == 2;
            copy.call.operands[1] = test.call.operands[side];
            REQUIRE(takt_kernel_uses(&copy.kernel, copy.uses));
            test.call.operands[side] =
                kernel_rig_run(&copy, isa, 1 + test_below(state, 3)).call.operands[0];
        }
    }
    test.kernel.matmul.quantised_a = ahead & 1;
    test.kernel.matmul.quantised_b = ahead & 2;
    REQUIRE(takt_kernel_uses(&test.kernel, test.uses));
    return test;
}

static void check_everywhere(const kernel_case *test, uint64_t *state)
{
    const float *wanted = by_definition(test);
    for (size_t set = 0; set < TAKT_COUNT_OF(instruction_sets); set++) {
        if (!kernel_rig_has(instruction_sets[set])) {
            continue;
        }
        kernel_case way = with_copies(*test, test_below(state, 4), instruction_sets[set], state);
        const float *got =
            kernel_rig_run(&way, instruction_sets[set], 1 + test_below(state, 3)).call.operands[0];
        size_t wrong = 0;
        for (size_t i = 0; i < test->uses[0].bytes / sizeof *got; i++) {
            wrong += got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i])) ? 0 : 1;
        }
        if (wrong > 0) {
            printf("%s: %zu wrong in %u x %u x %u\n", instruction_sets[set], wrong,
                   test->kernel.matmul.m, test->kernel.matmul.n, test->kernel.matmul.k);
        }
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

TEST(every_tile_follows_the_definition_at_any_shape)
{
    uint64_t state = test_seed();
    for (unsigned form = 0; form < 32; form++) {
        uint32_t m = 1 + test_below(&state, form < 16 ? 30 : 130);
        uint32_t n = 1 + test_below(&state, 80);
        kernel_case test = product_of(m, n, 1 + test_below(&state, 600), form, false, &state);
        check_everywhere(&test, &state);
    }
}

TEST(every_pattern_meets_every_other_in_every_row_of_a_tile)
{
    uint64_t state = test_seed();
    for (unsigned form = 0; form < 4; form++) {
        /* Patterns and tiles both repeat after 12 rows, so rows start at another in each turn. */
        kernel_case test = product_of(48, 36, form < 2 ? 512 : 300, form * 5, true, &state);
        check_everywhere(&test, &state);
        for (uint32_t shift = 4; !test.kernel.matmul.transpose_a && shift < 12; shift += 4) {
            test.call.operands[1] =
                (float *)test.call.operands[1] + (size_t)4 * test.kernel.matmul.k;
            test.kernel.matmul.m -= 4;
            REQUIRE(takt_kernel_uses(&test.kernel, test.uses));
            check_everywhere(&test, &state);
        }
    }
}

TEST(blocks_join_without_a_seam)
{
    static const uint32_t shapes[][3] = {
        {200, 70, 520}, {700, 40, 300}, {13, 2100, 260}, {100, 33, 4400}};
    uint64_t state = test_seed();
    for (size_t i = 0; i < TAKT_COUNT_OF(shapes); i++) {
        kernel_case test = product_of(shapes[i][0], shapes[i][1], shapes[i][2],
                                      test_below(&state, 16), false, &state);
        check_everywhere(&test, &state);
    }
}

/* Gives `product` the result of a norm or an activation as its a, or else as its b, and returns the
 * kernel that quantises that on its way. */
static kernel_case behind_edge(kernel_case *product, takt_edge edge, bool is_a, uint64_t *state)
{
    const takt_kernel *shape = &product->kernel;
    uint32_t rows = is_a ? shape->matmul.m : shape->matmul.k;
    uint32_t width = is_a ? shape->matmul.k : shape->matmul.n;
    takt_kernel norm = {TAKT_KERNEL_NORM, .norm = {rows, width, .epsilon = 1e-5F}};
    takt_kernel gating = {TAKT_KERNEL_SWIGLU, .vector = {.count = (uint64_t)rows * width,
                                                         .is_gelu = edge == TAKT_EDGE_GELU}};
    kernel_case maker = kernel_case_of(edge == TAKT_EDGE_NORM ? norm : gating, state);
    kernel_case made = kernel_rig_run(&maker, "auto", 1);
    void *const *operands = made.call.operands;
    product->call.operands[is_a ? 1 : 2] = operands[0];
    kernel_case copy = {*shape, .call.operands = {NULL, operands[1], operands[2], operands[3]}};
    if (edge == TAKT_EDGE_NORM) {
        copy.call.operands[1] = operands[2];
        copy.call.operands[2] = operands[1];
    }
    copy.kernel.kind = TAKT_KERNEL_QUANTISE;
    copy.kernel.matmul.quantised_a = is_a;
    copy.kernel.matmul.quantised_b = !is_a;
    copy.kernel.matmul.edge = edge;
    REQUIRE(takt_kernel_uses(&copy.kernel, copy.uses));
    return copy;
}

TEST(a_norm_or_an_activation_on_the_way_has_the_bits_of_its_own_kernel)
{
    uint64_t state = test_seed();
    for (unsigned i = 0; i < 12; i++) {
        bool is_a = i % 2;
        kernel_case plain = product_of(1 + test_below(&state, 130), 1 + test_below(&state, 110),
                                       1 + test_below(&state, 600), !is_a, false, &state);
        kernel_case copy = behind_edge(&plain, TAKT_EDGE_NORM + i / 2 % 3, is_a, &state);
        const float *wanted = by_definition(&plain);
        plain.kernel.matmul.quantised_a = is_a;
        plain.kernel.matmul.quantised_b = !is_a;
        REQUIRE(takt_kernel_uses(&plain.kernel, plain.uses));
        for (size_t set = 0; set < TAKT_COUNT_OF(instruction_sets); set++) {
            const char *isa = instruction_sets[set];
            if (kernel_rig_has(isa)) {
                plain.call.operands[is_a ? 1 : 2] =
                    kernel_rig_run(&copy, isa, 1 + test_below(&state, 3)).call.operands[0];
                const void *got = kernel_rig_run(&plain, isa, 1).call.operands[0];
                CU_ASSERT(memcmp(got, wanted, plain.uses[0].bytes) == 0);
            }
        }
    }
}

/* Independent of how the definition is spelt above. */
TEST(results_are_close_to_the_true_ones_and_hide_nothing_that_is_not_finite)
{
    const size_t k = 300;
    uint64_t state = test_seed();
    kernel_case test = product_of(PATTERNS, PATTERNS, (uint32_t)k, 2, true, &state);
    const float *got = kernel_rig_run(&test, "auto", 1).call.operands[0];
    for (size_t i = 0; i < (size_t)PATTERNS * PATTERNS; i++) {
        const float *a = (const float *)test.call.operands[1] + i / PATTERNS * k;
        const float *b = (const float *)test.call.operands[2] + i % PATTERNS * k;
        double dot = 0;
        double squares[2] = {0};
        for (size_t t = 0; t < k; t++) {
            dot += (double)a[t] * b[t];
            squares[0] += (double)a[t] * a[t];
            squares[1] += (double)b[t] * b[t];
        }
        double size = sqrt(squares[0]) * sqrt(squares[1]);
        if (!isfinite(size)) {
            CU_ASSERT(isnan(got[i]));
        } else if (size < 1e38 && i / PATTERNS != DENORMAL && i % PATTERNS != DENORMAL &&
                   (size > 1e-27 || size == 0)) {
            /* Rounding moves a run by at most 8 in a length of at least 16383. */
            CU_ASSERT(fabs(got[i] - dot) <= size * 2 * 8 / 16383);
        }
    }
}

static bool is_output(const kernel_case *test, unsigned operand)
{
    return test->uses[operand].access == TAKT_ACCESS_WRITE;
}

static void check_attention(takt_kernel kernel, uint64_t *state)
{
    kernel_case test = kernel_case_of_attention(kernel, state);
    test.kernel.dtype = TAKT_DTYPE_INT16;
    REQUIRE(takt_kernel_is_narrow(&test.kernel));
    kernel_case first = kernel_rig_run(&test, "auto", 1);
    double *exact[TAKT_KERNEL_OPERANDS];
    double size = kernel_reference(&test, exact);
    double worst = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        for (size_t at = 0; at < kernel_case_result_count(&first, i); at++) {
            double error = fabs(kernel_case_result(&first, i, at) - exact[i][at]) /
                           (fabs(exact[i][at]) + size);
            worst = error > worst || isnan(error) ? error : worst;
        }
    }
    CU_ASSERT(worst <= 5e-4);
    for (size_t set = 0; set < TAKT_COUNT_OF(instruction_sets); set++) {
        if (kernel_rig_has(instruction_sets[set])) {
            kernel_case other =
                kernel_rig_run(&test, instruction_sets[set], 1 + test_below(state, 3));
            for (unsigned i = 0; is_output(&test, i); i++) {
                CU_ASSERT(memcmp(first.call.operands[i], other.call.operands[i],
                                 test.uses[i].bytes) == 0);
            }
        }
    }
}

TEST(attention_is_close_to_the_reference_and_has_the_same_bits_everywhere)
{
    /* Sequences, length, heads, key-value heads, width. */
    static const uint32_t shapes[][5] = {
        {2, 96, 2, 1, 64}, {1, 540, 3, 1, 18}, {1, 250, 1, 1, 256}, {1, 129, 3, 3, 100}};
    uint64_t state = test_seed();
    for (size_t i = 0; i < 4 * TAKT_COUNT_OF(shapes); i++) {
        const uint32_t *shape = shapes[i / 4];
        takt_kernel kernel = {
            i % 2 ? TAKT_KERNEL_ATTENTION_BACKWARD : TAKT_KERNEL_ATTENTION,
            .attention = {shape[0], shape[1] + test_below(&state, 2) * test_below(&state, 20),
                          shape[2], shape[3], shape[4], .has_reach = i & 2}};
        kernel.attention.window = i & 2 && i & 4 ? 1 + test_below(&state, 150) : 0;
        kernel.attention.cap = i & 2 && i & 8 ? 2 : 0;
        check_attention(kernel, &state);
    }
}

TEST(no_bit_of_attention_depends_on_a_key_that_the_query_does_not_see)
{
    enum {
        LENGTH = 330,
        WIDTH = 32,
        FIRST = 70,
        END = 300
    };
    uint64_t state = test_seed();
    kernel_case test = kernel_case_of_attention(
        (takt_kernel){TAKT_KERNEL_ATTENTION,
                      .attention = {1, LENGTH, 1, 1, WIDTH, .has_reach = true}},
        &state);
    test.kernel.dtype = TAKT_DTYPE_INT16;
    uint32_t *reach = test.call.operands[5];
    for (uint32_t i = 0; i < LENGTH; i++) {
        reach[i] = i < FIRST ? i : i - FIRST;
    }
    const uint32_t *before = kernel_rig_run(&test, "auto", 1).call.operands[0];
    for (unsigned operand = 2; operand < 5; operand++) {
        for (size_t i = 0; i < (size_t)LENGTH * WIDTH; i++) {
            ((float *)test.call.operands[operand])[i] *=
                i / WIDTH < FIRST || i / WIDTH >= END ? 1000 : 1;
        }
    }
    const uint32_t *after = kernel_rig_run(&test, "auto", 1).call.operands[0];
    const size_t first = (size_t)FIRST * WIDTH;
    CU_ASSERT(memcmp(before + first, after + first, sizeof *before * (END - FIRST) * WIDTH) == 0);
    CU_ASSERT(memcmp(before, after, sizeof *before * first) != 0);
}
