#include "runtime/models/tally.h"

#include "takt_features.h"

/* 0 without a balancing loss. */
static uint32_t tally_width(const takt_decoder_builder *b)
{
    return TAKT_WITH_EXPERTS && b->shape->balancing > 0 ? 2 * b->shape->experts : 0;
}

static takt_flow tally_of(const takt_decoder_builder *b, takt_flow flow)
{
    flow.value.offset = flow.gradient.offset = takt_decoder_bytes(b->rows, b->shape->hidden);
    return flow;
}

static takt_kernel over_tally(const takt_decoder_builder *b, takt_kernel_kind kind)
{
    return (takt_kernel){kind, .vector = {.count = (uint64_t)b->rows * tally_width(b)}};
}

takt_flow takt_tally_output(takt_decoder_builder *b, takt_flow input)
{
    takt_flow output =
        takt_layer_output(b->layer, takt_decoder_bytes(b->rows, b->shape->hidden + tally_width(b)));
    if (tally_width(b) > 0) {
        b->tally = tally_of(b, output);
        TAKT_DECODER_ADD(b, over_tally(b, input.value.id ? TAKT_KERNEL_COPY : TAKT_KERNEL_ZERO),
                         b->tally.value, tally_of(b, input).value);
    }
    return output;
}

void takt_tally_back(const takt_decoder_builder *b, takt_flow input)
{
    if (tally_width(b) > 0) {
        TAKT_DECODER_ADD(b, over_tally(b, TAKT_KERNEL_COPY), tally_of(b, input).gradient,
                         b->tally.gradient);
    }
}

/* The gradient goes by way of a buffer, since an evaluation wants the loss alone. */
void takt_tally_score(const takt_decoder_builder *b, takt_flow input, takt_tensor loss)
{
    const takt_llama_shape *shape = b->shape;
    if (tally_width(b) == 0) {
        return;
    }
    double routers = 0;
    for (uint32_t block = 0; block < shape->layers; block++) {
        routers += takt_family_feed_forward(shape, block) == TAKT_FEED_FORWARD_EXPERTS;
    }
    takt_kernel balance = {
        TAKT_KERNEL_BALANCE,
        .route = {b->rows, shape->experts,
                  .scale = shape->balancing * shape->experts / (routers * routers)}};
    takt_tensor dtally = takt_decoder_activation(b, tally_width(b));
    takt_tensor positions = takt_layer_positions(b->layer);
    takt_tensor weights = takt_layer_loss_weights(b->layer);
    TAKT_DECODER_ADD(b, balance, loss, dtally, tally_of(b, input).value, positions, weights);
    TAKT_DECODER_ADD(b, over_tally(b, TAKT_KERNEL_COPY), tally_of(b, input).gradient, dtally);
}
