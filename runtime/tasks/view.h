/* What reports and the seal may know of a runtime, between its tasks. */
#ifndef TAKT_RUNTIME_TASKS_VIEW_H
#define TAKT_RUNTIME_TASKS_VIEW_H

#include "io/disk/disk.h"
#include "runtime/execute/meter.h"

typedef struct takt_runtime_view {
    const takt_config *config;
    uint32_t rank;
    bool is_idle, has_network;
    const takt_arena *arena;
    const takt_disk *disks[3]; /* of swap, checkpoints and the model, open or not; may be null */
    const takt_program *program;
    const takt_interval *intervals; /* of the latest step's jobs; null without a trace or a step */
    const takt_meter *meter;        /* null without a trace */
} takt_runtime_view;

takt_runtime_view takt_runtime_look(const takt_runtime *runtime);

/* Ends the run on all ranks, unless it has already failed. */
void takt_runtime_fail(takt_runtime *runtime, const takt_error *error);

#endif
