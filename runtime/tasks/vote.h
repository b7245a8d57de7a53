/* How ranks agree between steps: each casts a vote, all get all votes, and all draw the same
 * conclusion from them. Every task is a series of such rounds. */
#ifndef TAKT_RUNTIME_TASKS_VOTE_H
#define TAKT_RUNTIME_TASKS_VOTE_H

#include "runtime/execute/executor.h"
#include "runtime/ranks/notices.h"
#include "runtime/state/checkpointer.h"

typedef struct takt_vote {
    uint8_t task;
    uint8_t data; /* a takt_status */
    bool stop;
    bool save_is_due;             /* rank 0's counts, since clocks differ */
    bool has_reply;               /* the checkpointer is idle */
    takt_learnt learnt;           /* in its replica's next batch, if it reads that */
    uint64_t sequences;           /* in an evaluation: those read for its next batch, */
    double loss;                  /* and this rank's share of its loss so far */
    double tallies[TAKT_TALLIES]; /* or of each label's */
    uint64_t pace;                /* of its latest step, if it has a meter */
    takt_reply reply;
    union {
        char notice[TAKT_NOTICE_BYTES];                          /* or a failure or a setback */
        uint32_t settings[TAKT_NOTICE_BYTES / sizeof(uint32_t)]; /* in the first round: hashes */
    };
} takt_vote;

typedef struct takt_ballot {
    takt_vote *votes; /* one for each rank */
    uint32_t count;
    uint64_t block_offset;
    uint64_t counted_at; /* the copy lane's count once the votes are in */
} takt_ballot;

/* Sends this rank's entry of `votes`. */
void takt_ballot_cast(takt_ballot *ballot, takt_executor *executor);

/* False, with an alarm set, until all votes are in. */
bool takt_ballot_is_counted(const takt_ballot *ballot, const takt_executor *executor);

/* The sum of the replies' digests. */
takt_digests takt_ballot_digests(const takt_ballot *ballot);

/* The first vote with a setback, or null. */
const takt_vote *takt_ballot_setback(const takt_ballot *ballot);

#endif
