#include "runtime/models/parts.h"

#include <stdio.h>
#include <string.h>

uint64_t takt_decoder_bytes(uint64_t rows, uint64_t width)
{
    return width > 0 && rows > UINT64_MAX / sizeof(float) / width ? UINT64_MAX
                                                                  : rows * width * sizeof(float);
}

takt_tensor takt_decoder_activation(const takt_decoder_builder *b, uint32_t width)
{
    return takt_layer_buffer(b->layer, takt_decoder_bytes(b->rows, width));
}

void takt_decoder_sum_parts(const takt_decoder_builder *b, takt_tensor x)
{
    takt_collective sum = {TAKT_COLLECTIVE_ALL_REDUCE, TAKT_GROUP_TENSOR,
                           takt_decoder_bytes(b->rows, b->shape->hidden), .target = x};
    if (b->tp > 1) {
        takt_layer_communicate(b->layer, b->pass, &sum);
    }
}

takt_tensor takt_decoder_gather(const takt_decoder_builder *b, takt_tensor x, takt_decoder_view v)
{
    takt_kernel kernel = {TAKT_KERNEL_GATHER, .gather = {v.rows, v.columns, v.width, v.count,
                                                         v.first, v.row_stride, v.column_stride}};
    takt_tensor y =
        takt_layer_buffer(b->layer, takt_decoder_bytes((uint64_t)v.rows * v.columns, v.width));
    TAKT_DECODER_ADD(b, kernel, y, x);
    return y;
}

takt_tensor takt_decoder_transpose(const takt_decoder_builder *b, takt_tensor x, uint32_t outer,
                                   uint32_t inner, uint32_t width)
{
    if (outer == 1 || inner == 1) {
        return x;
    }
    return takt_decoder_gather(b, x,
                               (takt_decoder_view){inner, outer, width,
                                                   (uint64_t)outer * inner * width, 0, width,
                                                   (uint64_t)inner * width});
}

void takt_decoder_scale(const takt_decoder_builder *b, takt_tensor x, double factor)
{
    takt_kernel kernel = {TAKT_KERNEL_SCALE,
                          .scale = {(uint64_t)b->rows * b->shape->hidden, (float)factor}};
    if (factor != 0 && factor != 1) {
        TAKT_DECODER_ADD(b, kernel, x);
    }
}

takt_tensor takt_decoder_copy(const takt_decoder_builder *b, takt_tensor x)
{
    takt_tensor y = takt_decoder_activation(b, b->shape->hidden);
    takt_kernel copy = {TAKT_KERNEL_COPY,
                        .vector = {.count = (uint64_t)b->rows * b->shape->hidden}};
    TAKT_DECODER_ADD(b, copy, y, x);
    return y;
}

takt_tensor takt_decoder_scaled(const takt_decoder_builder *b, takt_tensor x, double factor)
{
    if (factor == 0 || factor == 1) {
        return x;
    }
    takt_tensor y = takt_decoder_copy(b, x);
    takt_decoder_scale(b, y, factor);
    return y;
}

takt_role_tensor takt_decoder_tensor(const takt_decoder_builder *b, takt_role role)
{
    return takt_role_tensor_of(b->shape, role, b->info->index - 1);
}

static void fill_ones(const void *context, void *table, uint64_t bytes)
{
    (void)context;
    for (uint64_t i = 0; i < bytes / sizeof(float); i++) {
        ((float *)table)[i] = 1;
    }
}

static takt_tensor ones(const takt_decoder_builder *b, uint32_t count)
{
    char name[24];
    (void)snprintf(name, sizeof name, "ones.%u", count);
    return takt_layer_constant(b->layer, name, takt_decoder_bytes(1, count), fill_ones);
}

static takt_weight_spec matrix_spec(const takt_role_tensor *tensor)
{
    return (takt_weight_spec){.name = tensor->name,
                              .rows = tensor->rows,
                              .columns = tensor->columns,
                              .row_count = tensor->rows,
                              .column_count = tensor->columns,
                              .deviation = TAKT_DECODER_DEVIATION,
                              .split = true};
}

static takt_role_tensor module_of(const takt_decoder_builder *b, const takt_role_tensor *matrix)
{
    takt_role_tensor module = takt_role_in_memory(b->shape, matrix);
    module.name[strlen(module.name) - strlen(".weight")] = '\0';
    return module;
}

takt_decoder_projection takt_decoder_declare(const takt_decoder_builder *b, takt_role role,
                                             takt_role bias, bool returns)
{
    takt_role_tensor tensor = takt_decoder_tensor(b, role);
    takt_role_tensor module = module_of(b, &tensor);
    takt_weight_spec spec = matrix_spec(&tensor);
    if (returns) {
        spec.column_count /= b->tp;
        spec.first_column = spec.column_count * b->at.tp;
    } else {
        spec.row_count /= b->tp;
        spec.first_row = spec.row_count * b->at.tp;
    }
    takt_decoder_projection made = {
        takt_layer_linear(b->layer, &(takt_linear_spec){spec, .module = module.name}),
        .bias_share = returns && b->at.tp > 0 ? 0 : 1};
    tensor = bias != TAKT_DECODER_NO_BIAS ? takt_decoder_tensor(b, bias) : (takt_role_tensor){0};
    if (tensor.columns > 0) {
        made.bias =
            takt_layer_weight(b->layer, &(takt_weight_spec){.name = tensor.name,
                                                            .columns = tensor.columns,
                                                            .split = !returns,
                                                            .first_column = spec.first_row,
                                                            .column_count = spec.row_count});
    }
    return made;
}

void takt_decoder_declare_fused(const takt_decoder_builder *b, takt_role role, uint32_t count,
                                const uint32_t *rows, takt_decoder_projection *parts)
{
    takt_role_tensor tensor = takt_decoder_tensor(b, role);
    takt_role_tensor module = module_of(b, &tensor);
    takt_row_range ranges[4];
    takt_linear linears[4];
    for (uint32_t i = 0, start = 0; i < count; start += rows[i++]) {
        ranges[i] = (takt_row_range){start + rows[i] / b->tp * b->at.tp, rows[i] / b->tp};
    }
    takt_layer_linear_parts(b->layer,
                            &(takt_linear_spec){matrix_spec(&tensor), .module = module.name},
                            ranges, count, linears);
    for (uint32_t i = 0; i < count; i++) {
        parts[i] = (takt_decoder_projection){.linear = linears[i]};
    }
}

bool takt_decoder_join(const takt_decoder_builder *b, takt_decoder_projection *parts,
                       uint32_t count)
{
    takt_linear linears[3];
    for (uint32_t i = 0; i < count; i++) {
        linears[i] = parts[i].linear;
    }
    /* A bias is a weight between them, which takt_linear_join does not take. */
    return takt_linear_join(b->layer, linears, count, &parts[0].linear);
}

/* The bias, repeated for each row, is the product's addend. */
void takt_decoder_forward(const takt_decoder_builder *b, takt_decoder_projection *projection,
                          takt_tensor y, takt_tensor x, takt_tensor addend)
{
    if (projection->bias.value.id) {
        const uint32_t width = projection->linear.outputs;
        const uint64_t count = (uint64_t)b->rows * width;
        takt_kernel repeat = {TAKT_KERNEL_GATHER, .gather = {b->rows, 1, width, .count = width}};
        takt_kernel share = {TAKT_KERNEL_SCALE, .scale = {count, projection->bias_share}};
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {.count = count}};
        TAKT_DECODER_ADD(b, repeat, y, projection->bias.value);
        if (b->tp > 1) {
            TAKT_DECODER_ADD(b, share, y);
        }
        if (addend.id) {
            TAKT_DECODER_ADD(b, add, y, y, addend);
        }
        addend = y;
    }
    takt_linear_forward(b->layer, b->pass, &projection->linear, b->rows, y, x, addend);
}

void takt_decoder_backward(const takt_decoder_builder *b, takt_decoder_projection *projection,
                           takt_tensor dx, takt_tensor dy, takt_tensor addend)
{
    projection->dy = dy;
    takt_linear_backward(b->layer, &projection->linear, dx, dy, addend);
}

void takt_decoder_add_rows(const takt_decoder_builder *b, takt_tensor sum, takt_tensor x,
                           uint32_t width)
{
    takt_kernel kernel = {TAKT_KERNEL_MATMUL, .matmul = {1, width, b->rows, .has_addend = true}};
    TAKT_DECODER_ADD(b, kernel, sum, ones(b, b->rows), x, sum);
}

void takt_decoder_learn(const takt_decoder_builder *b, takt_decoder_projection *projection)
{
    takt_linear_learn(b->layer, b->pass, &projection->linear, projection->dy);
    if (projection->bias.value.id) {
        takt_decoder_add_rows(b, projection->bias.gradient, projection->dy,
                              projection->linear.outputs);
    }
}

static takt_kernel norm_kernel(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                               takt_kernel_kind kind, bool has_addend)
{
    return (takt_kernel){kind, .norm = {b->rows * norm->parts, norm->width,
                                        (float)b->shape->norm_epsilon, has_addend}};
}

static takt_decoder_norm normalize(const takt_decoder_builder *b, takt_role role, uint32_t parts,
                                   takt_tensor x, takt_tensor copy)
{
    takt_role_tensor tensor = takt_decoder_tensor(b, role);
    const bool adds_one = takt_role_adds_one(b->shape, role);
    takt_decoder_norm norm = {.width = tensor.columns, .parts = parts, .x = x};
    norm.weight = takt_layer_weight(
        b->layer,
        &(takt_weight_spec){.name = tensor.name, .columns = norm.width, .mean = adds_one ? 0 : 1});
    norm.factors = norm.weight.value;
    if (adds_one) {
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {.count = norm.width}};
        norm.factors = takt_layer_buffer(b->layer, takt_decoder_bytes(1, norm.width));
        TAKT_DECODER_ADD(b, add, norm.factors, norm.weight.value, ones(b, norm.width));
    }
    norm.y = takt_decoder_activation(b, parts * norm.width);
    norm.scale = takt_decoder_activation(b, parts);
    takt_kernel kernel = norm_kernel(b, &norm, TAKT_KERNEL_NORM, false);
    kernel.fused = copy.id != 0;
    TAKT_DECODER_ADD(b, kernel, norm.y, norm.scale, x, norm.factors, copy);
    return norm;
}

takt_decoder_norm takt_decoder_normalize(const takt_decoder_builder *b, takt_role role,
                                         uint32_t parts, takt_tensor x)
{
    return normalize(b, role, parts, x, TAKT_DECODER_NOTHING);
}

takt_decoder_norm takt_decoder_normalize_and_copy(const takt_decoder_builder *b, takt_role role,
                                                  takt_tensor x, takt_tensor copy)
{
    return normalize(b, role, 1, x, copy);
}

void takt_decoder_normalize_back_and_learn(const takt_decoder_builder *b,
                                           const takt_decoder_norm *norm, takt_tensor dx,
                                           takt_tensor dy, takt_tensor addend, takt_tensor copy)
{
    takt_kernel kernel = norm_kernel(b, norm, TAKT_KERNEL_NORM_BACKWARD, true);
    kernel.fused = true;
    kernel.norm.has_copy = copy.id != 0;
    TAKT_DECODER_ADD(b, kernel, dx, dy, norm->x, norm->scale, norm->factors, addend,
                     norm->weight.gradient, copy);
}

void takt_decoder_normalize_back(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                 takt_tensor dx, takt_tensor dy, takt_tensor addend)
{
    TAKT_DECODER_ADD(b, norm_kernel(b, norm, TAKT_KERNEL_NORM_BACKWARD, addend.id != 0), dx, dy,
                     norm->x, norm->scale, norm->factors, addend);
}

void takt_decoder_normalize_learn(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                  takt_tensor dy)
{
    TAKT_DECODER_ADD(b, norm_kernel(b, norm, TAKT_KERNEL_NORM_BACKWARD_WEIGHT, false),
                     norm->weight.gradient, dy, norm->x, norm->scale);
}

/* Each rank of a tensor group has other heads but the same weight, so they add up its gradient. */
takt_tensor takt_decoder_normalize_heads_back(const takt_decoder_builder *b,
                                              const takt_decoder_norm *norm, takt_tensor dy)
{
    if (b->tp == 1) {
        takt_decoder_normalize_learn(b, norm, dy);
    } else {
        takt_kernel zero = {TAKT_KERNEL_ZERO, .vector = {.count = norm->width}};
        takt_kernel add = {TAKT_KERNEL_ADD, .vector = {.count = norm->width}};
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
