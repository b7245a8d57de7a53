/* A kernel's other forms must agree with its plain one: fused, over bf16, and counted. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arena/size.h"
#include "board/forms.h"
#include "board/kernel.h"
#include "test/cuda/blas.h"
#include "test/cuda/check.h"

/* Of the largest result, for sums that the form may take in another order. */
#define ORDER_TOLERANCE 1e-4

/* The plain operands, and one that only the fused form has. */
enum {
    EXTRA = TAKT_KERNEL_OPERANDS,
    PARTS,
    MOST_JOINED = 3
};

/* Each operand of a form holds, in each of `rows` rows, a row of each of its parts. */
typedef struct form {
    kernel_case test;
    size_t rows;
    char parts[TAKT_KERNEL_OPERANDS][MOST_JOINED + 1]; /* as digits, and ':' for EXTRA */
    float *before[PARTS], *after[PARTS];
    size_t counts[PARTS];
} form;

static float widen(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void add_extra(form *made, size_t count, uint64_t *state)
{
    made->counts[EXTRA] = count;
    made->before[EXTRA] = made->after[EXTRA] = test_memory(count * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        made->before[EXTRA][i] = (float)test_below(state, 256) / 128 - 1;
    }
}

/* Returns the operands' parts, or null if this case has no fused form. */
static const char *fuse(form *made, uint64_t *state)
{
    takt_kernel *kernel = &made->test.kernel;
    switch (kernel->kind) {
    case TAKT_KERNEL_NORM:
        return "0 1 2 3 2";
    case TAKT_KERNEL_NORM_BACKWARD:
        add_extra(made, kernel->norm.width, state);
        kernel->norm.has_copy = test_below(state, 2);
        return kernel->norm.has_addend ? "0 1 2 3 4 5 : 0" : NULL;
    case TAKT_KERNEL_SWIGLU:
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        for (made->rows = 7; kernel->vector.count % made->rows != 0;) {
            made->rows--;
        }
        kernel->vector.width = (uint32_t)(kernel->vector.count / made->rows);
        return kernel->kind == TAKT_KERNEL_SWIGLU ? "0 12" : "01 2 34";
    case TAKT_KERNEL_ROTARY:
        made->rows = (size_t)kernel->rotary.sequences * kernel->rotary.length;
        kernel->rotary.still_heads = 1 + test_below(state, 2);
        add_extra(made, made->rows * kernel->rotary.still_heads * kernel->rotary.head_width, state);
        return "0: 1 2";
    case TAKT_KERNEL_ATTENTION:
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        made->rows = (size_t)kernel->attention.sequences * kernel->attention.length;
        return !takt_attention_may_fuse(kernel)        ? NULL
               : kernel->kind == TAKT_KERNEL_ATTENTION ? "0 1 234 5"
                                                       : "012 3 4 5 678 9";
    default:
        return NULL;
    }
}

static bool is_halved(const form *of, unsigned operand)
{
    return of->test.kernel.halves >> operand & 1;
}

/* One operand of the form, as floats. */
static float *join(const form *of, unsigned operand, float *const *parts, size_t *count)
{
    const char *list = of->parts[operand];
    size_t rows = list[1] ? of->rows : 1;
    *count = of->test.uses[operand].bytes / (is_halved(of, operand) ? 2 : 4);
    float *joined = test_memory(*count * sizeof(float));
    for (size_t row = 0, at = 0; row < rows; row++) {
        for (const char *part = list; *part; part++) {
            size_t width = of->counts[*part - '0'] / rows;
            memcpy(joined + at, parts[*part - '0'] + row * width, width * sizeof(float));
            at += width;
        }
    }
    return joined;
}

/* Rounds the parts of the halved operands, so that both forms read the same numbers. */
static void round_parts(const form *of)
{
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        for (const char *part = of->parts[i]; is_halved(of, i) && *part; part++) {
            float *values = of->before[*part - '0'];
            for (size_t at = 0; at < of->counts[*part - '0']; at++) {
                values[at] = widen(stand_in_round(values[at]));
            }
        }
    }
}

static void fill_operands(form *made)
{
    round_parts(made);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && made->test.uses[i].access; i++) {
        size_t count = 0;
        float *values = made->test.call.operands[i] = join(made, i, made->before, &count);
        if (is_halved(made, i)) {
            uint16_t *halves = made->test.call.operands[i] = test_memory(count * sizeof *halves);
            for (size_t at = 0; at < count; at++) {
                halves[at] = stand_in_round(values[at]);
            }
        }
    }
}

static void run_plain(form *of, const kernel_case *plain)
{
    kernel_case after = check_run(plain, false);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        of->after[i] = after.call.operands[i];
    }
    if (of->test.kernel.fused && plain->kernel.kind == TAKT_KERNEL_NORM_BACKWARD) {
        kernel_case weight = *plain;
        weight.kernel.kind = TAKT_KERNEL_NORM_BACKWARD_WEIGHT;
        weight.call.operands[0] = of->before[EXTRA];
        takt_kernel_uses(&weight.kernel, weight.uses);
        of->after[EXTRA] = check_run(&weight, false).call.operands[0];
    }
}

static bool agrees(const form *of, const kernel_case *got, unsigned operand)
{
    size_t count = 0;
    const float *wanted = join(of, operand, of->after, &count);
    bool reorders = got->kernel.kind == TAKT_KERNEL_MATMUL || strcmp(of->parts[operand], ":") == 0;
    double largest = 0;
    for (size_t at = 0; at < count; at++) {
        largest = fmax(largest, fabsf(wanted[at]));
    }
    float slack = reorders ? (float)(largest * ORDER_TOLERANCE) : 0;
    for (size_t at = 0; at < count; at++) {
        bool halved = is_halved(of, operand);
        float value = halved ? widen(((const uint16_t *)got->call.operands[operand])[at])
                             : ((const float *)got->call.operands[operand])[at];
        float least = halved ? widen(stand_in_round(wanted[at] - slack)) : wanted[at] - slack;
        float most = halved ? widen(stand_in_round(wanted[at] + slack)) : wanted[at] + slack;
        if (!(least <= value && value <= most)) {
            printf("element %zu of operand %u is %.9g, not %.9g, with fused %d and halves %#x\n",
                   at, operand, value, wanted[at], got->kernel.fused, got->kernel.halves);
            return false;
        }
    }
    return true;
}

bool check_form(kernel_case plain, bool fused, uint64_t *state, kernel_case *tried)
{
    plain.alias = 0;
    form made = {plain, .rows = 1};
    const char *list = fused ? fuse(&made, state) : "0 1 2 3 4 5 6 7 8 9";
    *tried = (kernel_case){0};
    if (!list) {
        return true;
    }
    for (unsigned i = 0; *list; i++) {
        size_t length = strcspn(list, " ");
        memcpy(made.parts[i], list, length);
        list += length + (list[length] != '\0');
    }
    takt_kernel *kernel = &made.test.kernel;
    kernel->fused = fused;
    kernel->halves = (uint16_t)(takt_gpu_may_halve(kernel) &
                                (test_below(state, 3) ? UINT16_MAX : test_below(state, 1 << 10)));
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        made.before[i] = plain.call.operands[i];
        made.counts[i] = plain.uses[i].bytes / sizeof(float);
    }
    if (!takt_kernel_uses(kernel, made.test.uses)) {
        printf("the form is impossible, with fused %d and halves %#x\n", fused, kernel->halves);
        return false;
    }
    fill_operands(&made);
    run_plain(&made, &plain);
    /* The plan gives attention's operands whole vectors. */
    kernel_case got = check_run(&made.test, !takt_kernel_is_narrow(kernel) && test_below(state, 2));
    *tried = made.test;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (made.test.uses[i].access >= TAKT_ACCESS_WRITE && !agrees(&made, &got, i)) {
            return false;
        }
    }
    return true;
}

bool check_counted(kernel_case plain, uint64_t *state)
{
    const takt_kernel *kernel = &plain.kernel;
    uint32_t rows = kernel->kind != TAKT_KERNEL_MATMUL ? kernel->loss.rows
                    : kernel->matmul.transpose_a       ? kernel->matmul.k
                                                       : kernel->matmul.m;
    kernel_case counted = plain;
    counted.kernel.counted = true;
    counted.kernel.first_row = test_below(state, 5);
    uint32_t count = counted.kernel.first_row + 1 + test_below(state, rows);
    counted.call.operands[takt_kernel_count_operand(kernel)] = &count;
    takt_kernel_uses(&counted.kernel, counted.uses);

    form shorter = {counted, .rows = 1};
    (void)takt_kernel_shorten(&shorter.test.kernel, &(takt_board_call){0}, count);
    takt_kernel_uses(&shorter.test.kernel, shorter.test.uses);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && plain.uses[i].access; i++) {
        uint64_t kept = shorter.test.uses[i].bytes;
        memset((char *)plain.call.operands[i] + kept, 0xff, plain.uses[i].bytes - kept);
        shorter.parts[i][0] = (char)('0' + i);
        shorter.counts[i] = kept / sizeof(float);
    }
    run_plain(&shorter, &shorter.test);
    kernel_case got = check_run(&counted, false);
    /* These kernels all have one output. That of a sum is a double. */
    return kernel->kind == TAKT_KERNEL_LOSS_SUM
               ? fabs(*(double *)got.call.operands[0] / *(double *)(void *)shorter.after[0] - 1) <
                     1e-12
               : agrees(&shorter, &got, 0);
}
