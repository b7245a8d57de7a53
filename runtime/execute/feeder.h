/* Fills a program's planes from a data callback. Each program has a feed of its own. A callback
 * that may block is called on the feeder's thread, and any other in a tick. */
#ifndef TAKT_RUNTIME_EXECUTE_FEEDER_H
#define TAKT_RUNTIME_EXECUTE_FEEDER_H

#include "board/worker.h"
#include "runtime/execute/program.h"

/* Counts are of sequences, over all replicas. */
typedef struct takt_feed_request {
    uint64_t first; /* how many came before, for messages */
    uint64_t count;
    unsigned char cursor[TAKT_CURSOR_BYTES];
} takt_feed_request;

/* What a batch has to learn. For a model without loss weights, that is all of it. */
typedef struct takt_learnt {
    double weight;         /* the sum of the weights */
    uint64_t tokens;       /* whose weight is above 0 */
    uint32_t microbatches; /* of a replica; all later ones can be skipped */
} takt_learnt;

/* Set the first three fields, and zero the rest. */
typedef struct takt_feed {
    const takt_data *data;
    const takt_program *program;
    uint32_t sequences_per_call; /* 1, or a microbatch's */

    takt_feed_request next;
    bool has_next;

    /* The feeder's thread owns these while it works. */
    takt_feed_request request; /* its cursor moves on */
    uint64_t fetched;
    takt_learnt learnt; /* in this replica's share of that */
    takt_status answer; /* the callback's latest */
    takt_error error;
} takt_feed;

typedef struct takt_feeder {
    takt_worker worker;
    const takt_config *config;
    uint64_t first_own; /* where this rank's replica starts in a batch */
    bool reads;         /* else its inputs come from another rank */
    uint32_t *tokens;   /* a batch's */

    takt_feed *served;          /* by the thread, last */
    _Atomic uint64_t called_ns; /* when its call began; 0 between calls */
    uint64_t overdue_since_ns;
} takt_feeder;

void takt_feeder_reserve(takt_feeder *feeder, takt_arena *arena, const takt_config *config);

/* Set `config`, `first_own` and `reads` first. Starts the thread if some data needs it. */
takt_status takt_feeder_open(takt_feeder *feeder, int wake_descriptor, takt_error *error);

/* Drops what the feed holds, and asks for `count` sequences from `cursor` on. */
void takt_feed_request_batch(takt_feed *feed, uint64_t first, uint64_t count,
                             const unsigned char cursor[TAKT_CURSOR_BYTES]);

/* Never waits. TAKT_OK once the batch is there, and TAKT_END if the data ended within it; the rest
 * of it is then zeros. With TAKT_PENDING, *is_late tells "not yet" from work that goes on, which
 * wakes the descriptor. A call that outlasts the timeout is a failure. */
takt_status takt_feeder_poll(takt_feeder *feeder, takt_feed *feed, bool *is_late,
                             takt_error *error);

#endif
