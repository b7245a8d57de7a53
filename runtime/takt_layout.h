/* How ranks are arranged, and the groups that they form. Public. Pure functions, for any thread.
 *
 * Ranks are numbered in the order (dp, pp, sp, tp), with tp changing fastest. */
#ifndef TAKT_LAYOUT_H
#define TAKT_LAYOUT_H

#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A zero stands for the default, which takt_layout_complete writes in. */
typedef struct takt_layout {
    uint32_t dp, pp, sp, tp; /* ranks along each axis; default 1 */
    /* Only the first this many ranks form sequence groups; default all. */
    uint32_t sp_ranks;
    /* Consecutive ranks whose leader reads a batch for all of them; default pp x sp x tp, the
     * ranks of one replica. In a larger group, several replicas get the same batch. */
    uint32_t sync_input;
} takt_layout;

/* Refuses sizes that do not divide with TAKT_INVALID, naming the flags and the numbers. The
 * functions below take a layout that has passed, and a rank of it. */
takt_status takt_layout_complete(takt_layout *layout, takt_error *error);

uint32_t takt_layout_ranks(const takt_layout *layout);

typedef struct takt_coordinates {
    uint32_t dp, pp, sp, tp;
} takt_coordinates;

takt_coordinates takt_layout_coordinates(const takt_layout *layout, uint32_t rank);

/* Later releases may add kinds. */
typedef enum takt_group_kind {
    TAKT_GROUP_WORLD = 0,
    TAKT_GROUP_DATA = 1, /* these four: the ranks that differ in that coordinate alone */
    TAKT_GROUP_PIPELINE = 2,
    TAKT_GROUP_SEQUENCE = 3,
    TAKT_GROUP_TENSOR = 4,
    TAKT_GROUP_INPUT = 5,
    TAKT_GROUP_REPLICA = 6, /* the ranks that hold the same weights: they differ in dp and sp */
    TAKT_GROUP_STAGE = 7    /* the ranks that run the same layers: they have the same pp */
} takt_group_kind;

/* All zero for a rank that is in no group of the kind. */
typedef struct takt_group {
    uint32_t size;
    uint32_t place; /* of the rank among the members, which are in rising order */
    uint32_t index; /* of the group among those of its kind, in the order of their first members */
} takt_group;

/* `members` may be null; else it gets the group's `size` ranks. */
takt_group takt_layout_group(const takt_layout *layout, uint32_t rank, takt_group_kind kind,
                             uint32_t *members);

#ifdef __cplusplus
}
#endif
#endif
