/* Cases and references for the kernels of a mixture of experts. */
#include "runtime/app/cli/validate/experts_cases.h"

#include <math.h>

static uint32_t from(uint64_t *state, uint32_t least, uint32_t most)
{
    return least + (uint32_t)(kernel_case_random(state) % (most - least + 1));
}

/* Some groups are empty. Those that the kernel leaves out have rows only if it keeps them. */
static void draw_bounds(const kernel_case *test, uint64_t *state)
{
    const takt_kernel *kernel = &test->kernel;
    uint32_t *bounds = test->call.operands[3];
    uint32_t rows = kernel->matmul.transpose_a ? kernel->matmul.k : kernel->matmul.m;
    uint32_t filled =
        kernel->matmul.first_group == 0 ? kernel->matmul.groups : kernel->matmul.all_groups;
    bounds[0] = 0;
    for (uint32_t i = 1; i <= kernel->matmul.all_groups; i++) {
        uint32_t most = i < filled && from(state, 0, 3) > 0 ? 2 * rows / filled : 0;
        bounds[i] = bounds[i - 1] + from(state, 0, most);
        bounds[i] = i < filled && bounds[i] < rows ? bounds[i] : rows;
    }
}

/* Few values, so that many tie. */
static void draw_logits(const kernel_case *test, uint64_t *state)
{
    float *logits = test->call.operands[5];
    for (size_t at = 0; at < test->uses[5].bytes / sizeof *logits; at++) {
        logits[at] = (float)from(state, 0, 24) / 4 - 3;
    }
}

static void draw_examples(kernel_case *test, uint64_t *state)
{
    float *scores = test->call.operands[2];
    uint32_t *positions = test->call.operands[3];
    float *weights = test->call.operands[4];
    for (size_t at = 0; at < test->uses[2].bytes / sizeof *scores; at++) {
        scores[at] = fabsf(scores[at]);
    }
    for (size_t token = 0; token < test->kernel.route.tokens; token++) {
        positions[token] = token == 0 || from(state, 0, 5) == 0 ? 0 : positions[token - 1] + 1;
        weights[token] = (float)from(state, 0, 2) / 2;
    }
    *(double *)test->call.operands[0] = 2.5;
    test->call.learnt_tokens = 2.75;
}

static void draw_scores(const kernel_case *test, uint64_t *state)
{
    uint32_t experts = test->kernel.route.experts;
    for (size_t token = 0; token < test->kernel.route.tokens; token++) {
        float *shares = (float *)test->call.operands[1] + 2 * token * experts;
        uint32_t shift = from(state, 0, experts);
        for (uint32_t i = 0; i < experts; i++) {
            shares[i] = (shares[i] + 1.1F) / (float)experts;
            shares[experts + i] = (i + shift) % experts < test->kernel.route.chosen ? 1 : 0;
        }
    }
}

static void draw_places(const kernel_case *test, uint64_t *state)
{
    uint32_t rows = test->kernel.route.tokens * test->kernel.route.chosen;
    for (size_t at = 0; at < rows; at++) {
        ((uint32_t *)test->call.operands[2])[at] = from(state, 0, rows - 1);
    }
}

kernel_case experts_case_mend(kernel_case test, uint64_t *state)
{
    takt_kernel_kind kind = test.kernel.kind;
    if (kind == TAKT_KERNEL_GROUPED) {
        draw_bounds(&test, state);
    } else if (kind == TAKT_KERNEL_ROUTE) {
        draw_logits(&test, state);
    } else if (kind == TAKT_KERNEL_BALANCE) {
        draw_examples(&test, state);
    } else if (kind == TAKT_KERNEL_ROUTE_BACKWARD) {
        draw_scores(&test, state);
    }
    if (kind == TAKT_KERNEL_ROUTE_BACKWARD || kind == TAKT_KERNEL_COMBINE) {
        draw_places(&test, state);
    }
    return test;
}

static takt_kernel draw_grouped(bool large, uint64_t *state)
{
    takt_kernel kernel = {.kind = TAKT_KERNEL_GROUPED};
    uint32_t form = from(state, 0, 2);
    uint32_t rows = large ? from(state, 200, 400) : from(state, 1, 40);
    uint32_t width = large ? from(state, 36, 290) : from(state, 1, 40);
    kernel.matmul.n = large ? from(state, 36, 110) : from(state, 1, 40);
    kernel.matmul.transpose_a = form == 2;
    kernel.matmul.transpose_b = form == 1;
    kernel.matmul.m = form == 2 ? width : rows;
    kernel.matmul.k = form == 2 ? rows : width;
    kernel.matmul.has_addend = from(state, 0, 1);
    kernel.matmul.first_group = from(state, 0, 1);
    kernel.matmul.groups = from(state, 1, 4);
    kernel.matmul.all_groups = kernel.matmul.first_group + kernel.matmul.groups + from(state, 0, 1);
    return kernel;
}

takt_kernel experts_kernel_draw(takt_kernel_kind kind, bool large, uint64_t *state)
{
    if (kind == TAKT_KERNEL_GROUPED) {
        return draw_grouped(large, state);
    }
    takt_kernel kernel = {.kind = kind};
    kernel.route.tokens = large ? from(state, 200, 330) : from(state, 1, 9);
    kernel.route.experts = from(state, 1, large ? 130 : 20);
    kernel.route.chosen = from(state, 1, kernel.route.experts < 4 ? kernel.route.experts : 4);
    kernel.route.width = from(state, 1, large ? 140 : 70);
    kernel.route.scale = 0.7;
    kernel.route.normalizes = from(state, 0, 1);
    kernel.route.has_addend = from(state, 0, 1);
    return kernel;
}

typedef double *const *operands;

static double grouped(const takt_kernel *kernel, operands v, const uint32_t *bounds)
{
    size_t m = kernel->matmul.m;
    size_t n = kernel->matmul.n;
    size_t k = kernel->matmul.k;
    bounds += kernel->matmul.first_group;
    for (size_t group = 0; group < kernel->matmul.groups; group++) {
        for (size_t row = bounds[group]; row < bounds[group + 1]; row++) {
            for (size_t at = 0; kernel->matmul.transpose_a && at < m * n; at++) {
                v[0][group * m * n + at] += v[1][row * m + at / n] * v[2][row * n + at % n];
            }
            for (size_t j = 0; !kernel->matmul.transpose_a && j < n; j++) {
                const double *b = v[2] + group * k * n;
                double sum = kernel->matmul.has_addend ? v[0][row * n + j] : 0;
                for (size_t l = 0; l < k; l++) {
                    sum +=
                        v[1][row * k + l] * b[kernel->matmul.transpose_b ? j * k + l : l * n + j];
                }
                v[0][row * n + j] = sum;
            }
        }
    }
    return sqrt((double)k);
}

static double gain_divisor(const takt_kernel *kernel, const double *shares)
{
    double sum = 0;
    for (size_t i = 0; i < kernel->route.experts; i++) {
        sum += shares[i] * shares[kernel->route.experts + i];
    }
    return kernel->route.normalizes ? sum : 1;
}

static double route(const takt_kernel *kernel, operands v)
{
    size_t experts = kernel->route.experts;
    for (size_t at = 0, first = 0; at < kernel->route.tokens * experts; at++) {
        first = at == first + experts ? at : first;
        double sum = 0;
        size_t ahead = 0;
        for (size_t other = first; other < first + experts; other++) {
            sum += exp(v[5][other]);
            ahead += v[5][other] > v[5][at] || (v[5][other] == v[5][at] && other < at);
        }
        v[0][first + at] = exp(v[5][at]) / sum;
        v[0][first + at + experts] = ahead < kernel->route.chosen;
    }
    size_t *turns = kernel_case_memory(kernel->route.tokens * sizeof *turns);
    for (size_t expert = 0, row = 0; expert < experts; expert++) {
        for (size_t token = 0; token < kernel->route.tokens; token++) {
            const double *shares = v[0] + 2 * token * experts;
            if (shares[experts + expert] != 0) {
                v[1][token * kernel->route.chosen + turns[token]++] = (double)row;
                v[2][row] = (double)token;
                v[3][row++] = shares[expert] / gain_divisor(kernel, shares);
            }
        }
        v[4][expert + 1] = (double)row;
    }
    return 0.1;
}

/* By way of the shares' gradient. */
static double route_backward(const takt_kernel *kernel, operands v, const uint32_t *places)
{
    size_t experts = kernel->route.experts;
    for (size_t token = 0; token < kernel->route.tokens; token++) {
        double *d = v[0] + token * experts;
        const double *shares = v[1] + 2 * token * experts;
        double divisor = gain_divisor(kernel, shares);
        double ddivisor = 0;
        double mean = 0;
        for (size_t i = 0; i < experts; i++) {
            d[i] = shares[experts + i] != 0 ? v[3][*places++] / divisor : 0;
            ddivisor -= kernel->route.normalizes ? d[i] * shares[i] / divisor : 0;
        }
        for (size_t i = 0; i < experts; i++) {
            d[i] += ddivisor * shares[experts + i];
            d[i] += kernel->route.has_addend ? v[4][2 * token * experts + i] : 0;
            mean += d[i] * shares[i];
        }
        for (size_t i = 0; i < experts; i++) {
            d[i] = shares[i] * (d[i] - mean);
        }
    }
    return 0.5;
}

static double combine(const takt_kernel *kernel, operands v, const uint32_t *places)
{
    size_t width = kernel->route.width;
    for (size_t at = 0; at < kernel->route.tokens * width; at++) {
        v[0][at] = kernel->route.has_addend ? v[3][at] : 0;
        for (size_t turn = 0; turn < kernel->route.chosen; turn++) {
            v[0][at] += v[1][places[at / width * kernel->route.chosen + turn] * width + at % width];
        }
    }
    return 1;
}

static double gained_swiglu(const takt_kernel *kernel, operands v)
{
    size_t width = kernel->route.width;
    for (size_t at = 0; at < width * kernel->route.tokens * kernel->route.chosen; at++) {
        if (kernel->kind == TAKT_KERNEL_GAINED_SWIGLU) {
            v[0][at] = v[1][at] / (1 + exp(-v[1][at])) * v[2][at] * v[3][at / width];
            continue;
        }
        double e = exp(-v[4][at]);
        double dy = v[3][at] * v[6][at / width];
        v[0][at] = dy * v[5][at] * (1 + e + v[4][at] * e) / pow(1 + e, 2);
        v[1][at] = dy * v[4][at] / (1 + e);
        v[2][at / width] += v[3][at] * v[4][at] / (1 + e) * v[5][at];
    }
    return kernel->kind == TAKT_KERNEL_GAINED_SWIGLU ? 0 : 1;
}

static double balance(const kernel_case *test, operands v)
{
    const uint32_t *positions = test->call.operands[3];
    size_t tokens = test->kernel.route.tokens;
    size_t experts = test->kernel.route.experts;
    v[0][0] = *(const double *)test->call.operands[0];
    for (size_t at = 0; at < tokens * experts; at++) {
        size_t token = at / experts;
        size_t first = token - positions[token];
        double marks = 0;
        double weight = 0;
        size_t count = 0;
        for (; first + count < tokens && positions[first + count] == count; count++) {
            marks += v[2][(2 * (first + count) + 1) * experts + at % experts];
            weight += v[4][first + count];
        }
        size_t share = token * experts + at;
        v[1][share] = test->kernel.route.scale * weight / test->call.learnt_tokens * marks /
                      pow((double)count, 2);
        v[0][0] += v[1][share] * v[2][share];
    }
    return 0;
}

double experts_reference(const kernel_case *test, double *const exact[TAKT_KERNEL_OPERANDS])
{
    const takt_kernel *kernel = &test->kernel;
    switch (kernel->kind) {
    case TAKT_KERNEL_GROUPED:
        return grouped(kernel, exact, test->call.operands[3]);
    case TAKT_KERNEL_ROUTE:
        return route(kernel, exact);
    case TAKT_KERNEL_ROUTE_BACKWARD:
        return route_backward(kernel, exact, test->call.operands[2]);
    case TAKT_KERNEL_COMBINE:
        return combine(kernel, exact, test->call.operands[2]);
    case TAKT_KERNEL_BALANCE:
        return balance(test, exact);
    default:
        return gained_swiglu(kernel, exact);
    }
}
