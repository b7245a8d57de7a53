/* Writing the two files of a night from the examples that it has drawn. */
#ifndef TAKT_RUNTIME_TUNE_MIX_H
#define TAKT_RUNTIME_TUNE_MIX_H

#include "runtime/tune/pool.h"

/* Different examples of one pool, of which the first are taken, and taken again if need be. */
typedef struct takt_draw {
    const takt_pool *pool;
    takt_keyed *items;
    uint64_t count, taken;
    uint32_t marks; /* that training adds to their tokens */
    /* Of those that are taken, once they are written. */
    uint64_t cut_count, dropped_count;
    bool *is_written; /* by an example's index; may be null */
} takt_draw;

enum {
    TAKT_DRAW_KINDS = 3
};

/* Opens night->training, from the new, the old and the general ones. A conversation that is longer
 * than `length` loses its last turns. */
takt_status takt_mix_training(takt_night *night, takt_draw draws[TAKT_DRAW_KINDS], uint32_t length,
                              takt_arena scratch, takt_error *error);

/* Opens night->judged and lists the work's trials, from draws by takt_trial_kind. Of an example
 * that is longer than a row, a row's worth is kept, around its first learnt token. */
takt_status takt_mix_judged(takt_night *night, const takt_draw draws[TAKT_DRAW_KINDS],
                            takt_arena scratch, takt_error *error);

#endif
