/* The kernels as takt_kernel.h words them, one element at a time in doubles. */
#include <math.h>
#include <stdlib.h>

#include "runtime/app/cli/validate/experts_cases.h"
#include "runtime/app/cli/validate/kernel_cases.h"
#include "runtime/app/run/words.h"

/* Every operand as doubles; outputs start as what they held, or as zero. */
typedef double *const *operands;

static double matmul(const takt_kernel *kernel, operands v)
{
    size_t m = kernel->matmul.m;
    size_t n = kernel->matmul.n;
    size_t k = kernel->matmul.k;
    for (size_t at = 0; at < m * n; at++) {
        size_t i = at / n;
        size_t j = at % n;
        v[0][at] = kernel->matmul.has_addend ? v[3][at] : 0;
        for (size_t l = 0; l < k; l++) {
            v[0][at] += v[1][kernel->matmul.transpose_a ? l * m + i : i * k + l] *
                        v[2][kernel->matmul.transpose_b ? j * k + l : l * n + j];
        }
    }
    return sqrt((double)k);
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

static void add_scaled(double *y, double factor, const double *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        y[i] += factor * x[i];
    }
}

static double capped(double x, double cap)
{
    return cap != 0 ? cap * tanh(x / cap) : x;
}

static double slope_of_cap(double x, double cap)
{
    return cap != 0 ? pow(cosh(x / cap), -2) : 1;
}

/* The backward pass uses neither y nor log_sum, and so checks them too. */
static double attention(const takt_kernel *kernel, operands v, const uint32_t *reach)
{
    size_t length = kernel->attention.length;
    size_t heads = kernel->attention.heads;
    size_t width = kernel->attention.head_width;
    size_t stride = kernel->attention.kv_heads * width;
    bool forward = kernel->kind == TAKT_KERNEL_ATTENTION;
    operands qkv = v + (forward ? 2 : 6);
    double scale = kernel->attention.scale != 0 ? kernel->attention.scale : 1 / sqrt((double)width);
    double cap = kernel->attention.cap;
    size_t window = kernel->attention.window;
    double *weights = kernel_case_memory(length * sizeof *weights);
    for (size_t row = 0; row < kernel->attention.sequences * length * heads; row++) {
        size_t sequence = row / heads / length;
        size_t position = row / heads % length;
        size_t kv_head = row % heads * kernel->attention.kv_heads / heads;
        size_t earliest = kernel->attention.has_reach ? position - reach[row / heads] : 0;
        earliest = window > 0 && position - earliest >= window ? position + 1 - window : earliest;
        size_t first = (sequence * length + earliest) * stride + kv_head * width;
        size_t query = row * width;
        double sum = 0;
        double mean = 0;
        for (size_t j = earliest, key = first; j <= position; j++, key += stride) {
            weights[j] = exp(capped(scale * dot(qkv[0] + query, qkv[1] + key, width), cap));
            sum += weights[j];
            mean += forward ? 0 : weights[j] * dot(v[3] + query, qkv[2] + key, width);
        }
        for (size_t j = earliest, key = first; j <= position; j++, key += stride) {
            double weight = weights[j] / sum;
            if (forward) {
                add_scaled(v[0] + query, weight, qkv[2] + key, width);
                continue;
            }
            double dscore = scale * weight * (dot(v[3] + query, qkv[2] + key, width) - mean / sum);
            dscore *= slope_of_cap(scale * dot(qkv[0] + query, qkv[1] + key, width), cap);
            add_scaled(v[0] + query, dscore, qkv[1] + key, width);
            add_scaled(v[1] + key, dscore, qkv[0] + query, width);
            add_scaled(v[2] + key, weight, v[3] + query, width);
        }
        if (forward) {
            v[1][(sequence * heads + row % heads) * length + position] = log(sum);
        }
    }
    return forward ? 2 : 4;
}

static double embed(const takt_kernel *kernel, operands v, const uint32_t *tokens)
{
    size_t width = kernel->embed.width;
    for (size_t at = 0; at < kernel->embed.rows * width; at++) {
        uint32_t token = tokens[at / width];
        uint32_t first = kernel->embed.first_token;
        if (token < first || token >= first + kernel->embed.count) {
            continue;
        }
        size_t entry = (token - first) * width + at % width;
        if (kernel->kind == TAKT_KERNEL_EMBED) {
            v[0][at] = v[1][entry];
        } else if (!kernel->embed.has_padding || token != kernel->embed.padding_token) {
            v[0][entry] += v[1][at];
        }
    }
    return kernel->kind == TAKT_KERNEL_EMBED ? 0 : sqrt(kernel->embed.rows);
}

static double norm(const takt_kernel *kernel, operands v)
{
    size_t width = kernel->norm.width;
    for (size_t row = 0, first = 0; row < kernel->norm.rows; row++, first += width) {
        const double *x = v[2] + first;
        if (kernel->kind == TAKT_KERNEL_NORM) {
            v[1][row] = 1 / sqrt(dot(x, x, width) / (double)width + kernel->norm.epsilon);
            for (size_t i = 0; i < width; i++) {
                v[0][first + i] = x[i] * v[1][row] * v[3][i];
            }
            continue;
        }
        const double *dy = v[1] + first;
        double scale = v[3][row];
        double dscale = 0;
        for (size_t i = 0; i < width; i++) {
            if (kernel->kind == TAKT_KERNEL_NORM_BACKWARD_WEIGHT) {
                v[0][i] += dy[i] * x[i] * scale;
            } else {
                dscale += dy[i] * x[i] * v[4][i];
                v[0][first + i] = dy[i] * v[4][i] * scale;
                v[0][first + i] += kernel->norm.has_addend ? v[5][first + i] : 0;
            }
        }
        if (kernel->kind == TAKT_KERNEL_NORM_BACKWARD) {
            add_scaled(v[0] + first, -dscale * pow(scale, 3) / (double)width, x, width);
        }
    }
    return kernel->kind == TAKT_KERNEL_NORM_BACKWARD_WEIGHT ? sqrt(kernel->norm.rows) / 2 : 0.5;
}

static double rotary(const takt_kernel *kernel, operands v, size_t count, const uint32_t *positions)
{
    size_t width = kernel->rotary.head_width;
    size_t turned = width - kernel->rotary.still_width;
    for (size_t head = 0; head < count / width; head++) {
        double *x = v[0] + head * width;
        size_t row = head / kernel->rotary.heads;
        size_t position =
            kernel->rotary.has_positions ? positions[row] : row % kernel->rotary.length;
        const double *angles = v[1] + position * turned;
        for (size_t i = 0, j = turned / 2; j < turned; i++, j++) {
            double sine = kernel->rotary.inverse ? -angles[j] : angles[j];
            double first = x[i] * angles[i] - x[j] * sine;
            x[j] = x[j] * angles[i] + x[i] * sine;
            x[i] = first;
        }
    }
    return 0.1;
}

/* The mask as docs/kernels.md defines it. */
static double dropout(const takt_kernel *kernel, const takt_kernel_call *call, operands v,
                      size_t count)
{
    double probability = kernel->dropout.probability;
    uint64_t stream = call->seed;
    for (const char *letter = "dropout"; *letter; letter++) {
        stream = kernel_case_fold(stream, (unsigned char)*letter);
    }
    for (size_t at = 0; at < count; at++) {
        size_t row = at / kernel->dropout.width;
        const uint64_t counters[] = {
            call->step, call->first_sequence + row / kernel->dropout.length, kernel->dropout.stream,
            kernel->dropout.first_position + row % kernel->dropout.length};
        uint64_t key = stream;
        for (size_t i = 0; i < COUNT_OF(counters); i++) {
            key = kernel_case_fold(key, counters[i]);
        }
        uint32_t bits = (uint32_t)(at % kernel->dropout.width * 0x9e3779b9U + key);
        bits = (bits ^ bits >> 16) * 0x85ebca6bU;
        bits = (bits ^ bits >> 13 ^ (uint32_t)(key >> 32)) * 0xc2b2ae35U;
        v[0][at] = kernel->dropout.has_addend ? v[2][at] : 0;
        v[0][at] += bits >> 8 >= floor(probability * 0x1p24) ? v[1][at] / (1 - probability) : 0;
    }
    return 0.5;
}

static void fold_row(const takt_kernel *kernel, double *running, const double *logits,
                     size_t target)
{
    double sum = running[1] * exp(running[0]);
    running[0] = kernel->loss.first ? -INFINITY : running[0];
    for (size_t i = 0; i < kernel->loss.count; i++) {
        double logit = capped(logits[i], kernel->loss.cap);
        running[0] = fmax(running[0], logit);
        running[2] = i == target ? logit : running[2];
        sum += exp(logit);
    }
    running[1] = sum / exp(running[0]);
}

static double loss(const takt_kernel *kernel, operands v, const takt_kernel_call *call)
{
    const uint32_t *targets = call->operands[2];
    const double *weights = v[kernel->kind == TAKT_KERNEL_LOSS_SUM ? 2 : 3];
    size_t count = kernel->loss.count;
    for (size_t row = 0; row < kernel->loss.rows; row++) {
        double *running = v[kernel->kind == TAKT_KERNEL_LOSS_FOLD ? 0 : 1] + 3 * row;
        double sum = running[1] * exp(running[0]);
        double scale = kernel->loss.scale *
                       (kernel->loss.has_weights ? weights[row] / call->learnt_tokens : 1);
        if (kernel->kind == TAKT_KERNEL_LOSS_SUM) {
            if (kernel->loss.has_weights && kernel->loss.label != 0) {
                scale = weights[row] == kernel->loss.label ? scale / kernel->loss.label : 0;
            }
            v[0][0] -= scale * log(exp(running[2]) / sum);
            continue;
        }
        size_t target = (size_t)targets[row] - kernel->loss.first_token;
        if (kernel->kind == TAKT_KERNEL_LOSS_FOLD) {
            fold_row(kernel, running, v[1] + row * count, target);
            continue;
        }
        double *logits = v[0] + row * count;
        for (size_t i = 0; i < count; i++) {
            logits[i] = scale * (exp(capped(logits[i], kernel->loss.cap)) / sum - (i == target)) *
                        slope_of_cap(logits[i], kernel->loss.cap);
            logits[i] = kernel->loss.skips_target && i == target ? 0 : logits[i];
        }
    }
    return kernel->kind == TAKT_KERNEL_LOSS_BACKWARD ? 0.5 : 0;
}

static double sweep(const takt_kernel *kernel, operands v, const takt_kernel_call *call)
{
    size_t count = kernel->loss.count;
    for (size_t at = 0; at < kernel->loss.rows * count; at++) {
        size_t row = at / count;
        const double *running = v[1] + 3 * row;
        double sum = running[1] * exp(running[0]);
        if (kernel->kind == TAKT_KERNEL_LOSS_FADE) {
            v[0][at] *= v[2][3 * row + 1] * exp(v[2][3 * row]) / sum;
            continue;
        }
        double cap = kernel->loss.cap;
        double slope = cap != 0 ? slope_of_cap(cap * atanh(running[2] / cap), cap) : 1;
        double scale =
            kernel->loss.scale * (kernel->loss.has_weights ? v[3][row] / call->learnt_tokens : 1);
        v[0][at] += scale * (exp(running[2]) / sum - 1) * slope * v[2][at];
    }
    return 0.5;
}

static double adamw(const takt_kernel *kernel, operands v, const takt_clip_result *clip,
                    takt_step_rates rates)
{
    double keep = kernel->adamw.decays ? rates.keep : kernel->adamw.keep;
    double step_size = kernel->adamw.scheduled ? rates.step_size : kernel->adamw.step_size;
    double root_scale = kernel->adamw.scheduled ? rates.root_scale : kernel->adamw.root_scale;
    for (size_t i = 0; clip->finite && i < kernel->adamw.count; i++) {
        double g = v[3][i] * clip->factor;
        v[1][i] = kernel->adamw.beta1 * v[1][i] + kernel->adamw.rest1 * g;
        v[2][i] = kernel->adamw.beta2 * v[2][i] + kernel->adamw.rest2 * g * g;
        v[0][i] = keep * v[0][i] -
                  step_size * v[1][i] / (sqrt(v[2][i]) * root_scale + kernel->adamw.epsilon);
    }
    return clip->finite ? 0.5 : 0;
}

static double join(const takt_kernel *kernel, operands v)
{
    for (size_t row = 0; row < kernel->loss.rows; row++) {
        double *running = v[0] + 3 * row;
        running[0] = -INFINITY;
        for (size_t i = 0; i < kernel->loss.count; i++) {
            const double *part = v[1] + 3 * (i * kernel->loss.rows + row);
            running[0] = fmax(running[0], part[0]);
            running[1] += part[1] * exp(part[0]);
            running[2] += part[2];
        }
        running[1] /= exp(running[0]);
    }
    return 0;
}

static double clip(const takt_kernel *kernel, double *result, const double *sums)
{
    for (size_t i = 0; i < (size_t)kernel->clip.square_count + kernel->clip.loss_count; i++) {
        result[i < kernel->clip.square_count] += sums[i];
    }
    result[1] = sqrt(result[1]);
    result[2] = kernel->clip.limit > 0 ? fmin(1, kernel->clip.limit / (result[1] + 1e-6)) : 1;
    result[3] = isfinite(result[0] + result[1]) ? 1 : 0;
    return 0;
}

static double gather(const takt_kernel *kernel, operands v, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        size_t piece = at / kernel->gather.width;
        v[0][at] = v[1][kernel->gather.first + at % kernel->gather.width +
                        piece / kernel->gather.columns * kernel->gather.row_stride +
                        piece % kernel->gather.columns * kernel->gather.column_stride];
    }
    return 0;
}

static double scale_vector(double *x, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++) {
        x[i] *= factor;
    }
    return 0;
}

static double widen(double *y, const uint16_t *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        y[i] = ldexp((x[i] >> 15 ? -1 : 1) * (128 + x[i] % 128), x[i] / 128 % 256 - 134);
    }
    return 0;
}

/* kernel_case_result gives UINT32_MAX as -1. */
static double select_rows(const takt_kernel *kernel, operands v)
{
    for (size_t i = 0; i < kernel->vector.count; i++) {
        v[1][i] = -1;
        v[2][i] = v[3][i] > 0 ? v[0][0]++ : -1;
        if (v[3][i] > 0) {
            v[1][(size_t)v[2][i]] = (double)i;
        }
    }
    return 0;
}

static double sigmoid(const takt_kernel *kernel, operands v)
{
    const bool forward = kernel->kind == TAKT_KERNEL_SWIGLU;
    for (size_t i = 0; i < kernel->vector.count; i++) {
        double e = exp(-v[forward ? 1 : 3][i]);
        v[forward ? 0 : 1][i] = v[2][i] / (1 + e);
        if (!forward) {
            v[0][i] = v[2][i] * v[4][i] * e / pow(1 + e, 2);
        }
    }
    return forward ? 0 : 0.5;
}

/* In its usual form, with tanh. */
static double gelu(const takt_kernel *kernel, operands v)
{
    const double root = sqrt(2 / M_PI);
    const bool forward = kernel->kind == TAKT_KERNEL_SWIGLU;
    for (size_t i = 0; i < kernel->vector.count; i++) {
        double x = v[forward ? 1 : 3][i];
        double bent = tanh(root * (x + 0.044715 * x * x * x));
        v[forward ? 0 : 1][i] = x / 2 * (1 + bent) * v[2][i];
        if (!forward) {
            double slope = (1 - bent * bent) * root * (1 + 3 * 0.044715 * x * x);
            v[0][i] = v[2][i] * v[4][i] * (1 + bent + x * slope) / 2;
        }
    }
    return 0.5;
}

static double vector(const takt_kernel *kernel, operands v)
{
    for (size_t i = 0; i < kernel->vector.count; i++) {
        if (kernel->kind == TAKT_KERNEL_COPY || kernel->kind == TAKT_KERNEL_ADD) {
            v[0][i] = v[1][i] + (kernel->kind == TAKT_KERNEL_ADD ? v[2][i] : 0);
        } else if (kernel->kind == TAKT_KERNEL_SUM_SQUARES) {
            v[0][0] += v[1][i] * v[1][i];
        } else if (kernel->kind == TAKT_KERNEL_SWIGLU) {
            v[0][i] = v[1][i] / (1 + exp(-v[1][i])) * v[2][i];
        } else if (kernel->kind == TAKT_KERNEL_SWIGLU_BACKWARD) {
            double e = exp(-v[3][i]);
            v[0][i] = v[2][i] * v[4][i] * (1 + e + v[3][i] * e) / pow(1 + e, 2);
            v[1][i] = v[2][i] * v[3][i] / (1 + e);
        }
    }
    return kernel->kind == TAKT_KERNEL_SWIGLU_BACKWARD ? 0.5 : 0;
}

double kernel_reference(const kernel_case *test, double *exact[TAKT_KERNEL_OPERANDS])
{
    const takt_kernel *kernel = &test->kernel;
    void *const *given = test->call.operands;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        size_t count = test->uses[i].bytes / sizeof(float);
        exact[i] = kernel_case_memory(count * sizeof(double));
        for (size_t at = 0; test->uses[i].access != TAKT_ACCESS_WRITE && at < count; at++) {
            exact[i][at] = ((const float *)given[i])[at];
        }
    }
    size_t count = test->uses[0].bytes / sizeof(float);
    switch (kernel->kind) {
    case TAKT_KERNEL_MATMUL:
        return matmul(kernel, exact);
    case TAKT_KERNEL_ATTENTION:
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        return attention(kernel, exact, given[kernel->kind == TAKT_KERNEL_ATTENTION ? 5 : 9]);
    case TAKT_KERNEL_EMBED:
    case TAKT_KERNEL_EMBED_BACKWARD:
        return embed(kernel, exact, given[2]);
    case TAKT_KERNEL_NORM:
    case TAKT_KERNEL_NORM_BACKWARD:
    case TAKT_KERNEL_NORM_BACKWARD_WEIGHT:
        return norm(kernel, exact);
    case TAKT_KERNEL_ROTARY:
        return rotary(kernel, exact, count, given[2]);
    case TAKT_KERNEL_DROPOUT:
        return dropout(kernel, &test->call, exact, count);
    case TAKT_KERNEL_LOSS_SUM:
        exact[0][0] = *(const double *)given[0];
        return loss(kernel, exact, &test->call);
    case TAKT_KERNEL_LOSS_FOLD:
    case TAKT_KERNEL_LOSS_BACKWARD:
        return loss(kernel, exact, &test->call);
    case TAKT_KERNEL_ADAMW:
        return adamw(kernel, exact, given[4], test->call.rates);
    case TAKT_KERNEL_CONVOLVE:
    case TAKT_KERNEL_CONVOLVE_BACKWARD:
    case TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT:
    case TAKT_KERNEL_DECAY:
    case TAKT_KERNEL_DECAY_BACKWARD:
    case TAKT_KERNEL_DELTA:
    case TAKT_KERNEL_DELTA_BACKWARD:
        return kernel_reference_linear_attention(test, exact);
    case TAKT_KERNEL_LOSS_FADE:
    case TAKT_KERNEL_LOSS_TARGET:
        return sweep(kernel, exact, &test->call);
    case TAKT_KERNEL_LOSS_JOIN:
        return join(kernel, exact);
    case TAKT_KERNEL_CLIP:
        return clip(kernel, exact[0], given[1]);
    case TAKT_KERNEL_GATHER:
        return gather(kernel, exact, count);
    case TAKT_KERNEL_SCALE:
        return scale_vector(exact[0], count, kernel->scale.factor);
    case TAKT_KERNEL_WIDEN:
        return widen(exact[0], given[1], count);
    case TAKT_KERNEL_SELECT:
        return select_rows(kernel, exact);
    case TAKT_KERNEL_SWIGLU:
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        return (kernel->vector.is_gelu      ? gelu
                : kernel->vector.is_sigmoid ? sigmoid
                                            : vector)(kernel, exact);
    case TAKT_KERNEL_ZERO:
    case TAKT_KERNEL_COPY:
    case TAKT_KERNEL_ADD:
    case TAKT_KERNEL_SUM_SQUARES:
        return vector(kernel, exact);
    case EXPERTS_KINDS:
        return experts_reference(test, exact);
    case TAKT_KERNEL_CUSTOM:
    case TAKT_KERNEL_QUANTISE:
        break;
    }
    abort();
}
