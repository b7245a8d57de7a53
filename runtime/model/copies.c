#include "runtime/model/copies.h"

void takt_copies_forget(takt_copies *copies, uint32_t source)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(copies->latest); i++) {
        takt_copy_key *key = &copies->latest[i].key;
        if (key->source == source || key->count == source) {
            *key = (takt_copy_key){0};
        }
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(copies->recipes); i++) {
        takt_copy_recipe *recipe = &copies->recipes[i];
        const takt_tensor *sources = recipe->sources;
        if (recipe->result.id == source || sources[0].id == source || sources[1].id == source ||
            sources[2].id == source) {
            *recipe = (takt_copy_recipe){0};
        }
    }
}

void takt_copies_note_recipe(takt_copies *copies, const takt_kernel *kernel,
                             const takt_tensor *operands)
{
    takt_copy_recipe recipe = {0};
    if (kernel->kind == TAKT_KERNEL_NORM) {
        recipe = (takt_copy_recipe){TAKT_EDGE_NORM,
                                    operands[0],
                                    {operands[2], operands[1], operands[3]},
                                    (uint64_t)kernel->norm.rows * kernel->norm.width,
                                    kernel->norm.width};
    } else if (kernel->kind == TAKT_KERNEL_SWIGLU && !kernel->vector.is_sigmoid) {
        recipe = (takt_copy_recipe){kernel->vector.is_gelu ? TAKT_EDGE_GELU : TAKT_EDGE_SILU,
                                    operands[0],
                                    {operands[1], operands[2]},
                                    .count = kernel->vector.count};
    }
    if (recipe.edge) {
        copies->recipes[copies->noted++ % TAKT_COUNT_OF(copies->recipes)] = recipe;
    }
}
