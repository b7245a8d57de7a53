/* One transformer block: attention, then the MLP, each added to the residual stream. */
#include "runtime/models/parts.h"

/* Where a branch's last projection meets the residual stream. */
typedef struct junction {
    takt_linear linear;
    takt_tensor x;
    takt_tensor dy; /* of the projection, so after dropout */
    uint32_t stream;
} junction;

enum {
    Q,
    K,
    V,
    PROJECTIONS
};

typedef struct attention {
    takt_decoder_norm norm;
    takt_linear linears[PROJECTIONS];
    takt_decoder_norm head_norms[V]; /* of Q and K, if the shape has them */
    uint32_t heads[PROJECTIONS];     /* in this rank's projections */
    /* Over whole sequences, and so of fewer heads where there is a sequence group. */
    takt_tensor values[PROJECTIONS], mixed, log_sum;
    takt_tensor gradients[PROJECTIONS]; /* of the projections' results */
    takt_tensor table;
    takt_tensor positions; /* each in its example, and so also how far back attention reaches */
    junction out;
} attention;

typedef struct mlp {
    takt_decoder_norm norm;
    takt_linear gate_linear, up_linear;
    takt_tensor gate, up, dgate, dup;
    junction down;
} mlp;

/* A tensor group splits the wide side of each projection: the outputs of those that leave the
 * residual stream, and the inputs of those that return to it. */
static takt_linear declare(const takt_decoder_builder *b, takt_role role, bool returns)
{
    takt_family_tensor tensor = takt_decoder_tensor(b, role);
    takt_weight_spec spec = {.name = tensor.name,
                             .rows = tensor.rows,
                             .columns = tensor.columns,
                             .row_count = tensor.rows,
                             .column_count = tensor.columns,
                             .deviation = TAKT_DECODER_DEVIATION,
                             .split = true};
    if (returns) {
        spec.column_count /= b->tp;
        spec.first_column = spec.column_count * b->at.tp;
    } else {
        spec.row_count /= b->tp;
        spec.first_row = spec.row_count * b->at.tp;
    }
    return takt_layer_linear(b->layer, &(takt_linear_spec){.weight = spec});
}

static void drop(const takt_decoder_builder *b, const junction *at, takt_tensor y, takt_tensor x,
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

static void join(const takt_decoder_builder *b, junction *at, takt_tensor y, takt_tensor residual)
{
    if (b->info->dropout == 0 && b->tp == 1) {
        takt_decoder_project(b, &at->linear, y, at->x, residual);
        return;
    }
    takt_decoder_project(b, &at->linear, y, at->x, TAKT_DECODER_NOTHING);
    takt_decoder_sum_parts(b, y);
    if (b->info->dropout > 0) {
        drop(b, at, y, y, residual);
    } else {
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {(uint64_t)b->rows * b->shape->hidden}};
        TAKT_DECODER_ADD(b, add, y, y, residual);
    }
}

/* Returns the gradient of the junction's x. */
static takt_tensor join_back(const takt_decoder_builder *b, junction *at, takt_tensor dy)
{
    at->dy = dy;
    if (b->info->dropout > 0) {
        at->dy = takt_decoder_activation(b, b->shape->hidden);
        drop(b, at, at->dy, dy, TAKT_DECODER_NOTHING);
    }
    takt_tensor dx = takt_decoder_activation(b, at->linear.inputs);
    takt_linear_backward(b->layer, &at->linear, dx, at->dy, TAKT_DECODER_NOTHING);
    return dx;
}

/* The norm's weight is learnt here rather than in the weight pass: it costs next to nothing, and
 * lets go of two activations. */
static void leave_branch(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                         takt_tensor dx, takt_tensor dnormed, takt_tensor dresidual)
{
    takt_decoder_sum_parts(b, dnormed);
    takt_decoder_normalize_learn(b, norm, dnormed);
    takt_decoder_normalize_back(b, norm, dx, dnormed, dresidual);
}

static void rotate(const takt_decoder_builder *b, const attention *a, const takt_tensor *tensors,
                   bool inverse)
{
    for (int i = Q; i <= K; i++) {
        uint32_t heads = takt_decoder_spread_heads(b, a->heads[i]);
        takt_kernel kernel = {TAKT_KERNEL_ROTARY,
                              .rotary = {b->info->sequences, b->info->length, heads,
                                         b->shape->head_width, inverse, .has_positions = true}};
        TAKT_DECODER_ADD(b, kernel, tensors[i], a->table, a->positions);
    }
}

static takt_kernel attention_kernel(const takt_decoder_builder *b, const attention *a,
                                    takt_kernel_kind kind)
{
    return (takt_kernel){kind, .attention = {b->info->sequences, b->info->length,
                                             takt_decoder_spread_heads(b, a->heads[Q]),
                                             takt_decoder_spread_heads(b, a->heads[K]),
                                             b->shape->head_width, .has_reach = true}};
}

/* A buffer for whole sequences of what this rank gets of these heads. */
static takt_tensor spread_buffer(const takt_decoder_builder *b, uint32_t heads, uint32_t width)
{
    return takt_decoder_activation(b, b->sp * takt_decoder_spread_heads(b, heads) * width);
}

static attention attend(const takt_decoder_builder *b, takt_tensor y, takt_tensor x)
{
    const takt_llama_shape *shape = b->shape;
    attention a = {.norm = takt_decoder_normalize(b, TAKT_ROLE_ATTENTION_NORM, 1, x)};
    for (int i = Q; i < PROJECTIONS; i++) {
        a.heads[i] = (i == Q ? shape->heads : shape->kv_heads) / b->tp;
        a.linears[i] = declare(b, (takt_role)(TAKT_ROLE_QUERY + i), false);
        takt_tensor projected = takt_decoder_activation(b, a.linears[i].outputs);
        takt_decoder_project(b, &a.linears[i], projected, a.norm.y, TAKT_DECODER_NOTHING);
        if (shape->norms_heads && i != V) {
            a.head_norms[i] = takt_decoder_normalize(
                b, i == Q ? TAKT_ROLE_QUERY_NORM : TAKT_ROLE_KEY_NORM, a.heads[i], projected);
            projected = a.head_norms[i].y;
        }
        a.values[i] = takt_decoder_spread(b, projected, a.heads[i]);
    }
    a.table = takt_layer_constant(b->layer, "rotary",
                                  takt_decoder_bytes(b->info->length, shape->head_width),
                                  takt_decoder_fill_rotary);
    a.positions = takt_layer_positions(b->layer);
    rotate(b, &a, a.values, false);
    a.log_sum = spread_buffer(b, a.heads[Q], 1);
    a.mixed = spread_buffer(b, a.heads[Q], shape->head_width);
    TAKT_DECODER_ADD(b, attention_kernel(b, &a, TAKT_KERNEL_ATTENTION), a.mixed, a.log_sum,
                     a.values[Q], a.values[K], a.values[V], a.positions);
    a.out.linear = declare(b, TAKT_ROLE_ATTENTION_OUTPUT, true);
    a.out.x = takt_decoder_collect(b, a.mixed, a.heads[Q]);
    a.out.stream = 2 * b->info->index;
    join(b, &a.out, y, x);
    return a;
}

/* Each rank of a tensor group has other heads but the same weight, so they add up its gradient. */
static takt_tensor normalize_heads_back(const takt_decoder_builder *b,
                                        const takt_decoder_norm *norm, takt_tensor dy)
{
    if (b->tp == 1) {
        takt_decoder_normalize_learn(b, norm, dy);
    } else {
        takt_kernel zero = {TAKT_KERNEL_ZERO, .vector = {norm->width}};
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {norm->width}};
        takt_collective sum = {TAKT_COLLECTIVE_ALL_REDUCE, TAKT_GROUP_TENSOR,
                               .bytes = takt_decoder_bytes(1, norm->width)};
        takt_decoder_norm share = *norm;
        share.weight.gradient = sum.target = takt_layer_buffer(b->layer, sum.bytes);
        TAKT_DECODER_ADD(b, zero, sum.target);
        takt_decoder_normalize_learn(b, &share, dy);
        takt_layer_communicate(b->layer, b->pass, &sum);
        TAKT_DECODER_ADD(b, add, norm->weight.gradient, norm->weight.gradient, sum.target);
    }
    takt_tensor dx = takt_decoder_activation(b, norm->parts * norm->width);
    takt_decoder_normalize_back(b, norm, dx, dy, TAKT_DECODER_NOTHING);
    return dx;
}

static void attend_back(const takt_decoder_builder *b, attention *a, takt_tensor dx, takt_tensor dy)
{
    takt_tensor dmixed = takt_decoder_spread(b, join_back(b, &a->out, dy), a->heads[Q]);
    takt_tensor dvalues[PROJECTIONS];
    for (int i = Q; i < PROJECTIONS; i++) {
        dvalues[i] = spread_buffer(b, a->heads[i], b->shape->head_width);
    }
    TAKT_DECODER_ADD(b, attention_kernel(b, a, TAKT_KERNEL_ATTENTION_BACKWARD), dvalues[Q],
                     dvalues[K], dvalues[V], dmixed, a->mixed, a->log_sum, a->values[Q],
                     a->values[K], a->values[V], a->positions);
    rotate(b, a, dvalues, true);
    takt_tensor dnormed = takt_decoder_activation(b, b->shape->hidden);
    for (int i = Q; i < PROJECTIONS; i++) {
        a->gradients[i] = takt_decoder_collect(b, dvalues[i], a->heads[i]);
        if (b->shape->norms_heads && i != V) {
            a->gradients[i] = normalize_heads_back(b, &a->head_norms[i], a->gradients[i]);
        }
        takt_linear_backward(b->layer, &a->linears[i], dnormed, a->gradients[i],
                             i == Q ? TAKT_DECODER_NOTHING : dnormed);
    }
    leave_branch(b, &a->norm, dx, dnormed, dy);
}

static takt_kernel swiglu_kernel(const takt_decoder_builder *b, const mlp *m, takt_kernel_kind kind)
{
    return (takt_kernel){kind, .vector = {(uint64_t)b->rows * m->gate_linear.outputs}};
}

static mlp transform(const takt_decoder_builder *b, takt_tensor y, takt_tensor x)
{
    uint32_t width = b->shape->ffn / b->tp;
    mlp m = {.norm = takt_decoder_normalize(b, TAKT_ROLE_MLP_NORM, 1, x)};
    m.gate_linear = declare(b, TAKT_ROLE_GATE, false);
    m.up_linear = declare(b, TAKT_ROLE_UP, false);
    m.down.linear = declare(b, TAKT_ROLE_DOWN, true);
    m.down.stream = 2 * b->info->index + 1;
    m.gate = takt_decoder_activation(b, width);
    m.up = takt_decoder_activation(b, width);
    m.down.x = takt_decoder_activation(b, width);
    takt_decoder_project(b, &m.gate_linear, m.gate, m.norm.y, TAKT_DECODER_NOTHING);
    takt_decoder_project(b, &m.up_linear, m.up, m.norm.y, TAKT_DECODER_NOTHING);
    TAKT_DECODER_ADD(b, swiglu_kernel(b, &m, TAKT_KERNEL_SWIGLU), m.down.x, m.gate, m.up);
    join(b, &m.down, y, x);
    return m;
}

static void transform_back(const takt_decoder_builder *b, mlp *m, takt_tensor dx, takt_tensor dy)
{
    takt_tensor dactivated = join_back(b, &m->down, dy);
    m->dgate = takt_decoder_activation(b, m->gate_linear.outputs);
    m->dup = takt_decoder_activation(b, m->up_linear.outputs);
    TAKT_DECODER_ADD(b, swiglu_kernel(b, m, TAKT_KERNEL_SWIGLU_BACKWARD), m->dgate, m->dup,
                     dactivated, m->gate, m->up);
    takt_tensor dnormed = takt_decoder_activation(b, b->shape->hidden);
    takt_linear_backward(b->layer, &m->gate_linear, dnormed, m->dgate, TAKT_DECODER_NOTHING);
    takt_linear_backward(b->layer, &m->up_linear, dnormed, m->dup, dnormed);
    leave_branch(b, &m->norm, dx, dnormed, dy);
}

void takt_decoder_block(takt_decoder_builder *b)
{
    uint32_t hidden = b->shape->hidden;
    takt_flow input = takt_layer_input(b->layer);
    takt_flow output = takt_layer_output(b->layer, takt_decoder_bytes(b->rows, hidden));
    takt_flow middle = {.value = takt_decoder_activation(b, hidden)};
    middle.gradient = takt_decoder_activation(b, hidden);

    attention a = attend(b, middle.value, input.value);
    mlp m = transform(b, output.value, middle.value);

    b->pass = TAKT_PASS_INPUT;
    transform_back(b, &m, middle.gradient, output.gradient);
    attend_back(b, &a, input.gradient, middle.gradient);

    b->pass = TAKT_PASS_WEIGHT;
    takt_linear_learn(b->layer, b->pass, &m.down.linear, m.down.dy);
    takt_linear_learn(b->layer, b->pass, &m.gate_linear, m.dgate);
    takt_linear_learn(b->layer, b->pass, &m.up_linear, m.dup);
    takt_linear_learn(b->layer, b->pass, &a.out.linear, a.out.dy);
    for (int i = Q; i < PROJECTIONS; i++) {
        takt_linear_learn(b->layer, b->pass, &a.linears[i], a.gradients[i]);
    }
}
