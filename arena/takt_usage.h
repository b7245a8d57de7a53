/* Memory listed by what it is for. Public. */
#ifndef TAKT_USAGE_H
#define TAKT_USAGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add purposes, up to TAKT_PURPOSE_CAPACITY. */
typedef enum takt_purpose {
    TAKT_PURPOSE_WEIGHTS = 0,
    TAKT_PURPOSE_GRADIENTS = 1,
    TAKT_PURPOSE_OPTIMIZER = 2,
    TAKT_PURPOSE_ACTIVATIONS = 3,
    TAKT_PURPOSE_INPUT = 4,      /* a step's tokens, and the model's constant tables */
    TAKT_PURPOSE_PACKING = 5,    /* gaps that the packer left between buffers */
    TAKT_PURPOSE_WORKSPACE = 6,  /* the kernels' own panels */
    TAKT_PURPOSE_SWAP = 7,       /* pinned buffers and checksums */
    TAKT_PURPOSE_CHECKPOINT = 8, /* buffers that files are read and written through */
    TAKT_PURPOSE_STACKS = 9,
    TAKT_PURPOSE_PLAN = 10,
    TAKT_PURPOSE_RUNTIME = 11, /* queues, tables, the trace ring */
    TAKT_PURPOSE_FROZEN = 12   /* weights that stay as the model's files store them */
} takt_purpose;

#define TAKT_PURPOSE_CAPACITY 24

/* Memory handed to takt starts at a multiple of this, so that its size is exact. */
#define TAKT_ARENA_ALIGNMENT 4096

typedef struct takt_usage {
    uint64_t arena_bytes; /* with device_bytes, the sum of purpose_bytes */
    uint64_t purpose_bytes[TAKT_PURPOSE_CAPACITY];
    /* Beside the arena, and mapped at init: */
    uint64_t shared_bytes; /* this rank's part of the memory that ranks share */
    uint64_t ring_bytes;   /* at most this much for the kernel's disk queues */
    /* The one block on a GPU, and its share of purpose_bytes; zero on the host board. */
    uint64_t device_bytes;
    uint64_t device_purpose_bytes[TAKT_PURPOSE_CAPACITY];
    /* The frozen weights that it reads in the memory that ranks share, beside shared_bytes. */
    uint64_t shared_frozen_bytes;
} takt_usage;

/* A constant name such as "activations"; null for a number that is no purpose. */
const char *takt_purpose_name(unsigned purpose);

#ifdef __cplusplus
}
#endif
#endif
