/* Runs a model's description, and turns it into the compiler's graph and the executor's tables. */
#ifndef TAKT_RUNTIME_DESCRIBE_H
#define TAKT_RUNTIME_DESCRIBE_H

#include "io/tensor.h"
#include "sched/graph.h"
#include "takt.h"

/* What a graph's weight is in the model's own terms. */
typedef struct takt_weight_entry {
    char name[TAKT_NAME_BYTES];
    takt_tensor_shape shape;
    takt_rectangle part;
    float mean, deviation;
} takt_weight_entry;

typedef struct takt_constant_entry {
    char name[TAKT_NAME_BYTES];
    uint64_t bytes;
    void (*fill)(const void *context, void *table, uint64_t bytes);
} takt_constant_entry;

/* The three tables follow the graph's operations, weights and constants. */
typedef struct takt_description {
    takt_graph graph;
    takt_kernel *kernels;
    takt_weight_entry *weights;
    takt_constant_entry *constants;
} takt_description;

/* Needs no memory, and sets only the graph's counts, some of them as upper bounds. */
takt_status takt_describe_count(takt_graph *counts, const takt_config *config, takt_error *error);

/* The tables are taken from `arena`. Costs are estimates from operation counts. */
takt_status takt_describe(takt_description *description, const takt_config *config,
                          takt_arena *arena, takt_error *error);

uint64_t takt_describe_scratch_bytes(const takt_graph *counts);

/* The builder behind takt_layer.h. While the description's tables are null it only counts. */
struct takt_layer {
    const takt_config *config;
    takt_description *out;
    takt_graph_layer current;
    uint32_t index;
    unsigned pass;
    uint64_t input_bytes;
    takt_status status;
    takt_error *error;
};

#endif
