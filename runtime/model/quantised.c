#include "runtime/model/quantised.h"

#include <string.h>

#include "board/board.h"
#include "board/quantised.h"
#include "runtime/model/layer.h"

static_assert(sizeof(takt_copy_key) == 40, "a key must have no padding");

/* With fewer rows than a band has, a copy would be mostly padding. */
bool takt_layer_gains_by_copies(const takt_layer *layer)
{
    const takt_config *config = layer->config;
    return config->dtype == TAKT_DTYPE_INT16 && !layer->keeps_fp32 &&
           (uint64_t)config->microbatch_size * config->sequence_length / layer->layout->sp >=
               BAND_LINES &&
           takt_board_has_kernel(&(takt_kernel){TAKT_KERNEL_QUANTISE, .dtype = TAKT_DTYPE_INT16});
}

/* Null if there is none. The operand is an x, so its rows are tokens. */
static const takt_copy_recipe *recipe_for(const takt_layer *layer, const takt_operation *product,
                                          takt_side side)
{
    const takt_kernel *kernel = &product->kernel;
    takt_tensor x = product->operands[side];
    uint32_t rows = side == TAKT_SIDE_A ? kernel->matmul.m : kernel->matmul.k;
    uint32_t width = side == TAKT_SIDE_A ? kernel->matmul.k : kernel->matmul.n;
    for (size_t i = 0; layer->count.id == 0 && i < TAKT_COUNT_OF(layer->copies.recipes); i++) {
        const takt_copy_recipe *recipe = &layer->copies.recipes[i];
        if (recipe->edge && recipe->result.id == x.id && recipe->result.offset == x.offset &&
            recipe->count == (uint64_t)rows * width &&
            (recipe->edge != TAKT_EDGE_NORM || recipe->width == width)) {
            return recipe;
        }
    }
    return NULL;
}

bool takt_layer_has_recipe(const takt_layer *layer, const takt_operation *product, takt_side side)
{
    return recipe_for(layer, product, side) != NULL;
}

/* Its target is still to be filled in. */
static takt_operation quantising(const takt_operation *product, takt_side side)
{
    takt_operation made = {product->kernel, {[1] = product->operands[side]}};
    made.kernel.kind = TAKT_KERNEL_QUANTISE;
    made.kernel.dtype = TAKT_DTYPE_INT16;
    made.kernel.matmul.has_addend = false;
    made.kernel.matmul.quantised_a = side == TAKT_SIDE_A;
    made.kernel.matmul.quantised_b = side == TAKT_SIDE_B;
    if (side == TAKT_SIDE_A) {
        made.kernel.matmul.n = 1;
        made.kernel.matmul.transpose_b = false;
        made.kernel.stored = (takt_stored){0};
    } else {
        made.kernel.matmul.m = 1;
    }
    return made;
}

static uint64_t copy_bytes(const takt_operation *quantise)
{
    return takt_kernel_describe(&quantise->kernel).uses[0].bytes;
}

uint32_t takt_layer_quantise(takt_layer *layer, takt_pass pass, const takt_operation *product,
                             takt_side side)
{
    const takt_kernel *kernel = &product->kernel;
    bool is_a = side == TAKT_SIDE_A;
    takt_copy_key key = {.offset = product->operands[side].offset,
                         .count_offset = layer->count.offset,
                         .source = product->operands[side].id,
                         .count = layer->count.id,
                         .first_row = layer->first_row,
                         .lines = is_a ? kernel->matmul.m : kernel->matmul.n,
                         .terms = kernel->matmul.k,
                         .side = (uint8_t)side,
                         .transposed =
                             is_a ? kernel->matmul.transpose_a : kernel->matmul.transpose_b,
                         .pass = (uint8_t)pass,
                         .twins = layer->twins};
    takt_copies *copies = &layer->copies;
    for (size_t i = 0; i < TAKT_COUNT_OF(copies->latest); i++) {
        if (memcmp(&copies->latest[i].key, &key, sizeof key) == 0) {
            return copies->latest[i].id;
        }
    }
    takt_operation quantise = quantising(product, side);
    const takt_copy_recipe *recipe = recipe_for(layer, product, side);
    /* A norm has to run for its scales anyway, so an a reads what it has just written. */
    if (recipe && !(is_a && recipe->edge == TAKT_EDGE_NORM)) {
        quantise.kernel.matmul.edge = recipe->edge;
        memcpy(quantise.operands + 1, recipe->sources, sizeof recipe->sources);
    }
    uint64_t bytes = copy_bytes(&quantise);
    if (bytes == 0) {
        return 0; /* the product itself will be refused */
    }
    quantise.operands[0] = takt_layer_buffer(layer, bytes);
    takt_layer_add(layer, pass, &quantise);
    size_t place = copies->made++ % TAKT_COUNT_OF(copies->latest);
    copies->latest[place].key = key;
    copies->latest[place].id = quantise.operands[0].id;
    return quantise.operands[0].id;
}

uint32_t takt_layer_quantise_weight(takt_layer *layer, takt_pass pass,
                                    const takt_operation *product)
{
    takt_operation quantise = quantising(product, TAKT_SIDE_B);
    uint64_t bytes = copy_bytes(&quantise);
    if (bytes == 0) {
        return 0;
    }
    quantise.operands[0] = takt_layer_derived(layer, bytes);
    takt_layer_add_pair(layer, pass, &quantise, NULL);
    return quantise.operands[0].id;
}

takt_operation takt_over_copy(takt_operation product, takt_side side, uint32_t id)
{
    if (id == 0) {
        return product;
    }
    product.operands[side] = (takt_tensor){.id = id};
    if (side == TAKT_SIDE_A) {
        product.kernel.matmul.quantised_a = true;
    } else {
        product.kernel.matmul.quantised_b = true;
        product.kernel.stored = (takt_stored){0};
    }
    return product;
}
