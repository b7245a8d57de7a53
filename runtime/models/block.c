/* One block: a mixer, then a feed-forward part, each on a branch of the residual stream.
 *
 * A part has three calls, one for each pass, over fp32 [rows, hidden]. Forward writes y = f(x) +
 * addend, and backward writes dx = f'(dy) + addend, where the addend may be nothing. In a tensor
 * group both are this rank's share of a sum. The branch has all else: the norms before and after,
 * that sum, the multiplier and dropout. */
#include "runtime/models/attention.h"
#include "runtime/models/delta_net.h"
#include "runtime/models/mixture.h"
#include "runtime/models/mlp.h"
#include "runtime/models/tally.h"
#include "takt_features.h"

typedef struct branch {
    takt_role before_role, after_role;
    uint32_t stream;
    takt_decoder_norm before, after;
    takt_flow input, output;
    /* What the part reads and writes in the current pass. */
    takt_tensor source, result, addend;
    /* With fused kernels. The part starts and ends in products, which gain from these two: */
    bool adds_in_place;  /* the norm puts the addend where the result will be */
    bool copies_dy;      /* the output's gradient is copied, and so rounded once for all */
    takt_tensor dy_copy; /* if the branch after it has done that */
} branch;

static void drop(const takt_decoder_builder *b, const branch *at, takt_tensor y, takt_tensor x,
                 takt_tensor addend)
{
    takt_kernel kernel = {TAKT_KERNEL_DROPOUT, .dropout = {.sequences = b->info->sequences,
                                                           .length = b->length,
                                                           .first_position = b->at.sp * b->length,
                                                           .width = b->shape->hidden,
                                                           .stream = at->stream,
                                                           .probability = b->info->dropout,
                                                           .has_addend = addend.id != 0}};
    TAKT_DECODER_ADD(b, kernel, y, x, addend);
}

static void add(const takt_decoder_builder *b, takt_tensor y, takt_tensor x, takt_tensor addend)
{
    takt_kernel kernel = {TAKT_KERNEL_ADD,
                          .vector = {.count = (uint64_t)b->rows * b->shape->hidden}};
    TAKT_DECODER_ADD(b, kernel, y, x, addend);
}

/* Whether the part's result joins the residual stream as it is, but for a tensor group's sum. */
static bool is_bare(const takt_decoder_builder *b)
{
    const double multiplier = b->shape->residual_multiplier;
    return !b->family->has_norms_after && b->info->dropout == 0 &&
           (multiplier == 0 || multiplier == 1);
}

static void enter(const takt_decoder_builder *b, branch *at)
{
    at->source = at->input.value;
    at->addend = is_bare(b) && b->tp == 1 ? at->input.value : TAKT_DECODER_NOTHING;
    if (takt_decoder_fuses(b) && at->adds_in_place && at->addend.id) {
        at->addend = at->output.value;
        at->before =
            takt_decoder_normalize_and_copy(b, at->before_role, at->input.value, at->addend);
        at->source = at->before.y;
    } else if (!b->family->lacks_norms_before) {
        at->before = takt_decoder_normalize(b, at->before_role, 1, at->input.value);
        at->source = at->before.y;
    }
    at->result = b->family->has_norms_after ? takt_decoder_activation(b, b->shape->hidden)
                                            : at->output.value;
}

static void leave(const takt_decoder_builder *b, branch *at)
{
    takt_tensor y = at->result;
    if (at->addend.id) {
        return;
    }
    takt_decoder_sum_parts(b, y);
    if (b->family->has_norms_after) {
        at->after = takt_decoder_normalize(b, at->after_role, 1, y);
        y = at->after.y;
    }
    takt_decoder_scale(b, y, b->shape->residual_multiplier);
    if (b->info->dropout > 0) {
        drop(b, at, at->output.value, y, at->input.value);
    } else {
        add(b, at->output.value, y, at->input.value);
    }
}

/* Norms learn here rather than in the weight pass: it costs next to nothing, and lets go of two
 * activations. */
static void enter_back(const takt_decoder_builder *b, branch *at)
{
    const uint32_t hidden = b->shape->hidden;
    takt_tensor dy = at->output.gradient;
    if (b->info->dropout > 0) {
        dy = takt_decoder_activation(b, hidden);
        drop(b, at, dy, at->output.gradient, TAKT_DECODER_NOTHING);
    }
    at->source = dy = takt_decoder_scaled(b, dy, b->shape->residual_multiplier);
    if (b->family->has_norms_after) {
        at->source = takt_decoder_activation(b, hidden);
        takt_decoder_normalize_learn(b, &at->after, dy);
        takt_decoder_normalize_back(b, &at->after, at->source, dy, TAKT_DECODER_NOTHING);
    } else if (takt_decoder_fuses(b) && at->copies_dy) {
        at->source = at->dy_copy.id ? at->dy_copy : takt_decoder_copy(b, dy);
    }
    bool is_direct = b->family->lacks_norms_before && b->tp == 1;
    at->result = is_direct ? at->input.gradient : takt_decoder_activation(b, hidden);
    at->addend = is_direct ? at->output.gradient : TAKT_DECODER_NOTHING;
}

/* `earlier` is the branch that goes back next, or null. */
static void leave_back(const takt_decoder_builder *b, const branch *at, branch *earlier)
{
    takt_decoder_sum_parts(b, at->result);
    if (takt_decoder_fuses(b) && !b->family->lacks_norms_before && !b->info->adapts) {
        takt_tensor copy = TAKT_DECODER_NOTHING;
        if (earlier && is_bare(b)) {
            copy = earlier->dy_copy = takt_decoder_activation(b, b->shape->hidden);
        }
        takt_decoder_normalize_back_and_learn(b, &at->before, at->input.gradient, at->result,
                                              at->output.gradient, copy);
    } else if (!b->family->lacks_norms_before) {
        takt_decoder_normalize_learn(b, &at->before, at->result);
        takt_decoder_normalize_back(b, &at->before, at->input.gradient, at->result,
                                    at->output.gradient);
    } else if (!at->addend.id) {
        add(b, at->input.gradient, at->result, at->output.gradient);
    }
}

/* Makes the call of the builder's pass. */
#define DESCRIBE(part, state)                                                                      \
    (b->pass == TAKT_PASS_FORWARD ? part##_forward(b, state, at->result, at->source, at->addend)   \
     : b->pass == TAKT_PASS_INPUT ? part##_backward(b, state, at->result, at->source, at->addend)  \
                                  : part##_learn(b, state))

typedef union mixer {
    takt_attention attention;
    takt_delta_net delta_net;
} mixer;

static void mix(const takt_decoder_builder *b, const branch *at, mixer *state)
{
    switch (takt_family_mixer(b->shape, b->info->index - 1)) {
    case TAKT_MIXER_ATTENTION:
        DESCRIBE(takt_attention, &state->attention);
        break;
    case TAKT_MIXER_DELTA_NET:
        if (TAKT_WITH_LINEAR_ATTENTION) {
            DESCRIBE(takt_delta_net, &state->delta_net);
        }
        break;
    }
}

typedef union feed_forward {
    takt_mlp mlp;
    takt_experts experts;
} feed_forward;

static void feed(const takt_decoder_builder *b, const branch *at, feed_forward *state)
{
    switch (takt_family_feed_forward(b->shape, b->info->index - 1)) {
    case TAKT_FEED_FORWARD_MLP:
        DESCRIBE(takt_mlp, &state->mlp);
        break;
    case TAKT_FEED_FORWARD_EXPERTS:
        if (TAKT_WITH_EXPERTS) {
            DESCRIBE(takt_mixture, &state->experts);
        }
        break;
    }
}

/* A bias is written where the result will be, so no addend can wait there. */
static void choose_fusions(const takt_decoder_builder *b, branch *at, takt_role bias)
{
    at->copies_dy = true;
    at->adds_in_place = !b->family->lacks_norms_before && takt_decoder_tensor(b, bias).columns == 0;
}

void takt_decoder_block(takt_decoder_builder *b)
{
    const uint32_t hidden = b->shape->hidden;
    branch first = {TAKT_ROLE_MIXER_NORM, TAKT_ROLE_AFTER_MIXER_NORM, .stream = 2 * b->info->index};
    branch second = {TAKT_ROLE_MLP_NORM, TAKT_ROLE_AFTER_MLP_NORM, .stream = first.stream + 1};
    first.input = takt_layer_input(b->layer);
    second.output = takt_tally_output(b, first.input);
    first.output.value = takt_decoder_activation(b, hidden);
    first.output.gradient = takt_decoder_activation(b, hidden);
    second.input = first.output;
    if (takt_decoder_fuses(b)) {
        choose_fusions(b, &first, TAKT_ROLE_ATTENTION_OUTPUT_BIAS);
        if (takt_family_feed_forward(b->shape, b->info->index - 1) == TAKT_FEED_FORWARD_MLP) {
            choose_fusions(b, &second, TAKT_ROLE_DOWN_BIAS);
        }
    }
    mixer mixing;
    feed_forward feeding;

    enter(b, &first);
    mix(b, &first, &mixing);
    leave(b, &first);
    enter(b, &second);
    feed(b, &second, &feeding);
    leave(b, &second);

    b->pass = TAKT_PASS_INPUT;
    enter_back(b, &second);
    feed(b, &second, &feeding);
    leave_back(b, &second, &first);
    enter_back(b, &first);
    mix(b, &first, &mixing);
    leave_back(b, &first, NULL);
    takt_tally_back(b, first.input);

    b->pass = TAKT_PASS_WEIGHT;
    feed(b, &second, &feeding);
    mix(b, &first, &mixing);
}
