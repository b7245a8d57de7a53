#include "runtime/models/mlp.h"

enum {
    GATE,
    UP,
    PROJECTIONS
};

static int projection_count(const takt_mlp *m)
{
    return TAKT_FOR_GPU && m->is_joined ? 1 : PROJECTIONS;
}

static takt_kernel gating_kernel(const takt_decoder_builder *b, const takt_mlp *m,
                                 takt_kernel_kind kind)
{
    return (takt_kernel){kind,
                         .vector = {.count = (uint64_t)b->rows * m->down.linear.inputs,
                                    .is_gelu = b->shape->activation == TAKT_ACTIVATION_GELU_TANH,
                                    .width = m->down.linear.inputs},
                         .fused = m->is_joined};
}

void takt_mlp_forward(const takt_decoder_builder *b, takt_mlp *m, takt_tensor y, takt_tensor x,
                      takt_tensor addend)
{
    const uint32_t width = b->shape->ffn / b->tp;
    if (b->family->fuses) {
        const uint32_t rows[PROJECTIONS] = {b->shape->ffn, b->shape->ffn};
        takt_decoder_declare_fused(b, TAKT_ROLE_GATE_UP, PROJECTIONS, rows, m->projections);
    } else {
        m->projections[GATE] = takt_decoder_declare(b, TAKT_ROLE_GATE, TAKT_ROLE_GATE_BIAS, false);
        m->projections[UP] = takt_decoder_declare(b, TAKT_ROLE_UP, TAKT_ROLE_UP_BIAS, false);
    }
    m->is_joined = takt_decoder_fuses(b) && takt_decoder_join(b, m->projections, PROJECTIONS);
    m->values[UP] = TAKT_DECODER_NOTHING;
    m->down = takt_decoder_declare(b, TAKT_ROLE_DOWN, TAKT_ROLE_DOWN_BIAS, true);
    for (int i = GATE; i < projection_count(m); i++) {
        m->values[i] = takt_decoder_activation(b, m->projections[i].linear.outputs);
        takt_decoder_forward(b, &m->projections[i], m->values[i], x, TAKT_DECODER_NOTHING);
    }
    takt_tensor gated = takt_decoder_activation(b, width);
    TAKT_DECODER_ADD(b, gating_kernel(b, m, TAKT_KERNEL_SWIGLU), gated, m->values[GATE],
                     m->values[UP]);
    takt_decoder_forward(b, &m->down, y, gated, addend);
}

void takt_mlp_backward(const takt_decoder_builder *b, takt_mlp *m, takt_tensor dx, takt_tensor dy,
                       takt_tensor addend)
{
    const uint32_t width = m->down.linear.inputs;
    takt_tensor dgated = takt_decoder_activation(b, width);
    takt_decoder_backward(b, &m->down, dgated, dy, TAKT_DECODER_NOTHING);
    takt_kernel gating = gating_kernel(b, m, TAKT_KERNEL_SWIGLU_BACKWARD);
    takt_tensor dvalues[PROJECTIONS];
    for (int i = GATE; i < projection_count(m); i++) {
        dvalues[i] = takt_decoder_activation(b, m->projections[i].linear.outputs);
    }
    if (projection_count(m) == 1) {
        TAKT_DECODER_ADD(b, gating, dvalues[GATE], dgated, m->values[GATE]);
    } else {
        TAKT_DECODER_ADD(b, gating, dvalues[GATE], dvalues[UP], dgated, m->values[GATE],
                         m->values[UP]);
    }
    for (int i = GATE; i < projection_count(m); i++) {
        takt_decoder_backward(b, &m->projections[i], dx, dvalues[i], i == GATE ? addend : dx);
    }
}

void takt_mlp_learn(const takt_decoder_builder *b, takt_mlp *m)
{
    takt_decoder_learn(b, &m->down);
    for (int i = GATE; i < projection_count(m); i++) {
        takt_decoder_learn(b, &m->projections[i]);
    }
}
