/* A rank's weights and moments, gone over tile by tile along the plan's store jobs. A tile passes
 * through one buffer, wherever it lives. Calls block. */
#ifndef TAKT_RUNTIME_STATE_TILES_H
#define TAKT_RUNTIME_STATE_TILES_H

#include "io/checkpoint/store.h"
#include "io/tensors/source.h"
#include "runtime/execute/disk_lane.h"

/* Sums over elements, so that the ranks' parts add up to the same on any layout. */
typedef struct takt_digests {
    uint64_t weights;
    uint64_t state; /* the weights and both moments */
} takt_digests;

/* Reserve it, and then set the fields up to `place`. */
typedef struct takt_tiles {
    const takt_program *program;
    takt_board *board;
    takt_disk_lane *disk_lane;
    const atomic_bool *cancel;
    bool digests_moments;
    takt_shard_place place;

    void *buffer; /* host memory for a tile or a constant */
    takt_shard *shard;
    takt_piece *pieces;
    takt_counter stored; /* the store jobs that saves have done, which a step's updates wait for */
    _Atomic uint64_t moved;
    takt_digests digests; /* of what the latest call went over */
} takt_tiles;

void takt_tiles_reserve(takt_tiles *tiles, takt_arena *arena, const takt_plan *plan,
                        const takt_rank_plan *rank);

typedef struct takt_origin {
    takt_source *source; /* null to draw from the seed */
    uint64_t seed;
    bool has_moments;                 /* else they start at zero */
    const struct takt_origin *frozen; /* of the weights that adapters have frozen */
} takt_origin;

/* Counts as progress, and fails once the runtime is closing. The context is the takt_tiles. */
takt_status takt_tiles_pulse(void *context, takt_error *error);

takt_status takt_tiles_fill(takt_tiles *tiles, const takt_origin *origin, takt_error *error);

/* Of the weights that are not frozen: those of `origin`, or with null the state's, and then
 * with `digests_moments` of their moments too. Changes no state. */
takt_status takt_tiles_digest(takt_tiles *tiles, const takt_origin *origin, takt_error *error);

/* Writes this rank's shard of the step that `store` has begun. */
takt_status takt_tiles_save(takt_tiles *tiles, const takt_store *store, uint64_t step,
                            takt_receipt *receipt, takt_error *error);

#endif
