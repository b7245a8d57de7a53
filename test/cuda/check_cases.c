/* The host's random cases, and shapes at the edges of the CUDA kernels' own tiles. */
#include <math.h>

#include "arena/size.h"
#include "runtime/app/cli/validate/experts_cases.h"
#include "test/cuda/check.h"

enum {
    SMALL_CASES = 12,
    LARGE_CASES = 2,
    PRODUCT_FACTOR = 4, /* products have more variants */

    TOKENS = 2048,
    HIDDEN = 2048,
    FFN = 8192,
    SLICE = 16384,
    TILE = 1 << 18
};

static float *floats(const kernel_case *test, unsigned operand)
{
    return test->call.operands[operand];
}

/* Gives random inputs the values that this kind needs. */
static kernel_case valid_case(takt_kernel kernel, uint64_t *state)
{
    takt_kernel_kind kind = kernel.kind;
    if (kind == TAKT_KERNEL_ATTENTION || kind == TAKT_KERNEL_ATTENTION_BACKWARD) {
        return kernel_case_of_attention(kernel, state);
    }
    if (kernel_case_is_linear_attention(kind)) {
        return kernel_case_of_linear_attention(kernel, state);
    }
    kernel_case test = experts_case_mend(kernel_case_of(kernel, state), state);
    bool embeds = kind == TAKT_KERNEL_EMBED || kind == TAKT_KERNEL_EMBED_BACKWARD;
    bool targets = kind == TAKT_KERNEL_LOSS_FOLD || kind == TAKT_KERNEL_LOSS_BACKWARD;
    for (size_t i = 0; (embeds || targets) && i < test.uses[2].bytes / sizeof(uint32_t); i++) {
        /* As in text, a few tokens are very common. */
        ((uint32_t *)test.call.operands[2])[i] = test_below(state, i % 4 ? 2 * SLICE : 8);
    }
    bool running = kind == TAKT_KERNEL_LOSS_SUM || kind == TAKT_KERNEL_LOSS_JOIN ||
                   kind == TAKT_KERNEL_LOSS_BACKWARD;
    for (size_t i = 0; running && i < test.uses[1].bytes / sizeof(float); i++) {
        floats(&test, 1)[i] = 3 * floats(&test, 1)[i] + 5;
    }
    for (size_t i = 0; kind == TAKT_KERNEL_CLIP && i < test.uses[1].bytes / sizeof(double); i++) {
        ((double *)test.call.operands[1])[i] = test_below(state, 1000) / 1e3;
    }
    if (kind == TAKT_KERNEL_LOSS_SUM) {
        *(double *)test.call.operands[0] = 2.5;
    } else if (kind == TAKT_KERNEL_ADAMW) {
        *(takt_clip_result *)test.call.operands[4] = (takt_clip_result){.factor = 1, .finite = 1};
        for (size_t i = 0; i < kernel.adamw.count; i++) {
            floats(&test, 2)[i] = fabsf(floats(&test, 2)[i]);
        }
    }
    return test;
}

static bool pick(const takt_kernel *kernels, size_t count, takt_kernel_kind kind, unsigned index,
                 uint64_t *state, kernel_case *test)
{
    for (size_t i = 0; i < count; i++) {
        bool backward =
            kind == TAKT_KERNEL_ATTENTION_BACKWARD && kernels[i].kind == TAKT_KERNEL_ATTENTION;
        if ((kernels[i].kind == kind || backward) && index-- == 0) {
            takt_kernel kernel = kernels[i];
            kernel.kind = kind;
            *test = valid_case(kernel, state);
            return true;
        }
    }
    return false;
}

static const takt_kernel edges[] = {
    {TAKT_KERNEL_MATMUL, .matmul = {64, 40, 72, false, true, true}},
    {TAKT_KERNEL_MATMUL, .matmul = {1, 1, 1, true, false, false}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, 1, 1, 1, 2}},
    {TAKT_KERNEL_ATTENTION, .attention = {2, 64, 2, 1, 64}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, 128, 2, 1, 128, true}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, 129, 4, 2, 62}},
    {TAKT_KERNEL_ATTENTION, .attention = {2, 65, 2, 2, 66}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, 161, 2, 1, 128}},
    {TAKT_KERNEL_ATTENTION, .attention = {2, 33, 3, 1, 130}},
    {TAKT_KERNEL_ATTENTION, .attention = {4, 200, 2, 1, 8, true}},
    {TAKT_KERNEL_ATTENTION, .attention = {3, 161, 1, 1, 66, true}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, 200, 2, 1, 8, .window = 70, .scale = 0.2F}},
    {TAKT_KERNEL_ATTENTION, .attention = {2, 70, 2, 1, 8, true, .window = 9, .cap = 2}},
    {TAKT_KERNEL_DELTA, .delta = {1, 65, 1, 1, TAKT_DELTA_KEY_WIDTH, 3}},
    {TAKT_KERNEL_DELTA_BACKWARD, .delta = {1, 65, 1, 1, TAKT_DELTA_KEY_WIDTH, 33}},
    {TAKT_KERNEL_EMBED_BACKWARD, .embed = {700, 130, 0, SLICE / 4}},
    {TAKT_KERNEL_NORM, .norm = {3, 4099, 1e-5F}},
    {TAKT_KERNEL_NORM_BACKWARD, .norm = {3, 4099}},
    {TAKT_KERNEL_LOSS_FOLD, .loss = {9, 1, 4099, 1, true}},
    {TAKT_KERNEL_LOSS_SUM, .loss = {777, 0, 1, 0.01}},
    {TAKT_KERNEL_SUM_SQUARES, .vector = {4500001}},
    {TAKT_KERNEL_CLIP, .clip = {1, 1, 0}},
    {TAKT_KERNEL_CLIP, .clip = {300, 8, 1}},
    {TAKT_KERNEL_CLIP, .clip = {7, 3, 100}},
    {TAKT_KERNEL_GATHER, .gather = {1, 1, 1, 9, 8}},
    {TAKT_KERNEL_GATHER, .gather = {4, 33, 16, 2112, 0, 16, 64}},
    {TAKT_KERNEL_GATHER, .gather = {37, 5, 7, 2000, 3, 41, 9}},
    {TAKT_KERNEL_GATHER, .gather = {3, 2, 1301, 4000, 1, 1302, 0}},
    {TAKT_KERNEL_LOSS_JOIN, .loss = {1, 0, 1}},
    {TAKT_KERNEL_LOSS_JOIN, .loss = {300, 0, 3}},
};

bool check_awkward_case(takt_kernel_kind kind, unsigned index, uint64_t *state, kernel_case *test)
{
    unsigned factor = kind == TAKT_KERNEL_MATMUL ? PRODUCT_FACTOR : 1;
    unsigned draws = factor * (SMALL_CASES + LARGE_CASES);
    if (index < draws) {
        *test = (index % 2 ? kernel_case_draw_packed
                           : kernel_case_draw)(kind, index >= factor * SMALL_CASES, state);
        return true;
    }
    return pick(edges, TAKT_COUNT_OF(edges), kind, index - draws, state, test);
}

static const takt_kernel model[] = {
    {TAKT_KERNEL_ZERO, .vector = {(uint64_t)FFN * HIDDEN}},
    {TAKT_KERNEL_COPY, .vector = {(uint64_t)FFN * HIDDEN}},
    {TAKT_KERNEL_ADD, .vector = {(uint64_t)FFN * HIDDEN}},
    {TAKT_KERNEL_MATMUL, .matmul = {TOKENS, 512, HIDDEN, false, true, false}},
    {TAKT_KERNEL_MATMUL, .matmul = {TOKENS, FFN, HIDDEN, false, true, false}},
    {TAKT_KERNEL_MATMUL, .matmul = {TOKENS, HIDDEN, FFN, false, false, false}},
    {TAKT_KERNEL_MATMUL, .matmul = {FFN, HIDDEN, TOKENS, true, false, true}},
    {TAKT_KERNEL_MATMUL, .matmul = {TOKENS, SLICE, HIDDEN, false, true, false}},
    {TAKT_KERNEL_EMBED, .embed = {TOKENS, HIDDEN, 0, SLICE, 0, true}},
    {TAKT_KERNEL_EMBED_BACKWARD, .embed = {TOKENS, HIDDEN, 0, SLICE}},
    {TAKT_KERNEL_NORM, .norm = {TOKENS, HIDDEN, 1e-5F}},
    {TAKT_KERNEL_NORM_BACKWARD, .norm = {TOKENS, HIDDEN, 0, true}},
    {TAKT_KERNEL_NORM_BACKWARD_WEIGHT, .norm = {TOKENS, HIDDEN}},
    {TAKT_KERNEL_ROTARY, .rotary = {1, TOKENS, 32, 64}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, TOKENS, 32, 8, 64}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, TOKENS, 16, 4, 128}},
    {TAKT_KERNEL_ATTENTION, .attention = {1, TOKENS, 32, 8, 64, true}},
    {TAKT_KERNEL_CONVOLVE, .convolve = {1, TOKENS, 6144, 4, true}},
    {TAKT_KERNEL_CONVOLVE_BACKWARD, .convolve = {1, TOKENS, 6144, 4, true}},
    {TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT, .convolve = {1, TOKENS, 6144, 4, true}},
    {TAKT_KERNEL_DECAY, .delta = {1, TOKENS, 32, 16, 128, 128}},
    {TAKT_KERNEL_DECAY_BACKWARD, .delta = {1, TOKENS, 32, 16, 128, 128}},
    {TAKT_KERNEL_DELTA, .delta = {1, TOKENS, 32, 16, 128, 128}},
    {TAKT_KERNEL_DELTA_BACKWARD, .delta = {1, TOKENS, 32, 16, 128, 128}},
    {TAKT_KERNEL_SWIGLU, .vector = {(uint64_t)TOKENS * FFN}},
    {TAKT_KERNEL_SWIGLU_BACKWARD, .vector = {(uint64_t)TOKENS * FFN}},
    {TAKT_KERNEL_DROPOUT, .dropout = {1, TOKENS, HIDDEN, 0, 3, 0.1F, true}},
    {TAKT_KERNEL_LOSS_FOLD, .loss = {TOKENS, 0, SLICE, 1, true}},
    {TAKT_KERNEL_LOSS_SUM, .loss = {TOKENS, 0, SLICE, 1}},
    {TAKT_KERNEL_LOSS_BACKWARD, .loss = {TOKENS, 0, SLICE, 1}},
    {TAKT_KERNEL_SUM_SQUARES, .vector = {TILE}},
    {TAKT_KERNEL_CLIP, .clip = {4200, 8, 1}},
    {TAKT_KERNEL_ADAMW, .adamw = {TILE, 0.9F, 0.1F, 0.95F, 0.05F, 0.99F, 0.01F, 1.7F, 1e-8F}},
    {TAKT_KERNEL_GATHER,
     .gather = {2, TOKENS, HIDDEN / 2, (uint64_t)TOKENS *HIDDEN, 0, HIDDEN / 2, HIDDEN}},
    {TAKT_KERNEL_LOSS_JOIN, .loss = {256, 0, 8}},
    {TAKT_KERNEL_SELECT, .vector = {TOKENS}},
    {TAKT_KERNEL_GROUPED, .matmul = {4 * TOKENS, 768, HIDDEN, false, true, .groups = 16, 16}},
    {TAKT_KERNEL_GROUPED, .matmul = {768, HIDDEN, 4 * TOKENS, true, .groups = 16, 16}},
    {TAKT_KERNEL_ROUTE, .route = {TOKENS, 128, 8}},
    {TAKT_KERNEL_ROUTE_BACKWARD, .route = {TOKENS, 128, 8}},
    {TAKT_KERNEL_COMBINE, .route = {TOKENS, 128, 4, HIDDEN}},
    {TAKT_KERNEL_GAINED_SWIGLU, .route = {TOKENS, 128, 8, 768}},
    {TAKT_KERNEL_GAINED_SWIGLU_BACKWARD, .route = {TOKENS, 128, 8, 768}},
    {TAKT_KERNEL_BALANCE, .route = {TOKENS, 128, .scale = 1}},
};

bool check_model_case(takt_kernel_kind kind, unsigned index, uint64_t *state, kernel_case *test)
{
    return pick(model, TAKT_COUNT_OF(model), kind, index, state, test);
}
