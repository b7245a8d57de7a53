#include "runtime/models/mlp.h"

enum {
    GATE,
    UP,
    PROJECTIONS
};

static takt_kernel gating_kernel(const takt_decoder_builder *b, const takt_mlp *m,
                                 takt_kernel_kind kind)
{
    return (takt_kernel){kind,
                         .vector = {.count = (uint64_t)b->rows * m->down.linear.inputs,
                                    .is_gelu = b->shape->activation == TAKT_ACTIVATION_GELU_TANH}};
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
    m->down = takt_decoder_declare(b, TAKT_ROLE_DOWN, TAKT_ROLE_DOWN_BIAS, true);
    for (int i = GATE; i < PROJECTIONS; i++) {
        m->values[i] = takt_decoder_activation(b, width);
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
    takt_tensor dgate = takt_decoder_activation(b, width);
    takt_tensor dup = takt_decoder_activation(b, width);
    TAKT_DECODER_ADD(b, gating_kernel(b, m, TAKT_KERNEL_SWIGLU_BACKWARD), dgate, dup, dgated,
                     m->values[GATE], m->values[UP]);
    takt_decoder_backward(b, &m->projections[GATE], dx, dgate, addend);
    takt_decoder_backward(b, &m->projections[UP], dx, dup, dx);
}

void takt_mlp_learn(const takt_decoder_builder *b, takt_mlp *m)
{
    takt_decoder_learn(b, &m->down);
    takt_decoder_learn(b, &m->projections[GATE]);
    takt_decoder_learn(b, &m->projections[UP]);
}
