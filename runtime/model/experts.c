/* A mixture of experts, and the adapters that the configuration gives it.
 *
 * The gains are applied before the last product, so the backward pass needs only the gate's and the
 * up projection's results. All else that has a row for each choice is made again where it is used.
 */
#include "takt_experts.h"

#include <math.h>
#include <stdio.h>

#include "runtime/model/layer.h"

enum {
    GATE,
    UP,
    DOWN,

    /* Gate and up share an adapter's A, as in PEFT. */
    BEFORE = 0,
    AFTER = 1,

    /* A slice is whole experts, and is what streams or swaps at a time. */
    SLICE_VALUES = 1 << 24,
    MOST_SLICES = 16
};

typedef struct takt_experts_matrix matrix;
typedef struct takt_experts_adapter adapter;

#define NOTHING ((takt_tensor){0})

typedef struct name {
    char text[TAKT_NAME_BYTES + 1]; /* one that is cut is too long, and is refused */
} name;

static name name_of(const char *prefix, const char *module, const char *leaf, const char *suffix)
{
    name made;
    if (snprintf(made.text, sizeof made.text, "%s%s.%s%s", prefix, module, leaf, suffix) < 0) {
        made.text[0] = '\0';
    }
    return made;
}

static matrix declare_matrix(takt_layer *layer, const takt_experts *self, const char *leaf,
                             uint32_t outputs, uint32_t inputs)
{
    uint32_t count = self->spec.count;
    name whole = name_of("", self->spec.module, leaf, ".weight");
    matrix made = {.outputs = outputs, .inputs = inputs};
    for (uint32_t first = 0; first < count; first += self->slice_experts) {
        takt_weight slice = takt_layer_weight(
            layer, &(takt_weight_spec){whole.text, count * outputs, inputs, first * outputs,
                                       takt_min32(self->slice_experts, count - first) * outputs,
                                       .deviation = self->spec.deviation});
        made.first_id = first == 0 ? slice.value.id : made.first_id;
        made.stored = slice.stored;
    }
    return made;
}

static bool is_target(takt_layer *layer, const takt_experts *self, const char *leaf, bool is_linear)
{
    name module = name_of("", self->spec.module, leaf, "");
    return takt_targets_take(layer->targets, takt_lora_name_of(module.text), !is_linear);
}

/* By its usual name, or by Mixtral's. */
static bool is_either_target(takt_layer *layer, const takt_experts *self, const char *leaf,
                             const char *short_leaf)
{
    bool by_name = is_target(layer, self, leaf, self->spec.is_linear);
    return is_target(layer, self, short_leaf, false) || by_name;
}

/* B lies as in PEFT's files: [outputs, rank, experts]. */
static adapter declare_adapter(takt_layer *layer, const takt_experts *self, const char *leaf,
                               uint32_t outputs, uint32_t inputs)
{
    name module = name_of("", self->spec.module, leaf, "");
    const takt_lora lora = takt_lora_of_module(layer->config->lora, takt_lora_name_of(module.text));
    const uint32_t ranks = lora.rank * self->spec.count;
    name a = name_of(TAKT_LORA_PREFIX, self->spec.module, leaf, TAKT_LORA_A);
    name b = name_of(TAKT_LORA_PREFIX, self->spec.module, leaf, TAKT_LORA_B);
    adapter made = {.rank = lora.rank, .scale = (float)takt_lora_scale(&lora)};
    made.a =
        takt_layer_weight(layer, &(takt_weight_spec){a.text, ranks, inputs,
                                                     .deviation = (float)(1 / sqrt(3.0 * inputs)),
                                                     .source = TAKT_WEIGHT_FROM_ADAPTER});
    made.b = takt_layer_weight(
        layer, &(takt_weight_spec){b.text, outputs, ranks, .source = TAKT_WEIGHT_FROM_ADAPTER});
    return made;
}

static void declare_adapters(takt_layer *layer, takt_experts *self)
{
    const takt_experts_spec *spec = &self->spec;
    bool gate = is_either_target(layer, self, TAKT_LORA_GATE, "w1");
    bool up = is_either_target(layer, self, TAKT_LORA_UP, "w3");
    bool fused = is_target(layer, self, TAKT_LORA_GATE_UP, false);
    if (gate != up && layer->status == TAKT_OK) {
        TAKT_LAYER_REFUSE(layer, "--lora-targets: the experts' " TAKT_LORA_GATE " and " TAKT_LORA_UP
                                 " share one adapter, as in PEFT; name both, or neither");
    }
    if (gate || fused) {
        self->adapters[BEFORE] = declare_adapter(
            layer, self, gate ? TAKT_LORA_GATE : TAKT_LORA_GATE_UP, 2 * spec->width, spec->hidden);
    }
    if (is_either_target(layer, self, TAKT_LORA_DOWN, "w2")) {
        self->adapters[AFTER] =
            declare_adapter(layer, self, TAKT_LORA_DOWN, spec->hidden, spec->width);
    }
}

takt_experts takt_layer_experts(takt_layer *layer, const takt_experts_spec *spec)
{
    takt_experts self = {.spec = *spec};
    uint64_t widest = takt_max(takt_max(spec->hidden, 2 * (uint64_t)spec->width),
                               2 * (uint64_t)layer->config->lora.rank);
    if (layer->status == TAKT_OK &&
        (spec->chosen == 0 || spec->chosen > spec->count || spec->hidden == 0 || spec->width == 0 ||
         takt_size_multiply(spec->count, widest) > UINT32_MAX)) {
        TAKT_LAYER_REFUSE(layer, "a mixture needs sizes above 0, at least as many experts as it "
                                 "chooses, and under 2^32 rows in a matrix of all of them");
    }
    if (layer->status != TAKT_OK) {
        return self;
    }
    self.slice_experts = (uint32_t)takt_max(SLICE_VALUES / ((uint64_t)spec->hidden * spec->width),
                                            takt_divide_up(spec->count, MOST_SLICES));
    takt_linear_spec router = {
        {spec->router, spec->count, spec->hidden, .deviation = spec->deviation}, .module = NULL};
    self.router = spec->is_linear ? takt_layer_linear(layer, &router)
                                  : (takt_linear){takt_layer_weight(layer, &router.weight),
                                                  spec->count, .inputs = spec->hidden};
    self.matrices[GATE] = declare_matrix(layer, &self, TAKT_LORA_GATE, spec->width, spec->hidden);
    self.matrices[UP] = declare_matrix(layer, &self, TAKT_LORA_UP, spec->width, spec->hidden);
    self.matrices[DOWN] = declare_matrix(layer, &self, TAKT_LORA_DOWN, spec->hidden, spec->width);
    declare_adapters(layer, &self);
    return self;
}

/* The experts in one pass. */
typedef struct use {
    takt_layer *layer;
    takt_pass pass;
    takt_experts *self;
    uint32_t rows;
} use;

#define ADD(u, kernel, ...)                                                                        \
    takt_layer_add((u)->layer, (u)->pass, &(takt_operation){(kernel), {__VA_ARGS__}})

static use use_of(takt_layer *layer, takt_pass pass, takt_experts *self)
{
    return (use){layer, pass, self, self->tokens * self->spec.chosen};
}

static takt_tensor buffer(const use *u, uint64_t rows, uint64_t width)
{
    return takt_layer_buffer(u->layer, takt_size_multiply(rows * width, sizeof(float)));
}

static takt_kernel routing(const use *u, takt_kernel_kind kind, uint32_t width, takt_tensor addend)
{
    const takt_experts_spec *spec = &u->self->spec;
    return (takt_kernel){kind,
                         .route = {u->self->tokens, spec->count, spec->chosen, width,
                                   .normalizes = spec->normalizes, .has_addend = addend.id != 0}};
}

/* A row for each choice, of x[tokens, hidden]. */
static takt_tensor dispatch(const use *u, takt_tensor x)
{
    uint32_t hidden = u->self->spec.hidden;
    takt_kernel kernel = {TAKT_KERNEL_EMBED,
                          .embed = {u->rows, hidden, .count = u->self->tokens, .first = true}};
    takt_tensor rows = buffer(u, u->rows, hidden);
    ADD(u, kernel, rows, x, u->self->sources);
    return rows;
}

static takt_tensor gate_rows(const use *u)
{
    const takt_experts *self = u->self;
    takt_tensor gated = buffer(u, u->rows, self->spec.width);
    ADD(u, routing(u, TAKT_KERNEL_GAINED_SWIGLU, self->spec.width, NOTHING), gated,
        self->values[GATE], self->values[UP], self->gains);
    return gated;
}

/* Products with a matrix of [outputs, inputs] for each expert. */

typedef enum form {
    FORWARD,  /* y, x, the matrices */
    BACKWARD, /* dx, dy, the matrices */
    LEARN     /* their gradient, dy, x */
} form;

static takt_kernel grouped(const use *u, form way, uint32_t outputs, uint32_t inputs, bool adds)
{
    uint32_t count = u->self->spec.count;
    return (takt_kernel){TAKT_KERNEL_GROUPED, .matmul = {.m = way == LEARN ? outputs : u->rows,
                                                         .n = way == FORWARD ? outputs : inputs,
                                                         .k = way == LEARN     ? u->rows
                                                              : way == FORWARD ? inputs
                                                                               : outputs,
                                                         .transpose_a = way == LEARN,
                                                         .transpose_b = way == FORWARD,
                                                         .has_addend = adds,
                                                         .groups = count,
                                                         .all_groups = count}};
}

/* `one` and `other` are the form's operands but for the matrix. */
static void multiply_slices(const use *u, form way, const matrix *m, takt_tensor one,
                            takt_tensor other, bool adds)
{
    const takt_experts *self = u->self;
    takt_kernel kernel = grouped(u, way, m->outputs, m->inputs, adds);
    for (uint32_t first = 0, id = m->first_id;
         u->layer->status == TAKT_OK && first < self->spec.count;
         first += self->slice_experts, id += 2) {
        kernel.matmul.first_group = first;
        kernel.matmul.groups = takt_min32(self->slice_experts, self->spec.count - first);
        if (way == LEARN) {
            ADD(u, kernel, {id + 1, 0}, one, other, self->bounds);
        } else {
            kernel.stored = m->stored;
            ADD(u, kernel, one, other, {id, 0}, self->bounds);
        }
    }
}

/* One matrix's share of an adapter. */
typedef struct part {
    const matrix *m;
    const adapter *lora;
    uint64_t each;   /* values of its B for one expert */
    uint64_t offset; /* of those in the adapter's, in bytes */
} part;

static part part_of(const use *u, unsigned which)
{
    const takt_experts *self = u->self;
    const adapter *lora = &self->adapters[which == DOWN ? AFTER : BEFORE];
    uint64_t each = (uint64_t)self->matrices[which].outputs * lora->rank;
    return (part){&self->matrices[which], lora, each,
                  which == UP ? each * self->spec.count * sizeof(float) : 0};
}

static takt_tensor transpose(const use *u, takt_tensor x, uint64_t rows, uint64_t columns)
{
    takt_kernel kernel = {TAKT_KERNEL_GATHER,
                          .gather = {(uint32_t)columns, (uint32_t)rows, 1, rows * columns,
                                     .row_stride = 1, .column_stride = columns}};
    takt_tensor y = buffer(u, rows, columns);
    ADD(u, kernel, y, x);
    return y;
}

/* As [experts, outputs, rank]. */
static takt_tensor factor_b(const use *u, const part *p)
{
    return transpose(u, (takt_tensor){p->lora->b.value.id, p->offset}, p->each,
                     u->self->spec.count);
}

static void scale_thin(const use *u, const adapter *lora, takt_tensor thin)
{
    takt_kernel kernel = {TAKT_KERNEL_SCALE,
                          .scale = {(uint64_t)u->rows * lora->rank, lora->scale}};
    if (lora->scale != 1) {
        ADD(u, kernel, thin);
    }
}

/* The matrices `first` to `last` share x and an adapter, and each has one of `y`. */
static void project(const use *u, unsigned first, unsigned last, takt_tensor *y, takt_tensor x)
{
    takt_experts *self = u->self;
    adapter *lora = &self->adapters[first == DOWN ? AFTER : BEFORE];
    if (lora->rank > 0) {
        lora->thin = buffer(u, u->rows, lora->rank);
        ADD(u, grouped(u, FORWARD, lora->rank, self->matrices[first].inputs, false), lora->thin, x,
            lora->a.value, self->bounds);
        scale_thin(u, lora, lora->thin);
    }
    for (unsigned which = first; which <= last; which++, y++) {
        part p = part_of(u, which);
        *y = buffer(u, u->rows, p.m->outputs);
        if (lora->rank > 0) {
            takt_tensor b = factor_b(u, &p);
            takt_operation share = {grouped(u, FORWARD, p.m->outputs, lora->rank, false),
                                    {*y, lora->thin, b, self->bounds}};
            takt_operation none = {
                {TAKT_KERNEL_ZERO, .vector = {.count = (uint64_t)u->rows * p.m->outputs}}, {*y}};
            takt_layer_add_pair(u->layer, u->pass, &share, &none);
        }
        multiply_slices(u, FORWARD, p.m, *y, x, lora->rank > 0);
    }
}

static void learn_b(const use *u, const part *p, takt_tensor dy)
{
    uint32_t count = u->self->spec.count;
    takt_tensor db = buffer(u, count, p->each);
    ADD(u, grouped(u, LEARN, p->m->outputs, p->lora->rank, false), db, dy, p->lora->thin,
        u->self->bounds);
    takt_tensor sum = {p->lora->b.gradient.id, p->offset};
    takt_kernel add = {TAKT_KERNEL_ADD, .vector = {.count = count * p->each}};
    db = transpose(u, db, count, p->each);
    ADD(u, add, sum, sum, db);
}

/* Returns dx. An adapter learns here, as a linear map's does. */
static takt_tensor project_back(const use *u, unsigned first, unsigned last, const takt_tensor *dy,
                                takt_tensor x)
{
    const takt_experts *self = u->self;
    const adapter *lora = part_of(u, first).lora;
    const uint32_t inputs = self->matrices[first].inputs;
    takt_tensor dx = buffer(u, u->rows, inputs);
    if (lora->rank > 0) {
        takt_tensor dthin = buffer(u, u->rows, lora->rank);
        for (unsigned which = first; which <= last; which++) {
            part p = part_of(u, which);
            takt_tensor b = factor_b(u, &p);
            ADD(u, grouped(u, BACKWARD, p.m->outputs, lora->rank, which > first), dthin,
                dy[which - first], b, self->bounds);
            learn_b(u, &p, dy[which - first]);
        }
        scale_thin(u, lora, dthin);
        ADD(u, grouped(u, LEARN, lora->rank, inputs, true), lora->a.gradient, dthin, x,
            self->bounds);
        ADD(u, grouped(u, BACKWARD, lora->rank, inputs, false), dx, dthin, lora->a.value,
            self->bounds);
    }
    for (unsigned which = first; which <= last; which++) {
        multiply_slices(u, BACKWARD, &self->matrices[which], dx, dy[which - first],
                        lora->rank > 0 || which > first);
    }
    return dx;
}

void takt_experts_forward(takt_layer *layer, takt_experts *experts, uint32_t tokens, takt_tensor y,
                          takt_tensor x, takt_tensor addend)
{
    const takt_experts_spec *spec = &experts->spec;
    if (layer->status == TAKT_OK && (uint64_t)tokens * spec->chosen >= UINT32_MAX) {
        TAKT_LAYER_REFUSE(layer, "a microbatch has 2^32 choices of experts or more; use a smaller "
                                 "--micro-batch or --seq");
    }
    experts->tokens = tokens;
    experts->x = x;
    const use u = use_of(layer, TAKT_PASS_FORWARD, experts);
    takt_tensor logits = buffer(&u, tokens, spec->count);
    layer->keeps_fp32 = true;
    takt_linear_forward(layer, u.pass, &experts->router, tokens, logits, x, NOTHING);
    layer->keeps_fp32 = false;
    experts->scores = buffer(&u, tokens, 2 * (uint64_t)spec->count);
    experts->places = buffer(&u, u.rows, 1);
    experts->sources = buffer(&u, u.rows, 1);
    experts->gains = buffer(&u, u.rows, 1);
    experts->bounds = buffer(&u, (uint64_t)spec->count + 1, 1);
    ADD(&u, routing(&u, TAKT_KERNEL_ROUTE, 0, NOTHING), experts->scores, experts->places,
        experts->sources, experts->gains, experts->bounds, logits);
    takt_tensor results;
    project(&u, GATE, UP, experts->values, dispatch(&u, x));
    project(&u, DOWN, DOWN, &results, gate_rows(&u));
    ADD(&u, routing(&u, TAKT_KERNEL_COMBINE, spec->hidden, addend), y, results, experts->places,
        addend);
}

void takt_experts_backward(takt_layer *layer, takt_experts *experts, takt_tensor dx, takt_tensor dy,
                           takt_tensor dscores, takt_tensor addend)
{
    const takt_experts_spec *spec = &experts->spec;
    const use u = use_of(layer, TAKT_PASS_INPUT, experts);
    experts->dy = dy;
    experts->gated = gate_rows(&u);
    takt_tensor dresults = dispatch(&u, dy);
    takt_tensor dgated = project_back(&u, DOWN, DOWN, &dresults, experts->gated);
    takt_tensor *dvalues = experts->dvalues;
    dvalues[GATE] = buffer(&u, u.rows, spec->width);
    dvalues[UP] = buffer(&u, u.rows, spec->width);
    takt_tensor dgains = buffer(&u, u.rows, 1);
    ADD(&u, routing(&u, TAKT_KERNEL_GAINED_SWIGLU_BACKWARD, spec->width, NOTHING), dvalues[GATE],
        dvalues[UP], dgains, dgated, experts->values[GATE], experts->values[UP], experts->gains);
    takt_tensor drows = project_back(&u, GATE, UP, dvalues, dispatch(&u, experts->x));
    ADD(&u, routing(&u, TAKT_KERNEL_COMBINE, spec->hidden, addend), dx, drows, experts->places,
        addend);
    experts->dlogits = buffer(&u, experts->tokens, spec->count);
    ADD(&u, routing(&u, TAKT_KERNEL_ROUTE_BACKWARD, 0, dscores), experts->dlogits, experts->scores,
        experts->places, dgains, dscores);
    layer->keeps_fp32 = true;
    takt_linear_backward(layer, &experts->router, dx, experts->dlogits, dx);
    layer->keeps_fp32 = false;
}

void takt_experts_learn(takt_layer *layer, takt_experts *experts)
{
    const use u = use_of(layer, TAKT_PASS_WEIGHT, experts);
    if (layer->config->lora.rank > 0) {
        return;
    }
    layer->keeps_fp32 = true;
    takt_linear_learn(layer, u.pass, &experts->router, experts->dlogits);
    layer->keeps_fp32 = false;
    multiply_slices(&u, LEARN, &experts->matrices[DOWN], dispatch(&u, experts->dy), experts->gated,
                    true);
    takt_tensor rows = dispatch(&u, experts->x);
    for (unsigned which = GATE; which <= UP; which++) {
        multiply_slices(&u, LEARN, &experts->matrices[which], experts->dvalues[which], rows, true);
    }
}
