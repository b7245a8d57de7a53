/* A model as the compiler sees it: layers of operations that read and write ranges of tensors.
 * What an operation computes is the runtime's business; here it is a number and a cost. */
#ifndef TAKT_SCHED_COMPILER_GRAPH_H
#define TAKT_SCHED_COMPILER_GRAPH_H

#include "arena/arena.h"

#define TAKT_NONE UINT32_MAX

/* The optimizer, the norm, swap and checkpoints all handle state in tiles of this size. The norm's
 * bits depend on it, so it never changes. */
#define TAKT_TILE_BYTES ((uint64_t)1 << 20)

#define TAKT_GRAPH_PLANES 16

enum {
    TAKT_READS = 1,
    TAKT_WRITES = 2
};

/* One operand: a range of a tensor in the graph, or of a buffer in a plan. */
typedef struct takt_touch {
    uint32_t target;
    uint32_t mode; /* TAKT_READS, TAKT_WRITES or both */
    uint64_t offset;
    uint64_t bytes;
} takt_touch;

static inline bool takt_touches_overlap(const takt_touch *one, const takt_touch *other)
{
    return one->target == other->target && one->offset < other->offset + other->bytes &&
           other->offset < one->offset + one->bytes;
}

typedef enum takt_role {
    TAKT_ROLE_BUFFER,
    TAKT_ROLE_INPUT,
    TAKT_ROLE_INPUT_GRADIENT,
    TAKT_ROLE_OUTPUT,
    TAKT_ROLE_OUTPUT_GRADIENT,
    TAKT_ROLE_WEIGHT,
    TAKT_ROLE_GRADIENT,
    TAKT_ROLE_PLANE,
    TAKT_ROLE_LOSS,
    TAKT_ROLE_CONSTANT,
    TAKT_ROLE_DERIVED /* made from weights alone, so all microbatches of a step share it */
} takt_role;

typedef struct takt_graph_tensor {
    takt_role role;
    uint32_t index; /* of the weight, the plane or the constant */
    uint64_t bytes;
    bool is_twin; /* a second copy of the tensor before it; of an input or output, a second flow */
    bool is_halved; /* it is kept in bf16, and its bytes and its touches count so */
    /* Set by takt_graph_analyze: one bit for each pass that touches it. */
    uint8_t passes;
    bool rebuilt;
    bool wanted; /* working state of the walk that sets `needed` */
} takt_graph_tensor;

enum {
    TAKT_FORWARD,
    TAKT_INPUT,
    TAKT_WEIGHT,
    TAKT_PASS_COUNT
};

typedef struct takt_graph_operation {
    uint32_t first_touch;
    uint32_t touch_count;
    uint64_t cost; /* at least 1 */
    /* Nonzero for a collective among ranks of one stage. All of them run this same graph, so they
     * meet in the same order. The number is the runtime's own. */
    uint32_t collective;
    /* Set by takt_graph_analyze. One that is not needed is in no plan, and in no figure below. */
    bool needed;   /* the loss or a trainable weight's gradient depends on it */
    bool rebuilds; /* the backward passes need what it writes */
    bool once;     /* it writes a derived tensor, and so runs as the first microbatch's only */
} takt_graph_operation;

typedef struct takt_graph_layer {
    uint32_t pass_start[TAKT_PASS_COUNT + 1]; /* operations */
    uint32_t first_tensor, tensor_count;
    uint32_t first_weight, weight_count;
    uint64_t output_bytes;
    bool has_twin_output; /* as large, and without a gradient */
    /* Set by takt_graph_analyze. Bytes are for one microbatch, and leave out the layer's input. */
    uint64_t pass_cost[TAKT_PASS_COUNT];
    uint64_t rebuild_cost;
    uint64_t kept_bytes;     /* from the forward pass to a backward one, unless dropped */
    uint64_t deferred_bytes; /* from the input pass to the weight pass */
    bool takes_gradient;     /* it needs its output's, for its own weights or for earlier ones */
} takt_graph_layer;

/* One layer's use of a weight. The first use owns the value. If it is trainable, that use also owns
 * the moments, and each has a gradient of its own. */
typedef struct takt_graph_weight {
    uint32_t layer;
    uint32_t owner;
    uint64_t bytes; /* of one replica's shard; the layer sees `replicas` of them, back to back */
    bool continues; /* the next rows of the same tensor as the weight before it */
    bool joins;     /* its whole gradient follows that of the weight before it, in one buffer */
    bool trainable; /* the same in all uses */
    bool decays;
    /* It stays as the model's file stores it. No replica has a shard of it, and it has no tiles. */
    bool in_file;
    bool may_stream; /* from there, in place of lying in memory */
    /* If not 0, this use reads only the rows that the plane before this one names, and so many
     * bytes at most over all the tensor's slices; the first slice has the figure. */
    uint8_t lookup_plane;
    uint64_t lookup_bytes;

    /* Set by takt_graph_analyze, for owners. */
    bool is_table; /* every use only looks rows up */
    bool shared;
    uint32_t first_tile;
} takt_graph_weight;

typedef struct takt_graph {
    takt_graph_layer *layers;
    takt_graph_operation *operations;
    takt_touch *touches;
    takt_graph_tensor *tensors;
    takt_graph_weight *weights;
    uint32_t layer_count, operation_count, touch_count, tensor_count, weight_count, constant_count;
    uint32_t tile_count;  /* over all owners; set by takt_graph_analyze */
    uint32_t replicas;    /* the ranks that share out each weight's state; 0 means 1 */
    bool has_peers;       /* other ranks run each stage too */
    bool shares_files;    /* a machine's ranks hold the weights from files together */
    bool spares_disk;     /* of the activations, only those between layers may swap */
    bool evaluates;       /* no weight is trainable, and the result is each microbatch's loss */
    uint32_t tally_count; /* or so many for each; else 0 */
    /* Where each plane lies in one microbatch's inputs, and the size of those. */
    uint64_t plane_offsets[TAKT_GRAPH_PLANES];
    uint64_t input_bytes;
} takt_graph;

/* Of one microbatch's loss or tallies. */
static inline uint64_t takt_graph_loss_bytes(const takt_graph *graph)
{
    return (graph->tally_count > 0 ? graph->tally_count : 1) * sizeof(double);
}

/* Drops the operations that nothing needs, and fills the derived fields. Call it again after
 * changing costs. */
void takt_graph_analyze(takt_graph *graph);

static inline uint32_t takt_tile_count(uint64_t bytes)
{
    return (uint32_t)takt_divide_up(bytes, TAKT_TILE_BYTES);
}

static inline uint32_t takt_weight_tiles(const takt_graph_weight *weight)
{
    return weight->in_file ? 0 : takt_tile_count(weight->bytes);
}

static inline uint64_t takt_tile_bytes(uint64_t bytes, uint32_t tile)
{
    return takt_min(TAKT_TILE_BYTES, bytes - tile * TAKT_TILE_BYTES);
}

#endif
