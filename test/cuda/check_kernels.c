/* Checks every CUDA kernel against the double reference or the host's kernel, and that its bits
 * repeat. usage: check_kernels [--large] [--seed N] [KERNEL]
 * --large adds the shapes of a real model, and prints their rates; it needs a real GPU. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena/size.h"
#include "board/forms.h"
#include "board/kernel.h"
#include "test/cuda/check.h"

/* Relative to a result plus the size of its terms. bf16 is compared with the result for rounded
 * inputs, which leaves the tensor cores' truncated sums and the rounding of attention's weights. */
#define FP32_TOLERANCE 2e-6
#define LONG_FP32_TOLERANCE 1e-5
#define TENSOR_SUM_TOLERANCE 1e-4
#define BF16_WEIGHT_TOLERANCE 0x1p-8

static bool is_attention(takt_kernel_kind kind)
{
    return kind == TAKT_KERNEL_ATTENTION || kind == TAKT_KERNEL_ATTENTION_BACKWARD;
}

static bool rounds(const takt_kernel *kernel)
{
    return kernel->dtype == TAKT_DTYPE_BF16 &&
           (!is_attention(kernel->kind) || takt_attention_may_fuse(kernel));
}

static kernel_case run_on_host(const kernel_case *test, bool large)
{
    return kernel_rig_run(test, "auto",
                          large ? takt_min32((uint32_t)sysconf(_SC_NPROCESSORS_ONLN), 8) : 1);
}

static void round_operand(kernel_case *test, unsigned operand)
{
    const float *values = test->call.operands[operand];
    float *rounded = test->call.operands[operand] = test_memory(test->uses[operand].bytes);
    for (size_t at = 0; at < test->uses[operand].bytes / sizeof(float); at++) {
        int exponent = 0;
        float fraction = frexpf(values[at], &exponent);
        rounded[at] = ldexpf(rintf(fraction * 256), exponent - 8);
    }
}

/* The case with its factors as the device rounds them. The backward pass of attention, in both
 * cases, then gets the y and log_sum that belong to those factors. */
static kernel_case with_rounded_factors(kernel_case *test, bool large)
{
    kernel_case rounded = *test;
    takt_kernel_kind kind = test->kernel.kind;
    unsigned first = kernel_case_is_product(kind) ? 1 : kind == TAKT_KERNEL_ATTENTION ? 2 : 6;
    for (unsigned i = 0; i < (is_attention(kind) ? 3U : 2U); i++) {
        round_operand(&rounded, first + i);
    }
    if (kind == TAKT_KERNEL_ATTENTION_BACKWARD) {
        round_operand(&rounded, 3);
        kernel_case forward = {.kernel = test->kernel};
        forward.kernel.kind = TAKT_KERNEL_ATTENTION;
        takt_kernel_uses(&forward.kernel, forward.uses);
        memcpy(forward.call.operands, &rounded.call.operands[4], 6 * sizeof(void *));
        forward = run_on_host(&forward, large);
        for (unsigned i = 0; i < 2; i++) {
            test->call.operands[4 + i] = rounded.call.operands[4 + i] = forward.call.operands[i];
        }
    }
    return rounded;
}

typedef struct expectation {
    double *values[TAKT_KERNEL_OPERANDS];
    double sizes[TAKT_KERNEL_OPERANDS], tolerances[TAKT_KERNEL_OPERANDS];
} expectation;

static expectation expect(kernel_case *test, bool large)
{
    takt_kernel_kind kind = test->kernel.kind;
    kernel_case exact = rounds(&test->kernel) ? with_rounded_factors(test, large) : *test;
    bool by_host = large || kind == TAKT_KERNEL_CLIP || kind > TAKT_KERNEL_ADAMW;
    expectation wanted = {0};
    double size = by_host ? 0 : kernel_reference(&exact, wanted.values);
    exact = by_host ? run_on_host(&exact, large) : exact;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        wanted.sizes[i] = size;
        if (by_host) {
            wanted.values[i] = test_memory(kernel_case_result_count(test, i) * sizeof(double));
        }
        for (size_t at = 0; by_host && at < kernel_case_result_count(test, i); at++) {
            wanted.values[i][at] = kernel_case_result(&exact, i, at);
            wanted.sizes[i] = fmax(wanted.sizes[i], fabs(wanted.values[i][at]));
        }
        bool weighted = is_attention(kind) && !(kind == TAKT_KERNEL_ATTENTION && i == 1);
        wanted.tolerances[i] = !rounds(&test->kernel)
                                   ? (large ? LONG_FP32_TOLERANCE : FP32_TOLERANCE)
                               : weighted ? BF16_WEIGHT_TOLERANCE
                                          : TENSOR_SUM_TOLERANCE;
    }
    return wanted;
}

/* Raises *worst to the largest share of the tolerance that a result uses. */
static bool is_close(const kernel_case *after, const expectation *wanted, double *worst)
{
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        for (size_t at = 0; at < kernel_case_result_count(after, i); at++) {
            double value = kernel_case_result(after, i, at);
            double exact = wanted->values[i][at];
            double allowed = wanted->tolerances[i] * (fabs(exact) + wanted->sizes[i]);
            if (!(fabs(value - exact) <= allowed)) {
                printf("element %zu of operand %u is %.9g, not %.9g\n", at, i, value, exact);
                return false;
            }
            *worst = value == exact ? *worst : fmax(*worst, fabs(value - exact) / allowed);
        }
    }
    return true;
}

static bool has_same_bits(const kernel_case *a, const kernel_case *b)
{
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (kernel_case_result_count(a, i) > 0 &&
            memcmp(a->call.operands[i], b->call.operands[i], a->uses[i].bytes) != 0) {
            printf("the bits of operand %u differ between two runs\n", i);
            return false;
        }
    }
    return true;
}

static bool is_finite(const kernel_case *after)
{
    bool finite = true;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        for (size_t at = 0; at < kernel_case_result_count(after, i); at++) {
            finite = finite && isfinite(kernel_case_result(after, i, at));
        }
    }
    return finite;
}

/* Spoils one word of an input. What reaches the host's results must reach the device's. */
static bool shows_bad_numbers(const kernel_case *test, uint64_t *state)
{
    takt_kernel_kind kind = test->kernel.kind;
    unsigned operand = test_below(state, TAKT_KERNEL_OPERANDS);
    for (unsigned tries = 0; tries < TAKT_KERNEL_OPERANDS; tries++) {
        operand = (operand + 1) % TAKT_KERNEL_OPERANDS;
        takt_access access = test->uses[operand].access;
        bool is_reach = is_attention(kind) && operand == (kind == TAKT_KERNEL_ATTENTION ? 5 : 9);
        if ((access == TAKT_ACCESS_READ || access == TAKT_ACCESS_UPDATE) && !is_reach &&
            (kind != TAKT_KERNEL_ADAMW || operand != 4)) {
            size_t at = test_below(state, (uint32_t)(test->uses[operand].bytes / sizeof(float)));
            /* As a double's upper half the first is NaN too, and as a token both are in no slice.
             */
            ((uint32_t *)test->call.operands[operand])[kind == TAKT_KERNEL_CLIP ? at | 1 : at] =
                is_attention(kind) || test_below(state, 2) ? 0x7fffffff : 0x7f800000;
            break;
        }
    }
    kernel_case host = run_on_host(test, false);
    kernel_case device = check_run(test, false);
    if (is_finite(&device) && !is_finite(&host)) {
        printf("a NaN or an infinity in operand %u is hidden\n", operand);
        return false;
    }
    return true;
}

static void print_rate(const kernel_case *test)
{
    const takt_kernel *kernel = &test->kernel;
    char shape[64] = "";
    if (kernel->kind == TAKT_KERNEL_MATMUL) {
        (void)snprintf(shape, sizeof shape, "%u x %u x %u", kernel->matmul.m, kernel->matmul.n,
                       kernel->matmul.k);
    } else if (is_attention(kernel->kind)) {
        (void)snprintf(shape, sizeof shape, "heads of %u", kernel->attention.head_width);
    }
    double bytes = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        bytes += (double)test->uses[i].bytes * (test->uses[i].access == TAKT_ACCESS_UPDATE ? 2 : 1);
    }
    double seconds = check_seconds(test);
    printf("  %-20s %9.1f us %8.2f TFLOP/s %7.0f GB/s of operands%s%s\n", shape, seconds * 1e6,
           (double)takt_kernel_flops(kernel) / seconds / 1e12, bytes / seconds / 1e9,
           kernel->halves ? ", in bf16" : "", kernel->fused ? ", fused" : "");
}

static bool check_case(kernel_case *test, bool large, uint64_t *state, double *worst)
{
    expectation wanted = expect(test, large);
    kernel_case shifted = check_run(test, true);
    kernel_case aligned = check_run(test, false);
    if (!is_close(&shifted, &wanted, worst) || !is_close(&aligned, &wanted, worst)) {
        return false;
    }
    /* Only cuBLAS may choose its method by the operands' addresses. */
    kernel_case again = test->kernel.kind == TAKT_KERNEL_MATMUL ? check_run(test, false) : shifted;
    if (!has_same_bits(&aligned, &again)) {
        return false;
    }
    if (large) {
        print_rate(test);
    }
    return large || shows_bad_numbers(test, state);
}

/* Over each stored type, a kernel must give the bits that it gives over the same values in fp32. */
static bool check_stored(takt_kernel_kind kind, takt_dtype dtype, uint64_t *state)
{
    for (unsigned i = 0; i < 2 * TAKT_WEIGHT_TYPE_COUNT; i++) {
        takt_weight_type type = i / 2;
        kernel_case stored =
            kernel_case_store(kernel_case_draw(kind, i % 10 == 1, state), type, state);
        stored.kernel.dtype = dtype;
        kernel_case widened = kernel_case_widened(stored);
        stored = check_run(&stored, kind != TAKT_KERNEL_MATMUL && i % 2 == 0);
        widened = check_run(&widened, false);
        bool same = has_same_bits(&stored, &widened);
        check_release_memory();
        if (!same) {
            printf("the first run was over %s\n", takt_weight_block_of(type)->name);
            return false;
        }
    }
    return true;
}

/* In the order of the plain cases. Each is tried in every form that it has. */
static bool check_forms(takt_kernel_kind kind, takt_dtype dtype, bool large, uint64_t *state)
{
    bool right = true;
    kernel_case test;
    for (unsigned i = 0;
         right && (large ? check_model_case : check_awkward_case)(kind, i, state, &test); i++) {
        test.kernel.dtype = TAKT_DTYPE_BF16;
        bool halves = (dtype == TAKT_DTYPE_BF16 || !kernel_case_follows_dtype(kind)) &&
                      takt_gpu_may_halve(&test.kernel);
        for (int fused = 0; halves && right && fused < 2; fused++) {
            kernel_case tried;
            right = check_form(test, fused, state, &tried);
            if (right && large && tried.kernel.kind) {
                print_rate(&tried);
            }
        }
        test.kernel.dtype = dtype;
        if (right && !large && takt_kernel_can_count(&test.kernel)) {
            right = check_counted(test, state);
        }
        check_release_memory();
    }
    return right;
}

static bool check_kind(takt_kernel_kind kind, takt_dtype dtype, bool large, uint64_t seed)
{
    uint64_t state = takt_mix_at(takt_mix_at(seed, kind), dtype);
    unsigned count = 0;
    double worst = 0;
    bool right = true;
    kernel_case test;
    while (right && (large ? check_model_case : check_awkward_case)(kind, count, &state, &test)) {
        test.kernel.dtype = dtype;
        right = check_case(&test, large, &state, &worst);
        check_release_memory();
        count++;
    }
    right =
        right && (large || !kernel_case_may_be_stored(kind) || check_stored(kind, dtype, &state));
    right = right && check_forms(kind, dtype, large, &state);
    const char *name = takt_kernel_name(&(takt_kernel){.kind = kind});
    const char *type = dtype == TAKT_DTYPE_BF16 ? "bf16" : "fp32";
    if (!right || count == 0) {
        printf("FAILED: %s in %s, case %u; replay with %s--seed %" PRIu64 " %s\n", name, type,
               count, large ? "--large " : "", seed, name);
        return false;
    }
    printf("%-21s %s %3u %s shapes, within %3.0f%% of the tolerance\n", name, type, count,
           large ? "model" : "awkward", ceil(100 * worst));
    return true;
}

int main(int argc, char **argv)
{
    bool large = false;
    uint64_t seed = 1;
    const char *only = NULL;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--large") == 0) {
            large = true;
        } else if (strcmp(argv[i], "--seed") == 0 && i + 1 < argc) {
            seed = strtoull(argv[++i], NULL, 10);
        } else {
            only = argv[i];
        }
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    check_open_device();
    unsigned checked = 0;
    unsigned failed = 0;
    for (int pass = 0; pass <= large; pass++) {
        for (takt_kernel_kind kind = TAKT_KERNEL_ZERO; kind <= TAKT_KERNEL_KINDS; kind++) {
            const char *name = takt_kernel_name(&(takt_kernel){.kind = kind});
            bool chosen = kernel_case_exists(kind) && (!only || strcmp(only, name) == 0);
            for (int dtype = 0; chosen && dtype <= kernel_case_follows_dtype(kind);
                 dtype++, checked++) {
                failed += !check_kind(kind, (takt_dtype)dtype, pass == 1, seed);
            }
        }
    }
    check_close_device();
    if (checked == 0) {
        (void)fputs("usage: check_kernels [--large] [--seed N] [KERNEL, such as matmul]\n", stderr);
        return 2;
    }
    printf("%u of %u checks passed\n", checked - failed, checked);
    return failed > 0;
}
