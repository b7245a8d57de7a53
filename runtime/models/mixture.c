#include "runtime/models/mixture.h"

#include <string.h>

void takt_mixture_forward(const takt_decoder_builder *b, takt_experts *m, takt_tensor y,
                          takt_tensor x, takt_tensor addend)
{
    const takt_llama_shape *shape = b->shape;
    const takt_role_tensor router = takt_decoder_tensor(b, TAKT_ROLE_ROUTER);
    takt_role_tensor module = takt_decoder_tensor(b, TAKT_ROLE_EXPERTS_DOWN);
    module.name[strlen(module.name) - strlen(".down_proj.weight")] = '\0';
    const bool may_choose = takt_family_key_of(b->family, TAKT_KEY_NORMALIZES_GAINS) != NULL;
    *m = takt_layer_experts(b->layer,
                            &(takt_experts_spec){module.name, router.name, shape->experts,
                                                 shape->chosen_experts, shape->hidden,
                                                 module.columns, TAKT_DECODER_DEVIATION,
                                                 !may_choose || shape->normalizes_gains,
                                                 .is_linear = !b->family->experts.were_fused});
    takt_experts_forward(b->layer, m, b->rows, y, x, addend);
    if (b->tally.value.id) {
        takt_kernel add = {TAKT_KERNEL_ADD,
                           .vector = {.count = (uint64_t)2 * b->rows * shape->experts}};
        TAKT_DECODER_ADD(b, add, b->tally.value, b->tally.value, m->scores);
    }
}

void takt_mixture_backward(const takt_decoder_builder *b, takt_experts *m, takt_tensor dx,
                           takt_tensor dy, takt_tensor addend)
{
    takt_experts_backward(b->layer, m, dx, dy, b->tally.gradient, addend);
}

void takt_mixture_learn(const takt_decoder_builder *b, takt_experts *m)
{
    takt_experts_learn(b->layer, m);
}
