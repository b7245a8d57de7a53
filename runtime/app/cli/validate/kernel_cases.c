/* Random cases. Each draw is a statement of its own, since C leaves the order of initializers and
 * arguments open and the cases must be the same from every compiler. */
#include "runtime/app/cli/validate/kernel_cases.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/app/cli/validate/experts_cases.h"

static uint32_t below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)(kernel_case_random(state) % bound);
}

static uint32_t from(uint64_t *state, uint32_t least, uint32_t most)
{
    return least + below(state, most - least + 1);
}

static bool coin(uint64_t *state)
{
    return below(state, 2) == 1;
}

static float *floats(const kernel_case *test, unsigned operand, size_t *count)
{
    *count = test->uses[operand].bytes / sizeof(float);
    return test->call.operands[operand];
}

/* Moves an operand's values from between -1 and 1 to between these. */
static void stretch(const kernel_case *test, unsigned operand, float least, float most)
{
    size_t count = 0;
    float *values = floats(test, operand, &count);
    for (size_t i = 0; i < count; i++) {
        values[i] = least + (values[i] + 1) / 2 * (most - least);
    }
}

kernel_case kernel_case_of(takt_kernel kernel, uint64_t *state)
{
    kernel_case test = {.kernel = kernel, .call = {.seed = kernel_case_random(state), .step = 7}};
    takt_kernel_facts facts;
    if (!takt_probe_describe(&kernel, &facts)) {
        abort();
    }
    memcpy(test.uses, facts.uses, sizeof test.uses);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && test.uses[i].access; i++) {
        test.call.operands[i] = kernel_case_memory(test.uses[i].bytes);
        size_t count = 0;
        float *values = floats(&test, i, &count);
        for (size_t at = 0; at < count; at++) {
            values[at] = (float)(int32_t)kernel_case_random(state) * 0x1p-31F;
        }
    }
    return test;
}

static void *operand_of(const kernel_case *test, unsigned operand)
{
    if (!test->call.operands[operand]) {
        abort();
    }
    return test->call.operands[operand];
}

/* Some lie on either side of the slice. */
static void draw_tokens(const kernel_case *test, uint32_t first, uint32_t count, uint64_t *state)
{
    uint32_t *tokens = operand_of(test, 2);
    for (size_t i = 0; i < test->uses[2].bytes / sizeof *tokens; i++) {
        tokens[i] = from(state, first - 2, first + count + count / 4 + 1);
    }
}

static kernel_case draw_matmul(takt_kernel kernel, bool large, uint64_t *state)
{
    /* One size of a large case passes every block size. */
    uint32_t sizes[3];
    uint32_t longest = below(state, 3);
    for (uint32_t i = 0; i < 3; i++) {
        sizes[i] = !large         ? from(state, 1, 40)
                   : i == longest ? from(state, 500, 800)
                                  : from(state, 36, 110);
    }
    kernel.matmul.m = sizes[0];
    kernel.matmul.n = sizes[1];
    kernel.matmul.k = sizes[2];
    kernel.matmul.transpose_a = coin(state);
    kernel.matmul.transpose_b = coin(state);
    kernel.matmul.has_addend = coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    test.alias = kernel.matmul.has_addend && coin(state) ? 3 : 0;
    return test;
}

/* Examples of a few tokens, of about a tile, or of any length, as one sequence draws. */
static void draw_positions(const kernel_case *test, unsigned operand, uint32_t length,
                           uint64_t *state)
{
    uint32_t *positions = operand_of(test, operand);
    uint32_t longest = 1;
    uint32_t window = 0;
    uint32_t left = 0;
    for (size_t i = 0; i < test->uses[operand].bytes / sizeof *positions; i++, left--) {
        if (i % length == 0) {
            longest = (uint32_t[]){3, 40, length, length}[below(state, 4)];
            window = below(state, 4) == 0 ? below(state, length) : length;
            left = 0;
        }
        positions[i] = left == 0 ? 0 : positions[i - 1] + (positions[i - 1] < window);
        left = left == 0 ? from(state, 1, longest) : left;
    }
}

kernel_case kernel_case_of_attention(takt_kernel kernel, uint64_t *state)
{
    kernel_case test = kernel_case_of(kernel, state);
    if (kernel.attention.has_reach) {
        draw_positions(&test, kernel.kind == TAKT_KERNEL_ATTENTION ? 5 : 9, kernel.attention.length,
                       state);
    }
    if (kernel.kind == TAKT_KERNEL_ATTENTION) {
        stretch(&test, 2, -4, 4);
        return test;
    }
    stretch(&test, 6, -4, 4);
    kernel.kind = TAKT_KERNEL_ATTENTION;
    kernel_case forward = kernel_case_of(kernel, state);
    for (unsigned i = 2; i < 6; i++) {
        forward.call.operands[i] = test.call.operands[i + 4];
    }
    forward = kernel_case_run(&forward);
    test.call.operands[4] = forward.call.operands[0];
    test.call.operands[5] = forward.call.operands[1];
    return test;
}

static kernel_case draw_attention(takt_kernel kernel, bool large, uint64_t *state)
{
    bool wide = coin(state);
    kernel.attention.length = !large ? from(state, 1, 40)
                              : wide ? from(state, 60, 150)
                                     : from(state, 250, 400);
    kernel.attention.head_width = 2 * from(state, wide ? 15 : 1, wide ? 42 : 9);
    kernel.attention.sequences = large ? 1 : from(state, 1, 3);
    kernel.attention.kv_heads = from(state, 1, large && !wide ? 1 : 3);
    kernel.attention.heads = kernel.attention.kv_heads * from(state, 1, large ? 2 : 3);
    if (kernel.attention.has_reach && coin(state)) {
        kernel.attention.window = coin(state) ? from(state, 1, kernel.attention.length) : 0;
        kernel.attention.scale = coin(state) ? 1.5F / (float)(kernel.attention.head_width + 4) : 0;
        kernel.attention.cap = coin(state) ? (float)from(state, 1, 5) : 0;
    }
    return kernel_case_of_attention(kernel, state);
}

/* Most decays are near 1, so that a state lasts beyond its chunk. Some are tiny, or 0. */
static void draw_decays(const kernel_case *test, unsigned operand, uint64_t *state)
{
    size_t count = 0;
    float *decays = floats(test, operand, &count);
    stretch(test, operand, 0.97F, 1);
    for (size_t i = 0; i < count; i++) {
        uint32_t draw = below(state, 150);
        decays[i] *= draw < 3 ? (float[]){0, 1e-9F, 0.3F}[draw] : 1;
    }
}

kernel_case kernel_case_of_linear_attention(takt_kernel kernel, uint64_t *state)
{
    kernel_case test = kernel_case_of(kernel, state);
    if (kernel.kind < TAKT_KERNEL_DECAY && kernel.convolve.has_positions) {
        draw_positions(&test, kernel.kind == TAKT_KERNEL_CONVOLVE_BACKWARD ? 4 : 3,
                       kernel.convolve.length, state);
    } else if (kernel.kind == TAKT_KERNEL_DECAY) {
        stretch(&test, 1, -8, 3);
        if (kernel.delta.has_positions) {
            draw_positions(&test, 4, kernel.delta.length, state);
        }
    } else if (kernel.kind == TAKT_KERNEL_DECAY_BACKWARD) {
        stretch(&test, 3, -14, 25);
    } else if (kernel.kind == TAKT_KERNEL_DELTA) {
        draw_decays(&test, 4, state);
    } else if (kernel.kind == TAKT_KERNEL_DELTA_BACKWARD) {
        draw_decays(&test, 7, state);
        kernel.kind = TAKT_KERNEL_DELTA;
        kernel_case forward = kernel_case_of(kernel, state);
        memcpy(&forward.call.operands[2], &test.call.operands[5], 3 * sizeof(void *));
        test.call.operands[4] = kernel_case_run(&forward).call.operands[1];
    }
    return test;
}

static kernel_case draw_convolve(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.convolve.sequences = from(state, 1, 3);
    kernel.convolve.length = rows / kernel.convolve.sequences + 1;
    kernel.convolve.width = width;
    kernel.convolve.taps = from(state, 1, TAKT_CONVOLVE_TAPS);
    return kernel_case_of_linear_attention(kernel, state);
}

static kernel_case draw_delta(takt_kernel kernel, bool large, uint64_t *state)
{
    bool decays = kernel.kind < TAKT_KERNEL_DELTA;
    kernel.delta.sequences = large ? 1 : from(state, 1, 2);
    kernel.delta.length = large ? from(state, 120, 200) : from(state, 1, 80);
    kernel.delta.key_heads = decays ? from(state, 1, large ? 60 : 20) : from(state, 1 + large, 2);
    kernel.delta.heads = kernel.delta.key_heads * from(state, 1, 2);
    kernel.delta.key_width = from(state, large ? 17 : 6, large ? 40 : 18);
    kernel.delta.value_width = from(state, large ? 17 : 1, large ? 70 : 18);
    return kernel_case_of_linear_attention(kernel, state);
}

static kernel_case draw_embed(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.embed.rows = rows;
    kernel.embed.width = width;
    kernel.embed.first_token = from(state, 2, 1000);
    kernel.embed.count = from(state, 1, 20);
    kernel.embed.padding_token = kernel.embed.first_token + from(state, 0, 1);
    kernel.embed.has_padding = coin(state);
    kernel.embed.first = coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    draw_tokens(&test, kernel.embed.first_token, kernel.embed.count, state);
    return test;
}

static kernel_case draw_norm(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.norm.rows = rows;
    kernel.norm.width = width;
    kernel.norm.epsilon = 0.01F;
    kernel.norm.has_addend = kernel.kind == TAKT_KERNEL_NORM_BACKWARD && coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    test.alias = kernel.norm.has_addend && coin(state) ? 5 : 0;
    return test;
}

static kernel_case draw_rotary(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.rotary.sequences = from(state, 1, 3);
    kernel.rotary.length = rows / kernel.rotary.sequences + 1;
    kernel.rotary.head_width = 2 * from(state, 1, 40);
    kernel.rotary.heads = width / kernel.rotary.head_width + 1;
    kernel.rotary.inverse = coin(state);
    if (kernel.rotary.has_positions && coin(state)) {
        kernel.rotary.still_width = 2 * below(state, kernel.rotary.head_width / 2);
    }
    kernel_case test = kernel_case_of(kernel, state);
    if (kernel.rotary.has_positions) {
        draw_positions(&test, 2, kernel.rotary.length, state);
    }
    return test;
}

static kernel_case draw_dropout(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.dropout.sequences = from(state, 1, 3);
    kernel.dropout.length = rows / kernel.dropout.sequences + 1;
    kernel.dropout.width = width;
    kernel.dropout.first_position = from(state, 0, 99);
    kernel.dropout.stream = from(state, 0, 99);
    kernel.dropout.probability = (float)from(state, 0, 6) / 10;
    kernel.dropout.has_addend = coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    test.call.first_sequence = from(state, 0, 99);
    test.alias = from(state, 0, 1);
    return test;
}

/* A share of them, which may be none or all, is 0. */
static void draw_weights(const kernel_case *test, unsigned operand, uint64_t *state)
{
    size_t count = 0;
    float *weights = floats(test, operand, &count);
    uint32_t zeros = below(state, 5);
    for (size_t i = 0; i < count; i++) {
        weights[i] = below(state, 4) < zeros ? 0 : weights[i] + 1.5F;
    }
}

static kernel_case draw_loss(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.loss.rows = rows;
    kernel.loss.count = width;
    kernel.loss.first_token = from(state, 2, 1000);
    kernel.loss.scale = 0.7;
    kernel.loss.first = coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    stretch(&test, kernel.kind == TAKT_KERNEL_LOSS_FOLD ? 0 : 1, 3, 9);
    if (kernel.kind == TAKT_KERNEL_LOSS_SUM) {
        *(double *)operand_of(&test, 0) = 2.5;
    } else {
        stretch(&test, kernel.kind == TAKT_KERNEL_LOSS_FOLD ? 1 : 0, -20, 6);
        draw_tokens(&test, kernel.loss.first_token, width, state);
    }
    if (kernel.loss.has_weights) {
        draw_weights(&test, kernel.kind == TAKT_KERNEL_LOSS_SUM ? 2 : 3, state);
        test.call.learnt_tokens = 2.75;
    }
    if (kernel.kind == TAKT_KERNEL_LOSS_SUM && kernel.loss.has_weights && coin(state)) {
        float *labels = operand_of(&test, 2);
        for (uint32_t row = 0; row < rows; row++) {
            labels[row] = (float)below(state, 4);
        }
        test.kernel.loss.label = 2;
    }
    return test;
}

/* Each row has a maximum, a sum and a target's logit that could belong together. */
static void draw_running(const kernel_case *test, unsigned operand, float least_maximum)
{
    float *running = operand_of(test, operand);
    for (size_t row = 0; row < test->kernel.loss.rows; row++, running += 3) {
        running[0] += least_maximum + 1;
        running[1] += 2;
        running[2] = running[0] - 1 - running[2];
    }
}

static kernel_case draw_sweep(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.loss.rows = rows;
    kernel.loss.count = width;
    kernel.loss.scale = 0.7;
    kernel.loss.cap = coin(state) ? 5 : 0;
    kernel.loss.has_weights = kernel.kind == TAKT_KERNEL_LOSS_TARGET && coin(state);
    kernel_case test = kernel_case_of(kernel, state);
    draw_running(&test, 1, 2);
    if (kernel.kind == TAKT_KERNEL_LOSS_FADE) {
        draw_running(&test, 2, 0);
    } else if (kernel.loss.has_weights) {
        draw_weights(&test, 3, state);
        test.call.learnt_tokens = 2.75;
    }
    return test;
}

static kernel_case draw_adamw(takt_kernel kernel, uint32_t count, uint64_t *state)
{
    kernel = (takt_kernel){kernel.kind, .adamw = {count, 0.9F, 0.1F, 0.95F, 0.05F, 0.99F, 0.3F,
                                                  1.7F, 0.01F, .scheduled = false}};
    kernel_case test = kernel_case_of(kernel, state);
    /* Most cases take some of those numbers from the step, as training does. */
    test.call.rates = (takt_step_rates){0.99F, 0.3F, 1.7F};
    if (count % 4 > 0) {
        test.kernel.adamw.scheduled = true;
        test.kernel.adamw.step_size = test.kernel.adamw.root_scale = 0;
    }
    if (count % 3 > 0) {
        test.kernel.adamw.decays = true;
        test.kernel.adamw.keep = 0;
    }
    stretch(&test, 2, 0, 1);
    *(takt_clip_result *)operand_of(&test, 4) =
        (takt_clip_result){.factor = 0.6F, .finite = below(state, 4) > 0};
    return test;
}

static kernel_case draw_vector(takt_kernel kernel, uint32_t count, uint64_t *state)
{
    kernel.vector.count = count;
    kernel_case test = kernel_case_of(kernel, state);
    if (kernel.kind == TAKT_KERNEL_ADD) {
        test.alias = from(state, 0, 2);
    } else if (kernel.kind == TAKT_KERNEL_SWIGLU || kernel.kind == TAKT_KERNEL_SWIGLU_BACKWARD) {
        stretch(&test, kernel.kind == TAKT_KERNEL_SWIGLU ? 1 : 3, -9, 9);
    } else if (kernel.kind == TAKT_KERNEL_SELECT) {
        draw_weights(&test, 3, state);
    }
    return test;
}

static kernel_case draw_widen(takt_kernel kernel, uint32_t pairs, uint64_t *state)
{
    kernel.vector.count = (uint64_t)2 * pairs;
    kernel_case test = kernel_case_of(kernel, state);
    for (size_t at = 0; at < kernel.vector.count; at++) {
        /* Finite, of either sign, and near 1. */
        uint16_t half = (uint16_t)(0x3e00 | (kernel_case_random(state) & 0x81ff));
        memcpy((uint16_t *)operand_of(&test, 1) + at, &half, sizeof half);
    }
    return test;
}

static kernel_case draw_join(takt_kernel kernel, uint32_t rows, uint64_t *state)
{
    kernel.loss.rows = rows;
    kernel.loss.count = from(state, 1, 8);
    kernel_case test = kernel_case_of(kernel, state);
    stretch(&test, 1, 3, 9);
    /* A row's target lies in one part. */
    float *parts = operand_of(&test, 1);
    for (size_t at = 0; at < (size_t)rows * kernel.loss.count; at++) {
        parts[3 * at + 2] = at / rows == at % rows % kernel.loss.count ? parts[3 * at + 2] : 0;
    }
    return test;
}

static kernel_case draw_clip(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.clip.square_count = width;
    kernel.clip.loss_count = rows;
    kernel.clip.limit = (float)from(state, 0, 9);
    kernel_case test = kernel_case_of(kernel, state);
    for (uint32_t i = 0; i < width + rows; i++) {
        ((double *)operand_of(&test, 1))[i] = from(state, 1, 1000) / 1e3;
    }
    return test;
}

static kernel_case draw_gather(takt_kernel kernel, uint32_t rows, uint32_t width, uint64_t *state)
{
    kernel.gather.rows = rows;
    kernel.gather.columns = from(state, 1, 3);
    kernel.gather.width = width;
    kernel.gather.first = from(state, 0, 9);
    kernel.gather.row_stride = width + from(state, 0, 2);
    kernel.gather.column_stride = rows * kernel.gather.row_stride;
    kernel.gather.count = kernel.gather.first + kernel.gather.columns * kernel.gather.column_stride;
    return kernel_case_of(kernel, state);
}

static kernel_case draw(takt_kernel kernel, bool large, uint64_t *state)
{
    uint32_t width = large ? from(state, 200, 1300) : from(state, 1, 70);
    uint32_t rows = large ? 110000 / width : from(state, 1, 9);
    switch (kernel.kind) {
    case TAKT_KERNEL_MATMUL:
        return draw_matmul(kernel, large, state);
    case TAKT_KERNEL_ATTENTION:
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        return draw_attention(kernel, large, state);
    case TAKT_KERNEL_EMBED:
    case TAKT_KERNEL_EMBED_BACKWARD:
        return draw_embed(kernel, rows, width, state);
    case TAKT_KERNEL_NORM:
    case TAKT_KERNEL_NORM_BACKWARD:
    case TAKT_KERNEL_NORM_BACKWARD_WEIGHT:
        return draw_norm(kernel, rows, width, state);
    case TAKT_KERNEL_ROTARY:
        return draw_rotary(kernel, rows, width, state);
    case TAKT_KERNEL_DROPOUT:
        return draw_dropout(kernel, rows, width, state);
    case TAKT_KERNEL_LOSS_FOLD:
    case TAKT_KERNEL_LOSS_SUM:
    case TAKT_KERNEL_LOSS_BACKWARD:
        return draw_loss(kernel, rows, width, state);
    case TAKT_KERNEL_ADAMW:
        return draw_adamw(kernel, rows * width, state);
    case TAKT_KERNEL_CONVOLVE:
    case TAKT_KERNEL_CONVOLVE_BACKWARD:
    case TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT:
        return draw_convolve(kernel, rows, width, state);
    case TAKT_KERNEL_DECAY:
    case TAKT_KERNEL_DECAY_BACKWARD:
    case TAKT_KERNEL_DELTA:
    case TAKT_KERNEL_DELTA_BACKWARD:
        return draw_delta(kernel, large, state);
    case TAKT_KERNEL_LOSS_FADE:
    case TAKT_KERNEL_LOSS_TARGET:
        return draw_sweep(kernel, rows, width, state);
    case TAKT_KERNEL_LOSS_JOIN:
        return draw_join(kernel, rows, state);
    case TAKT_KERNEL_CLIP:
        return draw_clip(kernel, rows, width, state);
    case TAKT_KERNEL_GATHER:
        return draw_gather(kernel, rows, width, state);
    case TAKT_KERNEL_SCALE:
        kernel.scale.count = (uint64_t)rows * width;
        kernel.scale.factor = (float)from(state, 1, 40) / 7;
        return kernel_case_of(kernel, state);
    case TAKT_KERNEL_WIDEN:
        return draw_widen(kernel, rows * width, state);
    case TAKT_KERNEL_ZERO:
    case TAKT_KERNEL_COPY:
    case TAKT_KERNEL_ADD:
    case TAKT_KERNEL_SWIGLU:
    case TAKT_KERNEL_SWIGLU_BACKWARD:
    case TAKT_KERNEL_SUM_SQUARES:
    case TAKT_KERNEL_SELECT:
        return draw_vector(kernel, rows * width, state);
    case EXPERTS_KINDS:
        kernel = experts_kernel_draw(kernel.kind, large, state);
        return experts_case_mend(kernel_case_of(kernel, state), state);
    case TAKT_KERNEL_CUSTOM:
    case TAKT_KERNEL_QUANTISE:
        break;
    }
    abort();
}

kernel_case kernel_case_draw(takt_kernel_kind kind, bool large, uint64_t *state)
{
    return draw((takt_kernel){.kind = kind}, large, state);
}

kernel_case kernel_case_draw_packed(takt_kernel_kind kind, bool large, uint64_t *state)
{
    takt_kernel kernel = {.kind = kind};
    if (kind == TAKT_KERNEL_ROTARY) {
        kernel.rotary.has_positions = true;
    } else if (kind == TAKT_KERNEL_ATTENTION || kind == TAKT_KERNEL_ATTENTION_BACKWARD) {
        kernel.attention.has_reach = true;
    } else if (kind >= TAKT_KERNEL_CONVOLVE && kind < TAKT_KERNEL_DECAY) {
        kernel.convolve.has_positions = true;
    } else if (kind == TAKT_KERNEL_DECAY) {
        kernel.delta.has_positions = true;
    } else if (kind == TAKT_KERNEL_LOSS_SUM || kind == TAKT_KERNEL_LOSS_BACKWARD) {
        kernel.loss.has_weights = true;
    } else if (kind == TAKT_KERNEL_SWIGLU || kind == TAKT_KERNEL_SWIGLU_BACKWARD) {
        kernel.vector.is_gelu = coin(state);
        kernel.vector.is_sigmoid = !kernel.vector.is_gelu;
    }
    if (kind == TAKT_KERNEL_LOSS_FOLD || (kind == TAKT_KERNEL_LOSS_BACKWARD && coin(state))) {
        kernel.loss.cap = (float)from(state, 2, 9);
    }
    if (kind == TAKT_KERNEL_LOSS_BACKWARD) {
        kernel.loss.skips_target = coin(state);
    }
    return draw(kernel, large, state);
}

static bool is_total(takt_kernel_kind kind, unsigned operand)
{
    return kind == TAKT_KERNEL_LOSS_SUM || kind == TAKT_KERNEL_SUM_SQUARES ||
           (kind == TAKT_KERNEL_BALANCE && operand == 0);
}

size_t kernel_case_result_count(const kernel_case *test, unsigned operand)
{
    if (test->uses[operand].access < TAKT_ACCESS_WRITE) {
        return 0;
    }
    return is_total(test->kernel.kind, operand)    ? 1
           : test->kernel.kind == TAKT_KERNEL_CLIP ? 4
                                                   : test->uses[operand].bytes / sizeof(float);
}

double kernel_case_result(const kernel_case *test, unsigned operand, size_t at)
{
    const void *output = test->call.operands[operand];
    if (test->kernel.kind == TAKT_KERNEL_CLIP) {
        const takt_clip_result *clip = output;
        return (double[]){clip->loss, clip->norm, clip->factor, clip->finite}[at];
    }
    if (test->kernel.kind == TAKT_KERNEL_SELECT ||
        (test->kernel.kind == TAKT_KERNEL_ROUTE && operand != 0 && operand != 3)) {
        return ((const int32_t *)output)[at];
    }
    return is_total(test->kernel.kind, operand) ? *(const double *)output
                                                : ((const float *)output)[at];
}

bool kernel_case_follows_dtype(takt_kernel_kind kind)
{
    takt_kernel_facts facts;
    (void)takt_probe_describe(&(takt_kernel){.kind = kind}, &facts);
    return facts.follows_dtype;
}
