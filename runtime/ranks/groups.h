/* One rank's group tables, in the arena. */
#ifndef TAKT_RUNTIME_RANKS_GROUPS_H
#define TAKT_RUNTIME_RANKS_GROUPS_H

#include "board/board.h"
#include "takt_layout.h"

enum {
    TAKT_GROUP_KINDS = TAKT_GROUP_STAGE + 1
};

typedef struct takt_groups {
    takt_coordinates at;
    /* A rank outside all sequence groups has one to itself here. */
    takt_board_group of[TAKT_GROUP_KINDS];
} takt_groups;

/* Fills the tables too, unless the arena is a measuring one. Their size is the same for any rank.
 */
void takt_groups_reserve(takt_groups *groups, takt_arena *arena, const takt_layout *layout,
                         uint32_t rank);

/* Which of a step's takt_batch_count batches a rank gets. */
uint32_t takt_batch_index(const takt_layout *layout, uint32_t rank);

#endif
