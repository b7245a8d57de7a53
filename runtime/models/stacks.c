#include "runtime/models/stacks.h"

#include <stdio.h>
#include <string.h>

#include "runtime/models/roles.h"

enum {
    GATE,
    UP,
    DOWN,
    MATRICES
};

typedef takt_status mover(takt_source *source, const takt_stacking *how, takt_error *error);

typedef struct name {
    char text[TAKT_NAME_BYTES + 32];
} name;

/* A name within the block's feed-forward module. */
static name name_of(const takt_llama_shape *shape, uint32_t block, const char *rest)
{
    const takt_family *family = takt_family_find(shape->model_type);
    const bool renames =
        family->experts.renames_module && shape->expert_naming & TAKT_EXPERTS_RENAMED;
    name made;
    (void)snprintf(made.text, sizeof made.text, "model.layers.%u.%.16s.%.48s", block,
                   renames ? "mlp" : family->experts.module, rest);
    return made;
}

static takt_status move_fused(takt_source *source, const takt_llama_shape *shape, uint32_t block,
                              const takt_role_tensor *stacks, const char *const *leaves,
                              mover *move, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (int first = GATE; status == TAKT_OK && first < MATRICES; first += 2) {
        const name holder = name_of(shape, block, leaves[first / 2]);
        const takt_stacking how = {holder.text,
                                   {stacks[first].name, first == GATE ? stacks[UP].name : NULL},
                                   .total = shape->experts,
                                   .count = shape->experts,
                                   .rows = stacks[first].rows / shape->experts,
                                   .columns = stacks[first].columns,
                                   .is_deep = true};
        status = move(source, &how, error);
    }
    return status;
}

static takt_status move_apart(takt_source *source, const takt_llama_shape *shape, uint32_t block,
                              const takt_role_tensor *stacks, const char *const *leaves,
                              mover *move, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t turn = shape->experts * MATRICES; status == TAKT_OK && turn-- > 0;) {
        const takt_role_tensor *stack = &stacks[turn % MATRICES];
        char rest[48];
        (void)snprintf(rest, sizeof rest, "experts.%u.%.16s.weight", turn / MATRICES,
                       leaves[turn % MATRICES]);
        const name holder = name_of(shape, block, rest);
        const takt_stacking how = {holder.text,
                                   {stack->name},
                                   shape->experts,
                                   turn / MATRICES,
                                   1,
                                   stack->rows / shape->experts,
                                   .columns = stack->columns};
        status = move(source, &how, error);
    }
    return status;
}

static takt_status move_block(takt_source *source, const takt_llama_shape *shape, uint32_t block,
                              mover *move, takt_error *error)
{
    static const char *const fused[] = {"experts.gate_up_proj", "experts.down_proj"};
    const takt_family_experts *own = &takt_family_find(shape->model_type)->experts;
    const takt_role_tensor router = takt_role_tensor_of(shape, TAKT_ROLE_ROUTER, block);
    const name holder = name_of(shape, block, own->router);
    takt_role_tensor stacks[MATRICES];
    for (int i = GATE; i < MATRICES; i++) {
        stacks[i] = takt_role_tensor_of(shape, (takt_role)(TAKT_ROLE_EXPERTS_GATE + i), block);
    }
    if (!(shape->expert_naming & TAKT_EXPERTS_RENAMED) && strcmp(holder.text, router.name) != 0) {
        const takt_stacking how = {holder.text, {router.name},       .total = 1,
                                   .count = 1,  .rows = router.rows, .columns = router.columns};
        takt_status status = move(source, &how, error);
        if (status != TAKT_OK) {
            return status;
        }
    }
    const bool is_fused = shape->expert_naming & TAKT_EXPERTS_FUSED;
    return (is_fused || own->were_fused ? move_fused : move_apart)(
        source, shape, block, stacks, is_fused ? fused : own->leaves, move, error);
}

static takt_status move_all(takt_source *source, const takt_llama_shape *shape, mover *move,
                            takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t block = 0; status == TAKT_OK && block < shape->layers; block++) {
        if (takt_family_feed_forward(shape, block) == TAKT_FEED_FORWARD_EXPERTS) {
            status = move_block(source, shape, block, move, error);
        }
    }
    return status;
}

takt_status takt_stacks_gather(takt_source *folder, takt_llama_shape *shape, takt_error *error)
{
    uint32_t block = 0;
    while (block < shape->layers &&
           takt_family_feed_forward(shape, block) != TAKT_FEED_FORWARD_EXPERTS) {
        block++;
    }
    if (block == shape->layers) {
        return TAKT_OK;
    }
    const char *router = takt_family_find(shape->model_type)->experts.router;
    shape->expert_naming = 0;
    if (!takt_source_has(folder, name_of(shape, block, router).text) &&
        takt_source_has(folder, takt_role_tensor_of(shape, TAKT_ROLE_ROUTER, block).name)) {
        shape->expert_naming = TAKT_EXPERTS_RENAMED;
    }
    if (takt_source_has(folder, name_of(shape, block, "experts.gate_up_proj").text)) {
        shape->expert_naming |= TAKT_EXPERTS_FUSED;
    }
    return move_all(folder, shape, takt_source_stack, error);
}

takt_status takt_stacks_scatter(takt_source *weights, const takt_llama_shape *shape,
                                takt_error *error)
{
    return move_all(weights, shape, takt_source_unstack, error);
}
