/* Linear maps, and the adapters that the configuration gives them. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/model/halving.h"
#include "runtime/model/layer.h"
#include "runtime/model/quantised.h"
#include "runtime/model/rounded.h"

/* A factor's tensors follow each other. */
enum {
    VALUE,
    GRADIENT
};

/* Which side of the matrix the ranks of a tensor group share out. Each has all of the factor on the
 * other side, and only a part of the sum that is its gradient. */
enum {
    SPLITS_NOTHING,
    SPLITS_OUTPUTS,
    SPLITS_INPUTS
};

enum {
    THIN_RANK = 32 /* at most */
};

#define NOTHING ((takt_tensor){0})

static takt_lora_name module_of(const takt_linear_spec *spec)
{
    return spec->module ? (takt_lora_name){spec->module, strlen(spec->module)}
                        : takt_lora_module_of(spec->weight.name);
}

static void declare_factor_a(takt_layer *layer, const takt_weight_spec *weight,
                             takt_lora_name module, takt_linear *linear)
{
    char name[TAKT_NAME_BYTES];
    int longest = (int)(sizeof name - sizeof(TAKT_LORA_PREFIX TAKT_LORA_A));
    if (module.length > (size_t)longest) {
        TAKT_LAYER_REFUSE(layer, "%s is to have an adapter, so name it in at most %d bytes",
                          module.text, longest);
        return;
    }
    if (weight->split && layer->layout->tp > 1) {
        linear->splits = linear->inputs < weight->columns ? SPLITS_INPUTS : SPLITS_OUTPUTS;
    }
    uint32_t rank = layer->config->lora.rank;
    /* PEFT draws A from within 1 / sqrt(inputs) of zero. */
    takt_weight_spec a = {.name = name,
                          .rows = rank,
                          .columns = weight->columns,
                          .deviation = (float)(1 / sqrt(3.0 * weight->columns)),
                          .split = linear->splits == SPLITS_INPUTS,
                          .first_column = weight->first_column,
                          .column_count = weight->column_count,
                          .source = TAKT_WEIGHT_FROM_ADAPTER};
    (void)snprintf(name, sizeof name, TAKT_LORA_PREFIX "%.*s" TAKT_LORA_A, (int)module.length,
                   module.text);
    linear->adapter = takt_layer_weight(layer, &a).value.id;
}

static void declare_factor_b(takt_layer *layer, const takt_weight_spec *weight,
                             takt_lora_name module, takt_linear *linear)
{
    char name[TAKT_NAME_BYTES];
    takt_weight_spec b = {.name = name,
                          .rows = weight->rows,
                          .columns = layer->config->lora.rank,
                          .first_row = weight->first_row,
                          .row_count = weight->row_count,
                          .split = linear->splits == SPLITS_OUTPUTS,
                          .source = TAKT_WEIGHT_FROM_ADAPTER};
    (void)snprintf(name, sizeof name, TAKT_LORA_PREFIX "%.*s" TAKT_LORA_B, (int)module.length,
                   module.text);
    linear->factor_b = takt_layer_weight(layer, &b).value.id;
}

void takt_layer_linear_slices(takt_layer *layer, const takt_linear_spec *spec, uint32_t slice_rows,
                              uint32_t slice_count, takt_linear *slices)
{
    const takt_weight_spec *whole = &spec->weight;
    uint32_t rows = whole->row_count ? whole->row_count : whole->rows;
    if (layer->status == TAKT_OK &&
        (slice_count == 0 || (uint64_t)slice_rows * (slice_count - 1) >= rows ||
         (slice_count > 1 && slice_rows == 0))) {
        TAKT_LAYER_REFUSE(layer, "a linear map needs a matrix, and some of its rows in each slice");
    }
    takt_linear linear = {.inputs = whole->column_count ? whole->column_count : whole->columns};
    for (uint32_t i = 0; i < slice_count; i++) {
        takt_weight_spec slice = *whole;
        slice.first_row += i * slice_rows;
        slice.row_count = i + 1 < slice_count ? slice_rows : rows - i * slice_rows;
        slices[i] = (takt_linear){takt_layer_weight(layer, &slice), slice.row_count, linear.inputs,
                                  .first_output = i * slice_rows, .is_fixed = whole->fixed};
    }
    if (layer->status == TAKT_OK &&
        takt_targets_take(layer->targets, module_of(spec), spec->is_head)) {
        declare_factor_a(layer, whole, module_of(spec), &linear);
        declare_factor_b(layer, whole, module_of(spec), &linear);
    }
    for (uint32_t i = 0; i < slice_count; i++) {
        slices[i].adapter = linear.adapter;
        slices[i].factor_b = linear.factor_b;
        slices[i].splits = linear.splits;
    }
}

void takt_layer_linear_parts(takt_layer *layer, const takt_linear_spec *spec,
                             const takt_row_range *ranges, uint32_t count, takt_linear *parts)
{
    takt_weight_spec part = spec->weight;
    takt_linear shared = {.inputs = part.column_count ? part.column_count : part.columns};
    for (uint32_t i = 0; i < count; i++) {
        part.first_row = ranges[i].first;
        part.row_count = ranges[i].count;
        parts[i] = (takt_linear){takt_layer_weight(layer, &part), part.row_count,
                                 .inputs = shared.inputs, .is_fixed = part.fixed};
    }
    if (layer->status != TAKT_OK ||
        !takt_targets_take(layer->targets, module_of(spec), spec->is_head)) {
        return;
    }
    declare_factor_a(layer, &spec->weight, module_of(spec), &shared);
    for (uint32_t i = 0; i < count; i++) {
        part.first_row = ranges[i].first;
        part.row_count = ranges[i].count;
        parts[i].adapter = shared.adapter;
        parts[i].splits = shared.splits;
        declare_factor_b(layer, &part, module_of(spec), &parts[i]);
    }
}

takt_linear takt_layer_linear(takt_layer *layer, const takt_linear_spec *spec)
{
    takt_linear linear;
    takt_layer_linear_slices(layer, spec, 0, 1, &linear);
    return linear;
}

/* One use of a map, in one pass. */
typedef struct use {
    takt_layer *layer;
    takt_pass pass;
    const takt_linear *linear;
    uint32_t rank;
} use;

static use use_of(takt_layer *layer, takt_pass pass, const takt_linear *linear)
{
    return (use){layer, pass, linear, layer->config->lora.rank};
}

/* Of a map's own matrix, or of one of its adapter's. */
typedef struct matrix {
    takt_weight weight;
    uint32_t outputs, inputs;
} matrix;

/* On a GPU in bf16, products read a copy of the matrix, once there is one. */
static matrix or_copy(matrix m, uint32_t copy)
{
    m.weight.value = TAKT_FOR_GPU && copy ? (takt_tensor){.id = copy} : m.weight.value;
    return m;
}

static matrix own(const use *u)
{
    return or_copy((matrix){u->linear->weight, u->linear->outputs, u->linear->inputs},
                   u->linear->weight_copies[0]);
}

static matrix factor_a(const use *u)
{
    uint32_t id = u->linear->adapter;
    return or_copy((matrix){{.value = {.id = id + VALUE}, .gradient = {.id = id + GRADIENT}},
                            u->rank,
                            u->linear->inputs},
                   u->linear->factor_copies[0]);
}

static matrix factor_b(const use *u)
{
    uint32_t id = u->linear->factor_b;
    uint64_t offset = (uint64_t)u->linear->first_output * u->rank * sizeof(float);
    return or_copy((matrix){{.value = {id + VALUE, offset}, .gradient = {id + GRADIENT, offset}},
                            u->linear->outputs,
                            u->rank},
                   u->linear->factor_copies[1]);
}

/* Frozen weights get none: those are kept small, and may stream. */
static void round_once(const use *u, matrix m, uint32_t *copy)
{
    if (*copy == 0 && !u->layer->keeps_fp32 && m.inputs % HALVED_STEP == 0) {
        takt_linear whole = {m.weight, m.outputs, .inputs = m.inputs};
        *copy = takt_layer_round_weights(u->layer, u->pass, &whole, 1);
    }
}

static void round_matrices(const use *u, takt_linear *linear)
{
    if (u->rank == 0) {
        round_once(u, own(u), &linear->weight_copies[0]);
    } else if (linear->adapter) {
        round_once(u, factor_a(u), &linear->factor_copies[0]);
        round_once(u, factor_b(u), &linear->factor_copies[1]);
    }
}

static takt_operation forward(const use *u, matrix m, takt_tensor y, takt_tensor x,
                              takt_tensor addend)
{
    takt_kernel kernel = {TAKT_KERNEL_MATMUL,
                          .matmul = {u->linear->rows, m.outputs, m.inputs, .transpose_b = true,
                                     .has_addend = addend.id != 0},
                          .stored = m.weight.stored};
    return (takt_operation){kernel, {y, x, m.weight.value, addend}};
}

/* An adapter has no part in the frozen model, so its operations have no twins. */
static void add_for_adapter(const use *u, takt_operation operation)
{
    takt_layer_add_pair(u->layer, u->pass, &operation, NULL);
}

static takt_operation backward(const use *u, matrix m, takt_tensor dx, takt_tensor dy,
                               takt_tensor addend)
{
    takt_kernel kernel = {
        TAKT_KERNEL_MATMUL,
        .matmul = {u->linear->rows, m.inputs, m.outputs, .has_addend = addend.id != 0},
        .stored = m.weight.stored};
    return (takt_operation){kernel, {dx, dy, m.weight.value, addend}};
}

static takt_operation learn(const use *u, matrix m, takt_tensor dy, takt_tensor x)
{
    takt_tensor sum = m.weight.gradient;
    takt_kernel kernel = {TAKT_KERNEL_MATMUL, .matmul = {m.outputs, m.inputs, u->linear->rows,
                                                         .transpose_a = true, .has_addend = true}};
    return (takt_operation){kernel, {sum, dy, x, sum}};
}

static void add(const use *u, takt_operation operation)
{
    takt_layer_add(u->layer, u->pass, &operation);
}

/* In int16, each of these four has a product read a quantised copy, where that pays. */

static takt_operation share_a(const use *u, takt_operation product)
{
    return takt_layer_quantises(u->layer)
               ? takt_over_copy(product, TAKT_SIDE_A,
                                takt_layer_quantise(u->layer, u->pass, &product, TAKT_SIDE_A))
               : product;
}

static takt_operation share_weight(const use *u, takt_operation product, uint32_t *copy)
{
    if (!takt_layer_quantises(u->layer) ||
        u->layer->config->weight_copies != TAKT_WEIGHT_COPIES_ON) {
        return product;
    }
    if (*copy == 0) {
        *copy = takt_layer_quantise_weight(u->layer, u->pass, &product);
    }
    return takt_over_copy(product, TAKT_SIDE_B, *copy);
}

/* Half the bytes then wait for the backward passes, unless those read x itself anyway. None wait if
 * x came from a norm or an activation: the copy is then made on the way back, from what that
 * kernel's own backward pass keeps. It is dropped like any other result if nothing is learnt. */
static void save_x(const use *u, takt_linear *linear, bool may_wait)
{
    takt_layer *layer = u->layer;
    takt_operation product = learn(u, own(u), NOTHING, linear->x);
    bool pays = takt_layer_quantises(layer) && linear->x.id != layer->attended &&
                (u->rank == 0 || linear->adapter);
    linear->saves_late = pays && may_wait && takt_layer_has_recipe(layer, &product, TAKT_SIDE_B);
    linear->saved = pays && !linear->saves_late
                        ? takt_layer_quantise(layer, u->pass, &product, TAKT_SIDE_B)
                        : 0;
    linear->saved_count = layer->count.id;
    linear->saved_first_row = layer->first_row;
}

static void save_x_late(const use *u, takt_linear *linear)
{
    if (TAKT_WITH_INT16 && linear->saves_late) {
        save_x(u, linear, false);
    }
}

static takt_operation learn_from_x(const use *u, matrix m, takt_tensor dy)
{
    const takt_linear *linear = u->linear;
    bool is_alike = takt_layer_quantises(u->layer) && linear->saved_count == u->layer->count.id &&
                    linear->saved_first_row == u->layer->first_row;
    return takt_over_copy(learn(u, m, dy, linear->x), TAKT_SIDE_B, is_alike ? linear->saved : 0);
}

/* Thin tensors are [rows, rank]: between the two factors, and all that ranks scale or exchange. */

static uint64_t thin_count(const use *u)
{
    return (uint64_t)u->linear->rows * u->rank;
}

static takt_tensor thin_buffer(const use *u)
{
    return takt_layer_buffer(u->layer, thin_count(u) * sizeof(float));
}

static void scale_thin(const use *u, takt_tensor thin)
{
    float factor = (float)takt_lora_scale(&u->layer->config->lora);
    takt_kernel kernel = {TAKT_KERNEL_SCALE, .scale = {thin_count(u), factor}};
    if (factor != 1) {
        add_for_adapter(u, (takt_operation){kernel, {thin}});
    }
}

/* For a product of an adapter's that finds no quantised copy to read. Such a one waits for memory,
 * so quantising would only add to its time. */
static void add_thin(const use *u, takt_operation product)
{
    bool kept = u->layer->keeps_fp32;
    u->layer->keeps_fp32 |= u->layer->config->dtype == TAKT_DTYPE_INT16 && u->rank <= THIN_RANK &&
                            !product.kernel.matmul.quantised_b;
    add_for_adapter(u, product);
    u->layer->keeps_fp32 = kept;
}

static void sum_thin(const use *u, takt_tensor thin, unsigned if_splits)
{
    takt_collective sum = {TAKT_COLLECTIVE_ALL_REDUCE, TAKT_GROUP_TENSOR,
                           thin_count(u) * sizeof(float), .target = thin};
    if (u->linear->splits == if_splits) {
        takt_layer_communicate(u->layer, u->pass, &sum);
    }
}

/* Here and below the adapter's share comes first, and is the addend of the large product. That has
 * the time to read it, and the thin product only writes. */
void takt_linear_forward(takt_layer *layer, takt_pass pass, takt_linear *linear, uint32_t rows,
                         takt_tensor y, takt_tensor x, takt_tensor addend)
{
    use u = use_of(layer, pass, linear);
    linear->rows = rows;
    linear->x = x;
    if (takt_config_halves(layer->config)) {
        round_matrices(&u, linear);
    }
    save_x(&u, linear, true);
    const takt_operation frozen = share_a(
        &u, share_weight(&u, forward(&u, own(&u), y, x, addend), &linear->weight_copies[0]));
    if (linear->adapter) {
        takt_tensor thin = thin_buffer(&u);
        linear->thin = thin.id;
        add_for_adapter(&u, share_a(&u, forward(&u, factor_a(&u), thin, x, NOTHING)));
        scale_thin(&u, thin);
        add_thin(&u, forward(&u, factor_b(&u), y, thin, addend));
        addend = y;
    }
    takt_operation product = frozen;
    product.kernel.matmul.has_addend = addend.id != 0;
    product.operands[3] = addend;
    takt_layer_add_pair(layer, pass, &product, &frozen);
}

takt_linear takt_linear_without_adapter(const takt_linear *linear)
{
    return (takt_linear){linear->weight, linear->outputs, .inputs = linear->inputs};
}

bool takt_linear_is_frozen(const takt_layer *layer, const takt_linear *linear)
{
    return layer->config->lora.rank > 0 && !linear->adapter;
}

/* Adds to both factors' gradients, and gives dx, if there is one, the adapter's share. */
static void learn_adapter(const use *u, takt_tensor dx, takt_tensor dy, takt_tensor addend)
{
    takt_tensor thin = {.id = u->linear->thin};
    takt_tensor dthin = thin_buffer(u);
    add(u, share_a(u, backward(u, factor_b(u), dthin, dy, NOTHING)));
    scale_thin(u, dthin);
    sum_thin(u, thin, SPLITS_INPUTS);
    add_thin(u, learn(u, factor_b(u), dy, thin));
    if (dx.id) {
        add_thin(u, backward(u, factor_a(u), dx, dthin, addend));
    }
    sum_thin(u, dthin, SPLITS_OUTPUTS);
    add_thin(u, learn_from_x(u, factor_a(u), dthin));
}

/* An adapter learns here: that costs next to nothing, and lets go of x and dy. */
void takt_linear_backward(takt_layer *layer, takt_linear *linear, takt_tensor dx, takt_tensor dy,
                          takt_tensor addend)
{
    use u = use_of(layer, TAKT_PASS_INPUT, linear);
    save_x_late(&u, linear);
    if (linear->thin) {
        learn_adapter(&u, dx, dy, addend);
        linear->thin = 0;
        addend = dx;
    } else if (linear->adapter && layer->status == TAKT_OK) {
        TAKT_LAYER_REFUSE(layer, "a linear map goes forward, backward and learns, in that order");
    }
    add(&u, share_a(&u, share_weight(&u, backward(&u, own(&u), dx, dy, addend),
                                     &linear->weight_copies[1])));
}

void takt_linear_learn(takt_layer *layer, takt_pass pass, takt_linear *linear, takt_tensor dy)
{
    use u = use_of(layer, pass, linear);
    save_x_late(&u, linear);
    if (linear->thin) {
        learn_adapter(&u, NOTHING, dy, NOTHING);
        linear->thin = 0;
    }
    if (u.rank == 0) {
        add(&u, learn_from_x(&u, own(&u), dy));
    }
}
