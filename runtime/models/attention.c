#include "runtime/models/attention.h"

#include <math.h>

#include "runtime/models/shape.h"

enum {
    Q,
    K,
    V,
    PROJECTIONS
};

static int projection_count(const takt_attention *a)
{
    return TAKT_FOR_GPU && a->is_joined ? 1 : PROJECTIONS;
}

static void rotate(const takt_decoder_builder *b, const takt_attention *a,
                   const takt_tensor *tensors, bool inverse)
{
    for (int i = Q; a->table.id && i <= K && i < projection_count(a); i++) {
        uint32_t heads = takt_decoder_spread_heads(b, a->heads[i]);
        takt_kernel kernel = {
            TAKT_KERNEL_ROTARY,
            .rotary = {b->info->sequences, b->info->length, heads, b->shape->head_width, inverse,
                       .has_positions = true,
                       .still_width = b->shape->head_width - takt_shape_rotated_width(b->shape)}};
        if (projection_count(a) == 1) {
            kernel.fused = true;
            kernel.rotary.heads += a->heads[K];
            kernel.rotary.still_heads = a->heads[V];
        }
        TAKT_DECODER_ADD(b, kernel, tensors[i], a->table, a->positions);
    }
}

static takt_kernel attention_kernel(const takt_decoder_builder *b, const takt_attention *a,
                                    takt_kernel_kind kind)
{
    const takt_llama_shape *shape = b->shape;
    const bool slides = takt_family_layer(shape, b->info->index - 1) & TAKT_LAYER_SLIDES &&
                        shape->sliding_window < b->info->length;
    const double scale =
        shape->query_scalar ? 1 / sqrt(shape->query_scalar) : shape->attention_multiplier;
    return (takt_kernel){kind,
                         .attention = {b->info->sequences, b->info->length,
                                       takt_decoder_spread_heads(b, a->heads[Q]),
                                       takt_decoder_spread_heads(b, a->heads[K]), shape->head_width,
                                       .has_reach = true,
                                       .window = slides ? shape->sliding_window : 0,
                                       .scale = (float)scale, .cap = (float)shape->attention_cap},
                         .fused = a->is_joined};
}

/* A buffer for whole sequences of what this rank gets of these heads. */
static takt_tensor spread_buffer(const takt_decoder_builder *b, uint32_t heads, uint32_t width)
{
    return takt_decoder_activation(b, b->sp * takt_decoder_spread_heads(b, heads) * width);
}

/* A norm over a whole projection needs the heads of all ranks of a tensor group. */
static takt_tensor all_heads(const takt_decoder_builder *b, takt_tensor x, uint32_t width)
{
    if (b->tp == 1) {
        return x;
    }
    takt_collective gather = {TAKT_COLLECTIVE_ALL_GATHER, TAKT_GROUP_TENSOR,
                              takt_decoder_bytes(b->rows, width),
                              .target = takt_decoder_activation(b, b->tp * width), .source = x};
    takt_layer_communicate(b->layer, b->pass, &gather);
    return takt_decoder_transpose(b, gather.target, b->tp, b->rows, width);
}

static takt_tensor own_heads(const takt_decoder_builder *b, takt_tensor x, uint32_t width)
{
    const uint64_t whole = (uint64_t)b->tp * width;
    takt_decoder_view view = {b->rows, 1, width, b->rows * whole, (uint64_t)b->at.tp * width,
                              whole,   0};
    return b->tp == 1 ? x : takt_decoder_gather(b, x, view);
}

static takt_tensor normalize(const takt_decoder_builder *b, takt_attention *a, int i, takt_tensor x)
{
    const takt_role role = i == Q ? TAKT_ROLE_QUERY_NORM : TAKT_ROLE_KEY_NORM;
    const uint32_t width = a->heads[i] * b->shape->head_width;
    if (b->family->qk_norms == TAKT_QK_NORMS_HEADS) {
        a->norms[i] = takt_decoder_normalize(b, role, a->heads[i], x);
        return a->norms[i].y;
    }
    a->norms[i] = takt_decoder_normalize(b, role, 1, all_heads(b, x, width));
    return own_heads(b, a->norms[i].y, width);
}

static takt_tensor normalize_back(const takt_decoder_builder *b, const takt_attention *a, int i,
                                  takt_tensor dy)
{
    const uint32_t width = a->heads[i] * b->shape->head_width;
    if (b->family->qk_norms == TAKT_QK_NORMS_HEADS) {
        return takt_decoder_normalize_heads_back(b, &a->norms[i], dy);
    }
    dy = all_heads(b, dy, width);
    takt_tensor dx = takt_decoder_activation(b, b->tp * width);
    takt_decoder_normalize_learn(b, &a->norms[i], dy);
    takt_decoder_normalize_back(b, &a->norms[i], dx, dy, TAKT_DECODER_NOTHING);
    return own_heads(b, dx, width);
}

/* A gated head's projection is its query and then its gate. Returns all the queries. */
static takt_tensor split_gates(const takt_decoder_builder *b, takt_attention *a, takt_tensor both)
{
    const uint32_t heads = b->rows * a->heads[Q];
    const uint32_t width = b->shape->head_width;
    takt_decoder_view view = {heads, 1, width, (uint64_t)2 * heads * width, 0, (uint64_t)2 * width,
                              0};
    takt_tensor queries = takt_decoder_gather(b, both, view);
    view.first = width;
    a->gates = takt_decoder_gather(b, both, view);
    return queries;
}

static takt_kernel gate_kernel(const takt_decoder_builder *b, const takt_attention *a,
                               takt_kernel_kind kind)
{
    return (takt_kernel){
        kind, .vector = {.count = (uint64_t)b->rows * a->out.linear.inputs, .is_sigmoid = true}};
}

/* The gradient of the projection. `both` already has that of the gates, as its second half. */
static takt_tensor join_gates(const takt_decoder_builder *b, const takt_attention *a,
                              takt_tensor both, takt_tensor dqueries)
{
    takt_kernel copy = {TAKT_KERNEL_COPY,
                        .vector = {.count = (uint64_t)b->rows * a->out.linear.inputs}};
    TAKT_DECODER_ADD(b, copy, both, dqueries);
    return takt_decoder_transpose(b, both, 2, b->rows * a->heads[Q], b->shape->head_width);
}

/* Only if the projections go to attention as they are, but for their rotation. */
static bool may_join(const takt_decoder_builder *b, const takt_attention *a)
{
    takt_kernel attention = attention_kernel(b, a, TAKT_KERNEL_ATTENTION);
    return !b->family->qk_norms && !b->family->gates_attention && b->sp == 1 &&
           takt_attention_may_fuse(&attention);
}

void takt_attention_forward(const takt_decoder_builder *b, takt_attention *a, takt_tensor y,
                            takt_tensor x, takt_tensor addend)
{
    static const takt_role roles[PROJECTIONS] = {TAKT_ROLE_QUERY, TAKT_ROLE_KEY, TAKT_ROLE_VALUE};
    const takt_llama_shape *shape = b->shape;
    const uint32_t keys = shape->kv_heads * shape->head_width;
    *a = (takt_attention){
        .heads = {shape->heads / b->tp, shape->kv_heads / b->tp, shape->kv_heads / b->tp}};
    const bool joins = takt_decoder_fuses(b) && may_join(b, a);
    if (b->family->fuses) {
        const uint32_t rows[PROJECTIONS] = {shape->heads * shape->head_width, keys, keys};
        takt_decoder_declare_fused(b, TAKT_ROLE_QKV, PROJECTIONS, rows, a->projections);
    }
    for (int i = Q; joins && !b->family->fuses && i < PROJECTIONS; i++) {
        a->projections[i] = takt_decoder_declare(b, roles[i], roles[i] + 1, false);
    }
    a->is_joined = joins && takt_decoder_join(b, a->projections, PROJECTIONS);
    for (int i = Q; i < projection_count(a); i++) {
        if (!joins && !b->family->fuses) {
            a->projections[i] = takt_decoder_declare(b, roles[i], roles[i] + 1, false);
        }
        takt_tensor projected = takt_decoder_activation(b, a->projections[i].linear.outputs);
        takt_decoder_forward(b, &a->projections[i], projected, x, TAKT_DECODER_NOTHING);
        if (b->family->gates_attention && i == Q) {
            projected = split_gates(b, a, projected);
        }
        if (b->family->qk_norms && i != V) {
            projected = normalize(b, a, i, projected);
        }
        a->values[i] = takt_decoder_spread(b, projected, a->heads[i]);
    }
    if (!(takt_family_layer(shape, b->info->index - 1) & TAKT_LAYER_UNROTATED)) {
        a->table = takt_decoder_rotary_table(b);
    }
    a->positions = takt_layer_positions(b->layer);
    rotate(b, a, a->values, false);
    a->log_sum = spread_buffer(b, a->heads[Q], 1);
    a->mixed = spread_buffer(b, a->heads[Q], shape->head_width);
    takt_operation attend = {attention_kernel(b, a, TAKT_KERNEL_ATTENTION),
                             {a->mixed, a->log_sum, a->values[Q], a->values[K], a->values[V]}};
    attend.operands[2 + projection_count(a)] = a->positions;
    takt_layer_add(b->layer, b->pass, &attend);
    a->out =
        takt_decoder_declare(b, TAKT_ROLE_ATTENTION_OUTPUT, TAKT_ROLE_ATTENTION_OUTPUT_BIAS, true);
    takt_tensor mixed = takt_decoder_collect(b, a->mixed, a->heads[Q]);
    if (a->gates.id) {
        mixed = takt_decoder_activation(b, a->out.linear.inputs);
        TAKT_DECODER_ADD(b, gate_kernel(b, a, TAKT_KERNEL_SWIGLU), mixed, a->gates, a->mixed);
    }
    takt_decoder_forward(b, &a->out, y, mixed, addend);
}

void takt_attention_backward(const takt_decoder_builder *b, takt_attention *a, takt_tensor dx,
                             takt_tensor dy, takt_tensor addend)
{
    takt_tensor dmixed = takt_decoder_activation(b, a->out.linear.inputs);
    takt_decoder_backward(b, &a->out, dmixed, dy, TAKT_DECODER_NOTHING);
    takt_tensor dboth = TAKT_DECODER_NOTHING;
    if (a->gates.id) {
        takt_tensor dgated = dmixed;
        dboth = takt_decoder_activation(b, 2 * a->out.linear.inputs);
        dmixed = takt_decoder_activation(b, a->out.linear.inputs);
        takt_tensor dgates = {dboth.id, takt_decoder_bytes(b->rows, a->out.linear.inputs)};
        TAKT_DECODER_ADD(b, gate_kernel(b, a, TAKT_KERNEL_SWIGLU_BACKWARD), dgates, dmixed, dgated,
                         a->gates, a->mixed);
    }
    dmixed = takt_decoder_spread(b, dmixed, a->heads[Q]);
    takt_tensor dvalues[PROJECTIONS];
    takt_kernel kernel = attention_kernel(b, a, TAKT_KERNEL_ATTENTION_BACKWARD);
    if (projection_count(a) == 1) {
        dvalues[Q] = takt_decoder_activation(b, a->projections[Q].linear.outputs);
        TAKT_DECODER_ADD(b, kernel, dvalues[Q], dmixed, a->mixed, a->log_sum, a->values[Q],
                         a->positions);
    } else {
        for (int i = Q; i < PROJECTIONS; i++) {
            dvalues[i] = spread_buffer(b, a->heads[i], b->shape->head_width);
        }
        TAKT_DECODER_ADD(b, kernel, dvalues[Q], dvalues[K], dvalues[V], dmixed, a->mixed,
                         a->log_sum, a->values[Q], a->values[K], a->values[V], a->positions);
    }
    rotate(b, a, dvalues, true);
    for (int i = Q; i < projection_count(a); i++) {
        takt_tensor dprojected = takt_decoder_collect(b, dvalues[i], a->heads[i]);
        if (b->family->qk_norms && i != V) {
            dprojected = normalize_back(b, a, i, dprojected);
        }
        if (a->gates.id && i == Q) {
            dprojected = join_gates(b, a, dboth, dprojected);
        }
        takt_decoder_backward(b, &a->projections[i], dx, dprojected, i == Q ? addend : dx);
    }
}

void takt_attention_learn(const takt_decoder_builder *b, takt_attention *a)
{
    takt_decoder_learn(b, &a->out);
    for (int i = Q; i < projection_count(a); i++) {
        takt_decoder_learn(b, &a->projections[i]);
    }
}
