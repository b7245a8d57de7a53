/* A described model: the compiler's graph, and what its entries stand for. */
#ifndef TAKT_RUNTIME_MODEL_DESCRIPTION_H
#define TAKT_RUNTIME_MODEL_DESCRIPTION_H

#include "io/format/tensor.h"
#include "sched/compiler/graph.h"
#include "takt_runtime.h"

/* What a graph's weight is in the model's own terms. */
typedef struct takt_weight_entry {
    char name[TAKT_NAME_BYTES];
    takt_tensor_shape shape;
    takt_rectangle part;
    float mean, deviation;
    bool split;           /* else every rank of a tensor group has the same */
    bool fixed;           /* by the model's own word; in a program, for any reason */
    bool frozen;          /* fixed by adapters: in no checkpoint, and in no digest */
    uint8_t type, source; /* a takt_weight_type and a takt_weight_source */
} takt_weight_entry;

static inline uint32_t takt_weight_element_bytes(const takt_weight_entry *entry)
{
    return entry->type == TAKT_WEIGHT_BF16 ? sizeof(uint16_t) : sizeof(float);
}

/* A checkpoint holds every weight in fp32. */
static inline uint64_t takt_weight_saved_bytes(const takt_weight_entry *entry, uint64_t bytes)
{
    return bytes / takt_weight_element_bytes(entry) * sizeof(float);
}

/* The standard planes, which takt fills unless the data does, and all others. */
typedef enum takt_plane_kind {
    TAKT_PLANE_KIND_TOKENS,
    TAKT_PLANE_KIND_TARGETS,
    TAKT_PLANE_KIND_LOSS_WEIGHTS,
    TAKT_PLANE_KIND_POSITIONS,
    TAKT_PLANE_KIND_OWN
} takt_plane_kind;

typedef struct takt_plane_entry {
    char name[32];
    takt_plane_kind kind;
    uint64_t sequence_bytes;
    uint64_t offset; /* in a microbatch's inputs */
} takt_plane_entry;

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
    takt_plane_entry planes[TAKT_GRAPH_PLANES];
    uint32_t plane_count;
    takt_graph room; /* only its counts: what the tables were taken for */
} takt_description;

/* A graph's number for a collective. */
static inline uint32_t takt_collective_number(takt_collective_kind kind, takt_group_kind group)
{
    return (uint32_t)kind << 8 | (uint32_t)group;
}

#endif
