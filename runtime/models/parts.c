#include "runtime/models/parts.h"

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

void takt_decoder_project(const takt_decoder_builder *b, takt_linear *linear, takt_tensor y,
                          takt_tensor x, takt_tensor addend)
{
    takt_linear_forward(b->layer, b->pass, linear, b->rows, y, x, addend);
}

takt_family_tensor takt_decoder_tensor(const takt_decoder_builder *b, takt_role role)
{
    return takt_family_tensor_of(b->shape, role, b->info->index - 1);
}

static takt_kernel norm_kernel(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                               takt_kernel_kind kind, bool has_addend)
{
    return (takt_kernel){kind, .norm = {b->rows * norm->parts, norm->width,
                                        (float)b->shape->norm_epsilon, has_addend}};
}

takt_decoder_norm takt_decoder_normalize(const takt_decoder_builder *b, takt_role role,
                                         uint32_t parts, takt_tensor x)
{
    takt_family_tensor tensor = takt_decoder_tensor(b, role);
    takt_decoder_norm norm = {.width = tensor.columns, .parts = parts, .x = x};
    norm.weight = takt_layer_weight(
        b->layer, &(takt_weight_spec){.name = tensor.name, .columns = norm.width, .mean = 1});
    norm.y = takt_decoder_activation(b, parts * norm.width);
    norm.scale = takt_decoder_activation(b, parts);
    TAKT_DECODER_ADD(b, norm_kernel(b, &norm, TAKT_KERNEL_NORM, false), norm.y, norm.scale, x,
                     norm.weight.value);
    return norm;
}

void takt_decoder_normalize_back(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                 takt_tensor dx, takt_tensor dy, takt_tensor addend)
{
    TAKT_DECODER_ADD(b, norm_kernel(b, norm, TAKT_KERNEL_NORM_BACKWARD, addend.id != 0), dx, dy,
                     norm->x, norm->scale, norm->weight.value, addend);
}

void takt_decoder_normalize_learn(const takt_decoder_builder *b, const takt_decoder_norm *norm,
                                  takt_tensor dy)
{
    TAKT_DECODER_ADD(b, norm_kernel(b, norm, TAKT_KERNEL_NORM_BACKWARD_WEIGHT, false),
                     norm->weight.gradient, dy, norm->x, norm->scale);
}
