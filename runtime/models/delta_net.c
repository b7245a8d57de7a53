#include "runtime/models/delta_net.h"

enum {
    QKV,
    GATE,
    STRENGTH,
    DECAY,
    PROJECTIONS
};

/* About those of the logarithm of transformers' fresh rates, which lie evenly from 0 to 16. */
#define LOG_RATE_MEAN 1.8F
#define LOG_RATE_DEVIATION 1.0F

static takt_kernel convolve_kernel(const takt_decoder_builder *b, const takt_delta_net *d,
                                   takt_kernel_kind kind)
{
    return (takt_kernel){kind, .convolve = {b->info->sequences, b->length,
                                            d->projections[QKV].linear.outputs,
                                            b->shape->linear_taps, .has_positions = true}};
}

static takt_kernel delta_kernel(const takt_decoder_builder *b, takt_kernel_kind kind)
{
    const takt_llama_shape *shape = b->shape;
    return (takt_kernel){kind, .delta = {b->info->sequences, b->length, shape->linear_heads,
                                         shape->linear_key_heads, shape->linear_key_width,
                                         shape->linear_value_width, .has_positions = true}};
}

static takt_kernel gating_kernel(const takt_decoder_builder *b, const takt_delta_net *d,
                                 takt_kernel_kind kind)
{
    return (takt_kernel){
        kind, .vector = {.count = (uint64_t)b->rows * d->projections[GATE].linear.outputs}};
}

static takt_weight declare(const takt_decoder_builder *b, takt_role role, float mean,
                           float deviation)
{
    takt_role_tensor tensor = takt_decoder_tensor(b, role);
    return takt_layer_weight(b->layer, &(takt_weight_spec){tensor.name, tensor.rows, tensor.columns,
                                                           .mean = mean, .deviation = deviation});
}

static void fill_counting(const void *context, void *table, uint64_t bytes)
{
    (void)context;
    for (uint32_t i = 0; i < bytes / sizeof i; i++) {
        ((uint32_t *)table)[i] = i;
    }
}

/* Frozen taps lie as their file has them. Looking up every row makes them plain. */
static takt_tensor plain_taps(const takt_decoder_builder *b, const takt_delta_net *d)
{
    const uint32_t rows = d->projections[QKV].linear.outputs;
    const uint32_t taps = b->shape->linear_taps;
    if (takt_stored_is_plain(d->taps.stored)) {
        return d->taps.value;
    }
    takt_kernel look_up = {TAKT_KERNEL_EMBED, .embed = {rows, taps, 0, rows, .first = true},
                           .stored = d->taps.stored};
    takt_tensor plain = takt_layer_buffer(b->layer, takt_decoder_bytes(rows, taps));
    takt_tensor all =
        takt_layer_constant(b->layer, "channels", takt_decoder_bytes(rows, 1), fill_counting);
    TAKT_DECODER_ADD(b, look_up, plain, d->taps.value, all);
    return plain;
}

void takt_delta_net_forward(const takt_decoder_builder *b, takt_delta_net *d, takt_tensor y,
                            takt_tensor x, takt_tensor addend)
{
    const takt_llama_shape *shape = b->shape;
    const uint32_t values = shape->linear_heads * shape->linear_value_width;
    const uint64_t chunks = ((uint64_t)b->length + TAKT_DELTA_CHUNK - 1) / TAKT_DELTA_CHUNK;
    for (int i = QKV; i < PROJECTIONS; i++) {
        d->projections[i] = takt_decoder_declare(b, (takt_role)(TAKT_ROLE_DELTA_QKV + i),
                                                 TAKT_DECODER_NO_BIAS, false);
        d->projected[i] = takt_decoder_activation(b, d->projections[i].linear.outputs);
        takt_decoder_forward(b, &d->projections[i], d->projected[i], x, TAKT_DECODER_NOTHING);
    }
    d->taps = declare(b, TAKT_ROLE_DELTA_TAPS, 0, TAKT_DECODER_DEVIATION);
    d->bias = declare(b, TAKT_ROLE_DELTA_BIAS, 1, 0);
    d->log_rate = declare(b, TAKT_ROLE_DELTA_LOG_RATE, LOG_RATE_MEAN, LOG_RATE_DEVIATION);
    d->plain_taps = plain_taps(b, d);
    d->positions = takt_layer_positions(b->layer);
    d->qkv = takt_decoder_activation(b, d->projections[QKV].linear.outputs);
    d->decays = takt_decoder_activation(b, shape->linear_heads);
    d->states =
        takt_layer_buffer(b->layer, takt_decoder_bytes(b->info->sequences * chunks,
                                                       (uint64_t)values * shape->linear_key_width));
    takt_tensor mixed = takt_decoder_activation(b, values);
    TAKT_DECODER_ADD(b, convolve_kernel(b, d, TAKT_KERNEL_CONVOLVE), d->qkv, d->projected[QKV],
                     d->plain_taps, d->positions);
    TAKT_DECODER_ADD(b, delta_kernel(b, TAKT_KERNEL_DECAY), d->decays, d->projected[DECAY],
                     d->bias.value, d->log_rate.value, d->positions);
    TAKT_DECODER_ADD(b, delta_kernel(b, TAKT_KERNEL_DELTA), mixed, d->states, d->qkv,
                     d->projected[STRENGTH], d->decays);
    d->norm = takt_decoder_normalize(b, TAKT_ROLE_DELTA_NORM, shape->linear_heads, mixed);
    takt_tensor gated = takt_decoder_activation(b, values);
    TAKT_DECODER_ADD(b, gating_kernel(b, d, TAKT_KERNEL_SWIGLU), gated, d->projected[GATE],
                     d->norm.y);
    d->out = takt_decoder_declare(b, TAKT_ROLE_DELTA_OUTPUT, TAKT_DECODER_NO_BIAS, true);
    takt_decoder_forward(b, &d->out, y, gated, addend);
}

/* The small weights learn here, as norms do. */
void takt_delta_net_backward(const takt_decoder_builder *b, takt_delta_net *d, takt_tensor dx,
                             takt_tensor dy, takt_tensor addend)
{
    const uint32_t heads = b->shape->linear_heads;
    takt_tensor dprojected[PROJECTIONS];
    for (int i = QKV; i < PROJECTIONS; i++) {
        dprojected[i] = takt_decoder_activation(b, d->projections[i].linear.outputs);
    }
    takt_tensor dgated = takt_decoder_activation(b, d->out.linear.inputs);
    takt_tensor dnormed = takt_decoder_activation(b, d->out.linear.inputs);
    takt_decoder_backward(b, &d->out, dgated, dy, TAKT_DECODER_NOTHING);
    TAKT_DECODER_ADD(b, gating_kernel(b, d, TAKT_KERNEL_SWIGLU_BACKWARD), dprojected[GATE], dnormed,
                     dgated, d->projected[GATE], d->norm.y);
    takt_tensor dmixed = takt_decoder_normalize_heads_back(b, &d->norm, dnormed);

    takt_tensor dqkv = takt_decoder_activation(b, d->projections[QKV].linear.outputs);
    takt_tensor dlog_decays = takt_decoder_activation(b, heads);
    takt_tensor dlog_rates = takt_decoder_activation(b, heads);
    TAKT_DECODER_ADD(b, delta_kernel(b, TAKT_KERNEL_DELTA_BACKWARD), dqkv, dprojected[STRENGTH],
                     dlog_decays, dmixed, d->states, d->qkv, d->projected[STRENGTH], d->decays);
    TAKT_DECODER_ADD(b, delta_kernel(b, TAKT_KERNEL_DECAY_BACKWARD), dprojected[DECAY], dlog_rates,
                     dlog_decays, d->projected[DECAY], d->bias.value, d->log_rate.value);
    takt_decoder_add_rows(b, d->bias.gradient, dprojected[DECAY], heads);
    takt_decoder_add_rows(b, d->log_rate.gradient, dlog_rates, heads);
    TAKT_DECODER_ADD(b, convolve_kernel(b, d, TAKT_KERNEL_CONVOLVE_BACKWARD), dprojected[QKV], dqkv,
                     d->projected[QKV], d->plain_taps, d->positions);
    TAKT_DECODER_ADD(b, convolve_kernel(b, d, TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT),
                     d->taps.gradient, dqkv, d->projected[QKV], d->positions);
    for (int i = QKV; i < PROJECTIONS; i++) {
        takt_decoder_backward(b, &d->projections[i], dx, dprojected[i], i == QKV ? addend : dx);
    }
}

void takt_delta_net_learn(const takt_decoder_builder *b, takt_delta_net *d)
{
    takt_decoder_learn(b, &d->out);
    for (int i = QKV; i < PROJECTIONS; i++) {
        takt_decoder_learn(b, &d->projections[i]);
    }
}
