/* The embedding and the head. Both cut their matrix into slices of the vocabulary, so that swap
 * never needs it whole, and the head also cuts the tokens into runs, so that the logits are never
 * whole either. The cuts follow from the shape alone, since the bits depend on them.
 *
 * The head first moves the learnt rows together, and its kernels stop at their count.
 *
 * To learn q, the frozen model's prediction, the logits' gradient is p - q. That is the usual
 * p - target, less the frozen model's own q - target, which the plane "anchors" weighs. Its logits
 * are made again for the way back, so that they take no memory in between. */
#include <math.h>

#include "runtime/models/tally.h"

enum {
    /* A GPU is filled only by products of thousands of rows and columns. */
    SLICE_TOKENS = TAKT_FOR_GPU ? 16384 : 4096,
    MAX_SLICES = 64,
    RUN_LOGITS = 1 << (TAKT_FOR_GPU ? 27 : 23),
    LEAST_RUN_ROWS = TAKT_FOR_GPU ? 1024 : 256,
    /* From these sizes of the vocabulary on, only one slice of a run's logits exists at a time. */
    SWEPT_TOKENS = 1 << 16,  /* under a frozen head, where that costs nothing */
    REMADE_TOKENS = 1 << 18, /* under any other, which projects each slice twice */
    SWEPT_LOGITS = 1 << (TAKT_FOR_GPU ? 25 : 22)
};

typedef struct vocabulary {
    takt_role_tensor tensor;
    uint32_t first, slice_size, slice_count;
    takt_linear slices[MAX_SLICES];
} vocabulary;

/* One run of tokens on its way through the head. */
typedef struct run {
    takt_decoder_builder b; /* with the run's rows */
    takt_tensor normed, dnormed, targets, weights, running;
    takt_tensor logits[MAX_SLICES];
} run;

/* Cuts this rank's rows of the matrix into slices, and returns the spec of them all. */
static takt_weight_spec cut_slices(const takt_decoder_builder *b, takt_role role, vocabulary *v)
{
    v->tensor = takt_decoder_tensor(b, role);
    const takt_llama_shape *shape = b->shape;
    /* The first ranks of a tensor group take one token more, in their last slice. */
    uint32_t share = shape->vocab / b->tp;
    uint32_t extra = shape->vocab % b->tp;
    v->first = share * b->at.tp + (b->at.tp < extra ? b->at.tp : extra);
    v->slice_size = SLICE_TOKENS;
    while ((uint64_t)v->slice_size * MAX_SLICES < share) {
        v->slice_size *= 2;
    }
    v->slice_count = (share - 1) / v->slice_size + 1;
    return (takt_weight_spec){.name = v->tensor.name,
                              .rows = shape->vocab,
                              .columns = shape->hidden,
                              .first_row = v->first,
                              .row_count = share + (b->at.tp < extra),
                              .deviation = TAKT_DECODER_DEVIATION,
                              .split = true};
}

static uint32_t start_of(const vocabulary *v, uint32_t slice)
{
    return v->first + slice * v->slice_size;
}

static void declare_embedding(const takt_decoder_builder *b, vocabulary *v)
{
    takt_weight_spec spec = cut_slices(b, TAKT_ROLE_EMBEDDING, v);
    uint32_t end = spec.first_row + spec.row_count;
    for (uint32_t i = 0; i < v->slice_count; i++) {
        spec.first_row = start_of(v, i);
        spec.row_count = i + 1 < v->slice_count ? v->slice_size : end - spec.first_row;
        v->slices[i] = (takt_linear){takt_layer_weight(b->layer, &spec), .outputs = spec.row_count};
    }
}

/* A tied head has the embedding's weight, but an adapter of its own. */
static void declare_head(const takt_decoder_builder *b, vocabulary *v)
{
    takt_linear_spec spec = {
        cut_slices(b, b->shape->tied ? TAKT_ROLE_EMBEDDING : TAKT_ROLE_HEAD, v),
        TAKT_FAMILY_HEAD_MODULE, .is_head = true};
    takt_layer_linear_slices(b->layer, &spec, v->slice_size, v->slice_count, v->slices);
}

static takt_kernel embed_kernel(const takt_decoder_builder *b, const vocabulary *v, uint32_t slice,
                                takt_kernel_kind kind)
{
    return (takt_kernel){kind,
                         .embed = {.rows = b->rows,
                                   .width = b->shape->hidden,
                                   .first_token = start_of(v, slice),
                                   .count = v->slices[slice].outputs,
                                   .padding_token = b->shape->padding_token,
                                   .first = slice == 0,
                                   .has_padding = b->shape->has_padding},
                         .stored = kind == TAKT_KERNEL_EMBED ? v->slices[slice].weight.stored
                                                             : (takt_stored){0}};
}

void takt_decoder_embedding(takt_decoder_builder *b)
{
    vocabulary v;
    declare_embedding(b, &v);
    takt_tensor tokens = takt_decoder_own_tokens(b, takt_layer_tokens(b->layer));
    takt_flow output = takt_tally_output(b, (takt_flow){0});
    for (uint32_t i = 0; i < v.slice_count; i++) {
        TAKT_DECODER_ADD(b, embed_kernel(b, &v, i, TAKT_KERNEL_EMBED), output.value,
                         v.slices[i].weight.value, tokens);
    }
    takt_decoder_sum_parts(b, output.value);
    const double factor =
        b->family->scales_embedding ? sqrt(b->shape->hidden) : b->shape->embedding_multiplier;
    takt_decoder_scale(b, output.value, factor);
    b->pass = TAKT_PASS_WEIGHT;
    takt_tensor dy = takt_decoder_scaled(b, output.gradient, factor);
    for (uint32_t i = 0; i < v.slice_count; i++) {
        TAKT_DECODER_ADD(b, embed_kernel(b, &v, i, TAKT_KERNEL_EMBED_BACKWARD),
                         v.slices[i].weight.gradient, dy, tokens);
    }
}

static takt_kernel loss_kernel(const run *r, const vocabulary *v, uint32_t slice,
                               takt_kernel_kind kind)
{
    return (takt_kernel){kind, .loss = {.rows = r->b.rows,
                                        .first_token = start_of(v, slice),
                                        .count = v->slices[slice].outputs,
                                        .scale = 1,
                                        .first = slice == 0,
                                        .has_weights = true,
                                        .cap = (float)r->b.shape->logit_cap}};
}

static void join_parts(run *r)
{
    const takt_decoder_builder *b = &r->b;
    takt_collective parts = {TAKT_COLLECTIVE_ALL_GATHER, TAKT_GROUP_TENSOR,
                             takt_decoder_bytes(b->rows, 3),
                             .target = takt_decoder_activation(b, 3 * b->tp), .source = r->running};
    takt_layer_communicate(b->layer, b->pass, &parts);
    r->running = takt_decoder_activation(b, 3);
    takt_kernel join = {TAKT_KERNEL_LOSS_JOIN, .loss = {.rows = b->rows, .count = b->tp}};
    TAKT_DECODER_ADD(b, join, r->running, parts.target);
}

static takt_tensor project(const run *r, takt_linear *slice)
{
    takt_tensor logits = takt_decoder_activation(&r->b, slice->outputs);
    takt_linear_forward(r->b.layer, r->b.pass, slice, r->b.rows, logits, r->normed,
                        TAKT_DECODER_NOTHING);
    return logits;
}

static takt_tensor project_frozen(const run *frozen, const takt_linear *slice)
{
    takt_linear bare = takt_linear_without_adapter(slice);
    return project(frozen, &bare);
}

/* Every rank of a tensor group knows the loss, and the first one reports it. */
static void report(const run *r, const vocabulary *v, takt_tensor loss)
{
    const takt_decoder_builder *b = &r->b;
    takt_kernel sum = loss_kernel(r, v, 0, TAKT_KERNEL_LOSS_SUM);
    sum.loss.scale = b->at.tp == 0 ? sum.loss.scale : 0;
    do {
        sum.loss.label += b->info->tally_count > 0;
        TAKT_DECODER_ADD(b, sum, loss, r->running, r->weights);
        loss.offset += sizeof(double);
    } while (sum.loss.label < b->info->tally_count);
}

/* `frozen` is null without anchors. */
static void score(run *r, run *frozen, vocabulary *v, takt_tensor loss)
{
    const takt_decoder_builder *b = &r->b;
    r->running = takt_decoder_activation(b, 3);
    if (frozen) {
        frozen->running = takt_decoder_activation(b, 3);
    }
    for (uint32_t i = 0; i < v->slice_count; i++) {
        r->logits[i] = project(r, &v->slices[i]);
        TAKT_DECODER_ADD(b, loss_kernel(r, v, i, TAKT_KERNEL_LOSS_FOLD), r->running, r->logits[i],
                         r->targets);
        if (frozen) {
            TAKT_DECODER_ADD(b, loss_kernel(r, v, i, TAKT_KERNEL_LOSS_FOLD), frozen->running,
                             project_frozen(frozen, &v->slices[i]), r->targets);
        }
    }
    if (b->tp > 1) {
        join_parts(r);
    }
    if (b->tp > 1 && frozen) {
        join_parts(frozen);
    }
    report(r, v, loss);
}

static void anchor(const run *r, const run *frozen, const vocabulary *v, uint32_t slice)
{
    takt_tensor logits = project_frozen(frozen, &v->slices[slice]);
    takt_kernel negated = loss_kernel(r, v, slice, TAKT_KERNEL_LOSS_BACKWARD);
    negated.loss.scale = -1;
    TAKT_DECODER_ADD(&r->b, negated, logits, frozen->running, r->targets, frozen->weights);
    takt_kernel add = {TAKT_KERNEL_ADD,
                       .vector = {.count = (uint64_t)r->b.rows * v->slices[slice].outputs}};
    TAKT_DECODER_ADD(&r->b, add, r->logits[slice], r->logits[slice], logits);
}

/* Goes through the slices backwards, so that it starts with those that are still at hand. */
static void score_back(run *r, const run *frozen, vocabulary *v, bool learns)
{
    const takt_decoder_builder *b = &r->b;
    for (uint32_t i = v->slice_count; i-- > 0;) {
        if (b->shape->vocab >= REMADE_TOKENS) {
            r->logits[i] = project(r, &v->slices[i]);
        }
        TAKT_DECODER_ADD(b, loss_kernel(r, v, i, TAKT_KERNEL_LOSS_BACKWARD), r->logits[i],
                         r->running, r->targets, r->weights);
        if (frozen) {
            anchor(r, frozen, v, i);
        }
        takt_linear_backward(b->layer, &v->slices[i], r->dnormed, r->logits[i],
                             i + 1 == v->slice_count ? TAKT_DECODER_NOTHING : r->dnormed);
        if (learns) {
            takt_linear_learn(b->layer, b->pass, &v->slices[i], r->logits[i]);
        }
    }
}

/* A frozen head needs only the gradient of its input: the mean of its rows under the softmax, less
 * the target's row. The mean is summed as the slices go by, and fades as the softmax's sum grows.
 * The target's share is added apart, so that it is not the difference of two rounded numbers. */

static takt_kernel sweep_kernel(const run *r, const vocabulary *v, takt_kernel_kind kind)
{
    takt_kernel kernel = loss_kernel(r, v, 0, kind);
    kernel.loss.count = r->b.shape->hidden;
    return kernel;
}

static void sweep_slice(const run *r, vocabulary *v, uint32_t slice)
{
    const takt_decoder_builder *b = &r->b;
    takt_tensor logits = project(r, &v->slices[slice]);
    takt_tensor before = TAKT_DECODER_NOTHING;
    if (slice > 0) {
        takt_kernel copy = {TAKT_KERNEL_COPY, .vector = {.count = (uint64_t)3 * b->rows}};
        before = takt_decoder_activation(b, 3);
        TAKT_DECODER_ADD(b, copy, before, r->running);
    }
    TAKT_DECODER_ADD(b, loss_kernel(r, v, slice, TAKT_KERNEL_LOSS_FOLD), r->running, logits,
                     r->targets);
    if (slice > 0) {
        TAKT_DECODER_ADD(b, sweep_kernel(r, v, TAKT_KERNEL_LOSS_FADE), r->dnormed, r->running,
                         before);
    }
    takt_kernel softmax = loss_kernel(r, v, slice, TAKT_KERNEL_LOSS_BACKWARD);
    softmax.loss.skips_target = true;
    TAKT_DECODER_ADD(b, softmax, logits, r->running, r->targets, r->weights);
    takt_linear_backward(b->layer, &v->slices[slice], r->dnormed, logits,
                         slice > 0 ? r->dnormed : TAKT_DECODER_NOTHING);
}

static void end_sweep(run *r, const vocabulary *v, takt_tensor target_rows)
{
    const takt_decoder_builder *b = &r->b;
    if (b->tp > 1) {
        takt_tensor own = r->running;
        join_parts(r);
        TAKT_DECODER_ADD(b, sweep_kernel(r, v, TAKT_KERNEL_LOSS_FADE), r->dnormed, r->running, own);
    }
    TAKT_DECODER_ADD(b, sweep_kernel(r, v, TAKT_KERNEL_LOSS_TARGET), r->dnormed, r->running,
                     target_rows, r->weights);
}

static void sweep(run *r, run *frozen, vocabulary *v, takt_tensor loss)
{
    const takt_decoder_builder *b = &r->b;
    const uint64_t count = (uint64_t)b->rows * b->shape->hidden;
    takt_tensor target_rows = takt_decoder_activation(b, b->shape->hidden);
    r->running = takt_decoder_activation(b, 3);
    if (frozen) {
        frozen->running = takt_decoder_activation(b, 3);
        frozen->dnormed = takt_decoder_activation(b, b->shape->hidden);
        frozen->targets = r->targets;
    }
    for (uint32_t i = 0; i < v->slice_count; i++) {
        sweep_slice(r, v, i);
        if (frozen) {
            sweep_slice(frozen, v, i);
        }
        TAKT_DECODER_ADD(b, embed_kernel(b, v, i, TAKT_KERNEL_EMBED), target_rows,
                         v->slices[i].weight.value, r->targets);
    }
    end_sweep(r, v, target_rows);
    if (frozen) {
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {.count = count}};
        end_sweep(frozen, v, target_rows);
        TAKT_DECODER_ADD(b, add, r->dnormed, r->dnormed,
                         takt_decoder_scaled(b, frozen->dnormed, -1));
    }
    report(r, v, loss);
}

/* Which of this rank's rows are learnt; see TAKT_KERNEL_SELECT. */
typedef struct selection {
    takt_tensor count, picked, places;
} selection;

static selection select_rows(const takt_decoder_builder *b, takt_tensor weights)
{
    selection learnt = {.count = takt_layer_buffer(b->layer, sizeof(uint32_t))};
    learnt.picked = takt_decoder_activation(b, 1);
    learnt.places = takt_decoder_activation(b, 1);
    takt_kernel kernel = {TAKT_KERNEL_SELECT, .vector = {.count = b->rows}};
    TAKT_DECODER_ADD(b, kernel, learnt.count, learnt.picked, learnt.places, weights);
    return learnt;
}

/* Row i of the result is row order[i] of x, or zero. */
static takt_tensor reorder(const takt_decoder_builder *b, takt_tensor x, uint32_t width,
                           takt_tensor order)
{
    takt_tensor y = takt_decoder_activation(b, width);
    takt_kernel kernel = {TAKT_KERNEL_EMBED,
                          .embed = {b->rows, width, .count = b->rows, .first = true}};
    TAKT_DECODER_ADD(b, kernel, y, x, order);
    return y;
}

void takt_decoder_head(takt_decoder_builder *b)
{
    const takt_llama_shape *shape = b->shape;
    takt_flow input = takt_layer_input(b->layer);
    takt_decoder_norm norm = takt_decoder_normalize(b, TAKT_ROLE_FINAL_NORM, 1, input.value);
    vocabulary v;
    declare_head(b, &v);
    takt_tensor targets = takt_decoder_own_tokens(b, takt_layer_targets(b->layer));
    takt_tensor weights = takt_decoder_own_tokens(b, takt_layer_loss_weights(b->layer));
    selection learnt = select_rows(b, weights);
    takt_tensor normed = reorder(b, norm.y, shape->hidden, learnt.picked);
    /* This divides the logits, in far fewer places. */
    const double factor = shape->logit_divisor != 0 ? 1 / shape->logit_divisor : 1;
    takt_decoder_scale(b, normed, factor);
    run twin = {.normed = takt_layer_end_twins(b->layer, normed)};
    run *frozen = b->info->anchors ? &twin : NULL;
    if (frozen) {
        takt_tensor anchors =
            takt_layer_plane(b->layer, "anchors", takt_decoder_bytes(b->info->length, 1));
        twin.weights = reorder(b, takt_decoder_own_tokens(b, anchors), 1, learnt.picked);
    }
    takt_tensor dnormed = takt_decoder_activation(b, shape->hidden);
    takt_tensor loss = takt_layer_loss(b->layer);
    uint32_t run_rows = LEAST_RUN_ROWS;
    while ((uint64_t)2 * run_rows * (shape->vocab / b->tp) <= RUN_LOGITS) {
        run_rows *= 2;
    }
    const bool sweeps = shape->vocab >= SWEPT_TOKENS && takt_linear_is_frozen(b->layer, v.slices);
    run_rows =
        sweeps && v.slice_size < SWEPT_LOGITS / run_rows ? SWEPT_LOGITS / v.slice_size : run_rows;
    /* Logits that fit in one run wait for the backward passes like any activation. Otherwise each
     * run goes forward and back at once, all within the input pass. */
    bool whole = b->rows <= run_rows && !sweeps && shape->vocab < REMADE_TOKENS;
    run r = {.b = *b, .normed = normed, .dnormed = dnormed};
    r.targets = reorder(b, targets, 1, learnt.picked);
    r.weights = reorder(b, weights, 1, learnt.picked);
    for (uint32_t left = b->rows; left > 0; left -= r.b.rows) {
        r.b.rows = left < run_rows ? left : run_rows;
        takt_layer_count_rows(b->layer, learnt.count, b->rows - left);
        r.b.pass = whole ? TAKT_PASS_FORWARD : TAKT_PASS_INPUT;
        twin.b = r.b;
        if (sweeps) {
            sweep(&r, frozen, &v, loss);
        } else {
            score(&r, frozen, &v, loss);
            twin.b.pass = r.b.pass = TAKT_PASS_INPUT;
            score_back(&r, frozen, &v, !whole);
        }
        r.normed.offset += takt_decoder_bytes(r.b.rows, shape->hidden);
        twin.normed.offset = r.dnormed.offset = r.normed.offset;
        r.targets.offset += r.b.rows * sizeof(uint32_t);
        twin.weights.offset = r.weights.offset = r.targets.offset;
    }
    b->pass = TAKT_PASS_INPUT;
    dnormed = reorder(b, dnormed, shape->hidden, learnt.places);
    takt_decoder_sum_parts(b, dnormed);
    takt_decoder_scale(b, dnormed, factor);
    takt_decoder_normalize_learn(b, &norm, dnormed);
    takt_decoder_normalize_back(b, &norm, input.gradient, dnormed, TAKT_DECODER_NOTHING);
    takt_tally_score(b, input, loss);
    b->pass = TAKT_PASS_WEIGHT;
    for (uint32_t i = 0; whole && i < v.slice_count; i++) {
        takt_linear_learn(b->layer, b->pass, &v.slices[i], r.logits[i]);
    }
}
