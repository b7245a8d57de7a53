/* How a model describes itself to takt. Public.
 *
 * A model is a list of layers. Each declares its weights and buffers, and for each pass a list of
 * kernels with their operands. That is all: takt works out lifetimes, offsets, recompute, swap
 * and transfers from what the kernels read and write, and leaves out every kernel whose results
 * neither the loss nor a trainable weight's gradient depends on. Nothing runs during a description.
 */
#ifndef TAKT_LAYER_H
#define TAKT_LAYER_H

#include <stddef.h>

#include "takt_kernel.h"
#include "takt_layout.h"
#include "takt_model_folder.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lasts for one call of `describe`. After a mistake the functions below do nothing, and
 * takt_compile reports the first one with its layer. */
typedef struct takt_layer takt_layer;

/* A place in a tensor. Add to `offset` to name a part. All zero means no operand. */
typedef struct takt_tensor {
    uint32_t id;
    uint64_t offset; /* in bytes */
} takt_tensor;

typedef struct takt_layer_info {
    uint32_t index;
    uint32_t sequences;   /* in a microbatch */
    uint32_t length;      /* tokens in a whole sequence, whatever --sp is */
    uint64_t step_tokens; /* in a whole step, learnt or not; see takt_kernel_call.learnt_tokens */
    float dropout;
    /* The rank that the layer is described for. Ranks may differ in their kernels' numbers and in
     * which part of a weight they hold, but they declare and add the same things in the same
     * order, and rank 0's are the largest. Their pp coordinate must make no difference. */
    const takt_layout *layout;
    uint32_t rank;
    uint32_t tally_count; /* in an evaluation under takt_config.tallies; else 0 */
    bool anchors; /* a step of adapters under takt_config.anchors; see takt_layer_begin_twins */
    bool adapts;  /* adapters have frozen the model's weights */
    bool fuses;   /* on a GPU in bf16; see takt_kernel.fused and takt_linear_join */
} takt_layer_info;

/* Something that a checkpoint must agree on, such as {"--hidden", "512"}. */
typedef struct takt_setting {
    char name[32];
    char value[32];
} takt_setting;

/* Writes the number exactly, and the same in every locale. A longer name is cut. */
takt_setting takt_setting_of(const char *name, double value);

#define TAKT_MODEL_SETTINGS 32

/* All that it points to must last until the runtime is closed. */
typedef struct takt_model {
    uint32_t layer_count;
    /* Called several times for each layer, and must say the same each time. */
    void (*describe)(const void *context, takt_layer *layer, const takt_layer_info *info);
    const void *context;
    uint32_t vocabulary; /* larger tokens are refused; 0 lets every value through */
    uint32_t max_stages; /* 0 means layer_count */
    const takt_setting *settings;
    uint32_t setting_count;  /* at most TAKT_MODEL_SETTINGS */
    const char *config_json; /* kept in checkpoints for export; may be null */
    /* May be null. Sees a model folder before its weights are loaded, on another thread, and
     * refuses one that means another model, unless that `may_differ`. */
    takt_status (*accept_folder)(const void *context, takt_source *weights, bool may_differ,
                                 void *scratch, size_t scratch_bytes, takt_error *error);
} takt_model;

typedef enum takt_pass {
    TAKT_PASS_FORWARD = 0, /* writes the output; may run twice, so it must not touch a gradient */
    TAKT_PASS_INPUT = 1,   /* writes the input's gradient; may do the weight pass's work too */
    TAKT_PASS_WEIGHT = 2   /* adds to the weights' gradients; may run much later */
} takt_pass;

#define TAKT_NAME_BYTES 96

/* Where a weight's first values come from. A resume takes it from the checkpoint, unless adapters
 * have frozen it. */
typedef enum takt_weight_source {
    TAKT_WEIGHT_FROM_MODEL = 0,  /* the model's folder, or the seed if the load names none */
    TAKT_WEIGHT_FROM_SEED = 1,   /* always, as for a new head on a trained model */
    TAKT_WEIGHT_FROM_ADAPTER = 2 /* takt's own, for the factors of a takt_linear's adapter */
} takt_weight_source;

/* A weight, or a slice of its rows. A slice is the unit that swap moves, so cut a very large
 * matrix into several, declared in order by one layer. Layers that declare the same name and
 * slice share it. Weight decay acts on matrices only. */
typedef struct takt_weight_spec {
    const char *name; /* copied; under TAKT_NAME_BYTES of letters, digits and . _ - / */
    uint32_t rows;    /* 0 for a vector */
    uint32_t columns;
    uint32_t first_row;
    uint32_t row_count; /* 0 for all */
    float mean;         /* of fresh values */
    float deviation;
    /* With `split`, the ranks of a tensor group hold different parts that together make the whole:
     * ranges of rows, or equally many columns each. Without it each holds a copy, and must compute
     * the same gradient. takt itself adds up gradients over dp and sp. */
    bool split;
    uint32_t first_column;
    uint32_t column_count; /* 0 for all */
    /* These three are the same in all slices and uses. A fixed weight has no gradient and no
     * moments. Describe its backward passes all the same, and takt drops what they do not need. */
    bool fixed;
    takt_weight_type type; /* of `value`, in memory and in swap; see TAKT_KERNEL_WIDEN */
    takt_weight_source source;
} takt_weight_spec;

typedef struct takt_weight {
    takt_tensor value;    /* read only */
    takt_tensor gradient; /* zero when a step starts; add to it, in one of the backward passes */
    takt_stored stored;   /* how `value` lies in memory; give it to the kernels that read it */
} takt_weight;

takt_weight takt_layer_weight(takt_layer *layer, const takt_weight_spec *spec);

/* What flows between layers, with its gradient, which has the same size. */
typedef struct takt_flow {
    takt_tensor value;
    takt_tensor gradient;
} takt_flow;

/* The previous layer's output. Read the value and write the gradient. Not in the first layer. */
takt_flow takt_layer_input(takt_layer *layer);

/* Write the value and read the gradient. Once in every layer but the last. The value belongs to
 * the next layer, so the backward passes cannot read it. */
takt_flow takt_layer_output(takt_layer *layer, uint64_t bytes);

/* One for each microbatch. It takes memory from its first write to its last read. */
takt_tensor takt_layer_buffer(takt_layer *layer, uint64_t bytes);

/* A plane of the microbatch's inputs, read only: `sequence_bytes` of any type for each sequence.
 * Layers that give the same name share it. takt_data.h tells how planes are filled, and lists the
 * standard ones, which have 4 bytes for each position. */
takt_tensor takt_layer_plane(takt_layer *layer, const char *name, uint64_t sequence_bytes);

/* The standard planes, each [sequences, length]. A model that asks for the loss weights promises
 * that a microbatch in which all are 0 adds nothing to the loss, and takt may then skip it. */
takt_tensor takt_layer_tokens(takt_layer *layer);
takt_tensor takt_layer_targets(takt_layer *layer);
takt_tensor takt_layer_positions(takt_layer *layer);
takt_tensor takt_layer_loss_weights(takt_layer *layer);

/* One double for each microbatch, zero at first; the step's loss is their sum over all ranks. For
 * the last layer, in its forward or its input pass. */
takt_tensor takt_layer_loss(takt_layer *layer);

/* A read-only table, filled once at init and shared by all layers that give its name. `fill`
 * gets the model's context. Use takt_math.h in it to keep the same bits on every machine. */
takt_tensor takt_layer_constant(takt_layer *layer, const char *name, uint64_t bytes,
                                void (*fill)(const void *context, void *table, uint64_t bytes));

typedef struct takt_operation {
    takt_kernel kernel;
    takt_tensor operands[TAKT_KERNEL_OPERANDS];
} takt_operation;

/* Appends a copy. Add the forward pass first, then the input pass, then the weight pass. */
void takt_layer_add(takt_layer *layer, takt_pass pass, const takt_operation *operation);

/* A linear map: y[rows, outputs] = x[rows, inputs] W', where W is [outputs, inputs]. It gains an
 * adapter if takt_config.lora has it as a target. With a split weight, y or dx is this rank's part
 * of a sum, as it would be without one. */
typedef struct takt_linear_spec {
    takt_weight_spec weight;
    const char *module; /* what targets match; null for the weight's name without ".weight" */
    bool is_head;       /* "all-linear" leaves it out */
} takt_linear_spec;

/* It remembers its latest forward pass. So use a copy for each x that is on its way at once. */
typedef struct takt_linear {
    takt_weight weight;
    uint32_t outputs, inputs; /* of this rank's part */

    /* The rest is private. */
    takt_tensor x;
    uint32_t rows, first_output;
    uint32_t adapter, factor_b, thin; /* the ids of tensors, or 0 */
    uint32_t weight_copies[2];        /* for the forward and the backward product; in bf16, one */
    uint32_t factor_copies[2];        /* the adapter's A and B, in bf16 */
    uint32_t saved, saved_count, saved_first_row; /* x, quantised under that count of rows */
    uint8_t splits;
    bool is_fixed, saves_late;
} takt_linear;

takt_linear takt_layer_linear(takt_layer *layer, const takt_linear_spec *spec);

/* The same, cut into maps of `slice_rows` outputs each. The last takes all that are left. */
void takt_layer_linear_slices(takt_layer *layer, const takt_linear_spec *spec, uint32_t slice_rows,
                              uint32_t slice_count, takt_linear *slices);

/* The same for ranges of rows that need not touch, in rising order: this rank's parts of a matrix
 * that holds several maps. They have one adapter, as the whole matrix has in PEFT. */
typedef struct takt_row_range {
    uint32_t first, count;
} takt_row_range;
void takt_layer_linear_parts(takt_layer *layer, const takt_linear_spec *spec,
                             const takt_row_range *ranges, uint32_t count, takt_linear *parts);

/* Makes one map of several that read the same x. Each row of its y holds their outputs in order.
 * They must be the layer's latest weights, and no other layer may share them. Call it in the
 * forward pass. False, with nothing done, unless info->fuses, they all learn, and their sizes suit
 * a GPU. */
bool takt_linear_join(takt_layer *layer, const takt_linear *parts, uint32_t count,
                      takt_linear *joined);

/* y = x W' + addend. The addend may be y, or no operand. */
void takt_linear_forward(takt_layer *layer, takt_pass pass, takt_linear *linear, uint32_t rows,
                         takt_tensor y, takt_tensor x, takt_tensor addend);

/* dx = dy W + addend, in the input pass. Leave it out where x has no gradient. */
void takt_linear_backward(takt_layer *layer, takt_linear *linear, takt_tensor dx, takt_tensor dy,
                          takt_tensor addend);

/* Adds to the gradients of what is trained; last, and usually in the weight pass. */
void takt_linear_learn(takt_layer *layer, takt_pass pass, takt_linear *linear, takt_tensor dy);

takt_linear takt_linear_without_adapter(const takt_linear *linear);

/* Whether adapters have frozen its weight, and it has none. */
bool takt_linear_is_frozen(const takt_layer *layer, const takt_linear *linear);

/* Twins give what the model would compute without its adapters. From the beginning, each buffer and
 * the output have one, and each operation of the forward pass also runs on those. Begin before
 * declaring anything, in every layer from the first with an adapter on. The end, which the last
 * layer needs, returns the twin of the buffer x. */
void takt_layer_begin_twins(takt_layer *layer);
takt_tensor takt_layer_end_twins(takt_layer *layer, takt_tensor x);

/* The products and the LOSS_ kernels but for LOSS_JOIN that are added from now on
 * stop at a count that the data decides. `count` is one uint32_t, such as TAKT_KERNEL_SELECT's
 * total, and their rows are those from `first_row` on. Later rows of their inputs do not matter,
 * and those of their outputs are undefined. A product's rows are its m, or its k where a is
 * transposed; b must then be plain and not transposed. Other kernels do all their rows. A `count`
 * of all zero ends this, as the layer's end does. */
void takt_layer_count_rows(takt_layer *layer, takt_tensor count, uint32_t first_row);

/* A part is `bytes` long, and a tensor of parts has one for each member of the group. Sums are of
 * fp32, in an order that is the same in every run. */
typedef enum takt_collective_kind {
    TAKT_COLLECTIVE_ALL_REDUCE = 1,     /* target, one part, becomes its sum over the group */
    TAKT_COLLECTIVE_BROADCAST = 2,      /* target, one part, becomes the first member's */
    TAKT_COLLECTIVE_REDUCE_SCATTER = 3, /* target becomes the sum of this rank's part of source */
    TAKT_COLLECTIVE_ALL_GATHER = 4,     /* member i's source becomes part i of target */
    TAKT_COLLECTIVE_ALL_TO_ALL = 5 /* part j of member i's source becomes part i of j's target */
} takt_collective_kind;

/* The group's ranks must all run the same layers. A rank that is in no sequence group keeps its
 * own data in an all-reduce, a broadcast or an all-to-all; the other two are then refused. */
typedef struct takt_collective {
    takt_collective_kind kind;
    takt_group_kind group;
    uint64_t bytes;
    takt_tensor target;
    takt_tensor source; /* another tensor than the target; none for the first two kinds */
} takt_collective;

void takt_layer_communicate(takt_layer *layer, takt_pass pass, const takt_collective *collective);

/* Makes takt_compile fail with TAKT_INVALID and this message, as for a layout that the model's
 * sizes do not allow. */
void takt_layer_refuse(takt_layer *layer, const char *message);

#ifdef __cplusplus
}
#endif
#endif
