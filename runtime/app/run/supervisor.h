/* Starts processes and watches them, so that a crash or a hang ends a run and not the program.
 * One group of children runs at a time, and none of them outlives its parent. */
#ifndef TAKT_RUN_SUPERVISOR_H
#define TAKT_RUN_SUPERVISOR_H

#include <stdbool.h>
#include <stdint.h>

#include "takt_status.h"

/* Runs in a process of its own. Results go to memory that the parent mapped with map_shared. */
typedef takt_status child_function(void *context, uint32_t child, takt_error *error);

typedef enum child_kind {
    CHILD_RANK,   /* one failure ends all; a stop signal is passed on */
    CHILD_PROBE,  /* each has its own outcome; a stop signal kills them, and starts no more */
    CHILD_CLEANER /* a probe that runs whatever signals have come */
} child_kind;

typedef struct supervision {
    child_kind kind;
    uint32_t count;
    child_function *run;
    void *context; /* of all three functions */
    /* In the parent, once all are forked; they wait for it. May be null. */
    takt_status (*prepare)(void *context, takt_error *error);
    /* In the parent, now and then, also after a failure. May be null. */
    takt_status (*watch)(void *context, bool has_failed, takt_error *error);
} supervision;

/* Call it before the first group. A rank that is suspended for `timeout_ms` ends the run, and a
 * probe that shows no progress for twice as long is killed; with 0, neither is. */
takt_status supervisor_open(uint32_t most_children, uint32_t timeout_ms, takt_error *error);

/* Returns when all have ended. Whatever fails, there is one error: the likeliest cause. */
takt_status supervise(const supervision *group, takt_error *error);

/* For probes, whose outcomes are read one by one. */
void supervise_probes(uint32_t count, child_function *run, void *context);

/* How a child of the latest group ended, as far as it said; the status is TAKT_OK for success. */
takt_error *child_outcome(uint32_t child);
uint64_t child_peak_resident_bytes(uint32_t child);

/* Of these children's outcomes, the likeliest cause of the others; null if all succeeded. */
const takt_error *children_cause(uint32_t first, uint32_t count);

/* In a child: whether any child from this one on has yet to end. */
bool children_are_busy(uint32_t first);

/* These two do nothing outside a child. The second reports a failure before the child cleans up,
 * which a dead disk can hold up. */
void child_note_progress(void);
void child_note_failure(const takt_error *error);

#endif
