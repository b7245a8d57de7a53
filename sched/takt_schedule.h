/* A pipeline schedule as a caller's array. Public. */
#ifndef TAKT_SCHEDULE_H
#define TAKT_SCHEDULE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum takt_action_kind {
    TAKT_ACTION_FORWARD = 'F',
    TAKT_ACTION_INPUT = 'I',    /* backward for the stage's input */
    TAKT_ACTION_WEIGHT = 'W',   /* backward for its weights */
    TAKT_ACTION_BACKWARD = 'B', /* I and W together, layer by layer */
    /* Optional, between F and I: rebuilds the stage's dropped activations. Without it each
     * layer's are rebuilt right before its own backward pass. */
    TAKT_ACTION_REBUILD = 'R'
} takt_action_kind;

/* Stages and microbatches count from 0. A rank runs its actions in the order of the array. */
typedef struct takt_action {
    uint32_t rank;
    uint32_t stage;
    takt_action_kind kind;
    uint32_t microbatch;
} takt_action;

#ifdef __cplusplus
}
#endif
#endif
