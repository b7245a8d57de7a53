/* A whole job on stand-in GPUs. Ticks never wait, so one thread ticks all ranks. */
#ifndef TAKT_TEST_CUDA_RIG_H
#define TAKT_TEST_CUDA_RIG_H

#include "takt.h"
#include "takt_file_data.h"
#include "takt_llama.h"
#include "test/cuda/stand_in.h"
#include "test/support/test.h"

#define RIG_KEY "the key of this job"

typedef struct rig {
    takt_config config;
    takt_start start;
    const char *address; /* null to share memory */
    const char *key;     /* of the ranks that start from now on */
    const char *model;
    takt_llama_shape shape;
    takt_llama llama;
    takt_file_data data;

    takt_plan *plan;
    uint32_t rank_count;
    void *world;
    takt_runtime *ranks[STAND_IN_DEVICES];
    uint32_t asleep; /* a bit for each rank that is not ticked */
    takt_status outcomes[STAND_IN_DEVICES];
    takt_error errors[STAND_IN_DEVICES];
} rig;

/* Resets the stand-ins. `model` is a folder of test/data, whose oracle's batch is set. */
rig *rig_new(const char *model, uint64_t seed);

/* A fresh model so small that a step takes milliseconds. */
rig *rig_new_tiny(uint64_t seed);

/* Short examples. A third of their tokens, and all of the last 2 rows of every 8, get the context's
 * weight. One that is tiny but not 0 has them computed, and they then vanish in rounding. */
takt_status rig_read_packed(void *context, const takt_batch *batch, takt_error *error);

takt_status rig_compile(rig *self);
takt_status rig_init(rig *self, uint32_t rank);

/* Compiles, starts and loads all ranks, and seals their GPUs. */
void rig_start(rig *self);

/* Ticks the ranks that are awake until their tasks end, and returns the first one's outcome. */
takt_status rig_finish(rig *self);
takt_status rig_run(rig *self, void (*begin)(takt_runtime *runtime));

/* Takes steps, and compares each with the oracle's. */
void rig_follow_oracle(rig *self, unsigned steps);
uint64_t rig_digest(rig *self);

/* Closes all ranks. They must have broken no rule, and must leave nothing on the GPUs. */
void rig_close(rig *self);

/* A port of the loopback interface that was free a moment ago. */
const char *rig_free_address(void);

#endif
