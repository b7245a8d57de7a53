/* An evaluation goes through its data a batch at a time: the ranks vote on how many sequences there
 * are, run the evaluation's program, and add up their own losses. */
#ifndef TAKT_RUNTIME_TASKS_EVALUATE_H
#define TAKT_RUNTIME_TASKS_EVALUATE_H

#include "runtime/tasks/save.h"

typedef struct takt_tally {
    uint64_t wanted;    /* sequences */
    uint64_t counted;   /* in the batches that have run */
    uint64_t fetched;   /* for the next batch, over all replicas */
    takt_learnt learnt; /* in those that have run */
    uint32_t blanks;    /* that have padded a microbatch, and are not yet taken off again */
    double loss;        /* this rank's share, of the sum over tokens divided by a step's tokens */
    double by_label[TAKT_TALLIES]; /* in its place */
} takt_tally;

typedef struct takt_evaluator {
    takt_rank *rank;
    takt_saver *saver;
    takt_tally tally;
    takt_feed feed;
    uint64_t ended_step; /* after which one last ran to its end; UINT64_MAX before that */

    double tallies[TAKT_TALLIES];
    double loss; /* these five as in takt_statistics */
    uint64_t sequences, tokens;
    uint64_t step;
} takt_evaluator;

/* After the programs. Null if none of them evaluates. */
takt_evaluator *takt_evaluator_reserve(takt_saver *saver, takt_arena *arena, const takt_plan *plan);

/* Asks for the data of a new evaluation. */
void takt_evaluator_restart(takt_evaluator *self, uint64_t sequences);

takt_status takt_evaluate_prepare(takt_evaluator *self, takt_vote *vote);
takt_status takt_evaluate_conclude(takt_evaluator *self, takt_error *error);
takt_status takt_evaluate_finish(takt_evaluator *self);

#endif
