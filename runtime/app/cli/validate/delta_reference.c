/* Linear attention's kernels as takt_kernel.h words them, one token at a time in doubles. */
#include <math.h>
#include <string.h>

#include "runtime/app/cli/validate/kernel_cases.h"

typedef double *const *operands;

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double convolve(const takt_kernel *kernel, operands v, const uint32_t *positions)
{
    size_t width = kernel->convolve.width;
    size_t taps = kernel->convolve.taps;
    size_t rows = (size_t)kernel->convolve.sequences * kernel->convolve.length;
    bool forward = kernel->kind == TAKT_KERNEL_CONVOLVE;
    bool learns = kernel->kind == TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT;
    const double *x = v[forward ? 1 : 2];
    for (size_t at = 0; at < rows * width; at++) {
        size_t row = at / width;
        size_t earlier =
            kernel->convolve.has_positions ? positions[row] : row % kernel->convolve.length;
        size_t last = at % width * taps + taps - 1;
        double sum = 0;
        for (size_t back = 0; back < taps && back <= earlier; back++) {
            if (learns) {
                v[0][last - back] += v[1][at] * x[at - back * width];
            } else {
                sum += v[forward ? 2 : 3][last - back] * x[at - back * width];
            }
        }
        if (forward) {
            v[0][at] = sum * sigmoid(sum);
        } else if (!learns) {
            v[1][at] *= sigmoid(sum) + sum * sigmoid(sum) * sigmoid(-sum);
            for (size_t back = 0; back < taps && back <= earlier; back++) {
                v[0][at - back * width] += v[1][at] * v[3][last - back];
            }
        }
    }
    return learns ? sqrt((double)rows) / 2 : 0.5;
}

static double decay(const takt_kernel *kernel, operands v, const uint32_t *positions)
{
    size_t heads = kernel->delta.heads;
    bool forward = kernel->kind == TAKT_KERNEL_DECAY;
    operands in = v + (forward ? 1 : 3);
    for (size_t at = 0; at < kernel->delta.sequences * heads * kernel->delta.length; at++) {
        double sum = in[0][at] + in[1][at % heads];
        double rate = exp(in[2][at % heads]);
        if (forward) {
            bool starts = kernel->delta.has_positions && positions[at / heads] == 0;
            v[0][at] = starts ? 0 : exp(-rate * log1p(exp(sum)));
        } else {
            v[0][at] = -v[2][at] * rate * sigmoid(sum);
            v[1][at] = -v[2][at] * rate * log1p(exp(sum));
        }
    }
    return forward ? 0.1 : 0;
}

typedef struct delta_token {
    size_t gate, at[3]; /* of its q, k and v */
    double scale[2], unit[2][TAKT_DELTA_KEY_WIDTH];
    double strength, decay;
} delta_token;

/* `in` is qkv, the logits and the decays. */
static delta_token token_of(const takt_kernel *kernel, operands in, size_t head, size_t position)
{
    size_t heads = kernel->delta.heads;
    size_t width = kernel->delta.key_width;
    size_t keys = kernel->delta.key_heads * width;
    size_t row = head / heads * kernel->delta.length + position;
    size_t first = row * (2 * keys + heads * kernel->delta.value_width);
    size_t q = first + head % heads / (heads / kernel->delta.key_heads) * width;
    delta_token t = {
        row * heads + head % heads,
        .at = {q, q + keys, first + 2 * keys + head % heads * kernel->delta.value_width}};
    for (size_t which = 0; which < 2; which++) {
        double squares = 1e-6;
        for (size_t i = 0; i < width; i++) {
            squares += pow(in[0][t.at[which] + i], 2);
        }
        t.scale[which] = 1 / sqrt(squares);
        for (size_t i = 0; i < width; i++) {
            t.unit[which][i] = in[0][t.at[which] + i] * t.scale[which];
        }
    }
    t.strength = sigmoid(in[1][t.gate]);
    t.decay = in[2][t.gate];
    return t;
}

/* What a value has beyond the decayed state's guess at it. */
static double rest_of(const takt_kernel *kernel, operands in, const delta_token *t,
                      const double *state, size_t j)
{
    double rest = in[0][t->at[2] + j];
    for (size_t i = 0; i < kernel->delta.key_width; i++) {
        rest -= t->decay * state[i * kernel->delta.value_width + j] * t->unit[1][i];
    }
    return rest;
}

/* `state` is the one before the token, and the one after it follows. */
static void undo_token(const takt_kernel *kernel, operands v, const delta_token *t,
                       const double *state, double *dstate)
{
    size_t keys = kernel->delta.key_width;
    size_t values = kernel->delta.value_width;
    double dunit[2][TAKT_DELTA_KEY_WIDTH] = {{0}};
    for (size_t j = 0; j < values; j++) {
        double dy = v[3][t->gate * values + j] / sqrt((double)keys);
        double rest = rest_of(kernel, v + 5, t, state, j);
        double dupdate = 0;
        for (size_t i = 0, at = j; i < keys; i++, at += values) {
            dunit[0][i] += dy * state[keys * values + at];
            dstate[at] += dy * t->unit[0][i];
            dupdate += dstate[at] * t->unit[1][i];
        }
        double drest = v[0][t->at[2] + j] = dupdate * t->strength;
        v[1][t->gate] += dupdate * rest * t->strength * (1 - t->strength);
        for (size_t i = 0, at = j; i < keys; i++, at += values) {
            dunit[1][i] += dstate[at] * t->strength * rest - drest * t->decay * state[at];
            dstate[at] = t->decay * (dstate[at] - drest * t->unit[1][i]);
            v[2][t->gate] += dstate[at] * state[at];
        }
    }
    for (size_t which = 0; which < 2; which++) {
        double along = 0;
        for (size_t i = 0; i < keys; i++) {
            along += dunit[which][i] * t->unit[which][i];
        }
        for (size_t i = 0; i < keys; i++) {
            v[0][t->at[which] + i] +=
                (dunit[which][i] - along * t->unit[which][i]) * t->scale[which];
        }
    }
}

/* The backward pass does not use the states that it is given, and so checks them too. */
static double delta(const takt_kernel *kernel, operands v)
{
    size_t length = kernel->delta.length;
    size_t keys = kernel->delta.key_width;
    size_t values = kernel->delta.value_width;
    size_t size = keys * values;
    bool forward = kernel->kind == TAKT_KERNEL_DELTA;
    operands in = v + (forward ? 2 : 5);
    double *kept = v[1];
    double *states = kernel_case_memory((length + 2) * size * sizeof *states);
    double *dstate = states + (length + 1) * size;
    for (size_t head = 0; head < (size_t)kernel->delta.sequences * kernel->delta.heads; head++) {
        for (size_t position = 0; position < length; position++) {
            delta_token t = token_of(kernel, in, head, position);
            double *state = states + position * size;
            if (forward && position % TAKT_DELTA_CHUNK == 0) {
                memcpy(kept, state, size * sizeof *state);
                kept += size;
            }
            for (size_t j = 0; j < values; j++) {
                double update = t.strength * rest_of(kernel, in, &t, state, j);
                double y = 0;
                for (size_t i = 0, at = j; i < keys; i++, at += values) {
                    state[size + at] = t.decay * state[at] + t.unit[1][i] * update;
                    y += state[size + at] * t.unit[0][i] / sqrt((double)keys);
                }
                if (forward) {
                    v[0][t.gate * values + j] = y;
                }
            }
        }
        memset(dstate, 0, size * sizeof *dstate);
        for (size_t position = length; !forward && position-- > 0;) {
            delta_token t = token_of(kernel, in, head, position);
            undo_token(kernel, v, &t, states + position * size, dstate);
        }
    }
    return forward ? 0.5 : sqrt((double)values / (double)keys);
}

double kernel_reference_linear_attention(const kernel_case *test, double *const *exact)
{
    const takt_kernel *kernel = &test->kernel;
    if (kernel->kind < TAKT_KERNEL_DECAY) {
        return convolve(kernel, exact,
                        test->call.operands[kernel->kind == TAKT_KERNEL_CONVOLVE_BACKWARD ? 4 : 3]);
    }
    return kernel->kind < TAKT_KERNEL_DELTA ? decay(kernel, exact, test->call.operands[4])
                                            : delta(kernel, exact);
}
