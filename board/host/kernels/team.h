/* The threads that share one kernel's work. The thread that calls takt_team_run is worker 0. */
#ifndef TAKT_BOARD_HOST_KERNELS_TEAM_H
#define TAKT_BOARD_HOST_KERNELS_TEAM_H

#include "board/thread.h"

/* Does item `item` of a round. No two run at once with the same `worker`. */
typedef void takt_team_task(const void *context, uint32_t item, uint32_t worker);

typedef struct takt_team {
    uint32_t threads;
    bool open;
    struct takt_team_state *state;    /* in the arena */
    struct takt_team_helper *helpers; /* threads - 1 of them, in the arena */
} takt_team;

void takt_team_reserve(takt_team *team, takt_arena *arena, uint32_t threads);

/* On failure no thread is left running. */
takt_status takt_team_open(takt_team *team, takt_error *error);

/* Runs items 0 to count - 1, each once, and returns when all are done. Whichever worker is free
 * takes the next, so a worker that gets no core delays nothing that it has not begun. */
void takt_team_run(const takt_team *team, takt_team_task *task, const void *context,
                   uint32_t count);

/* Safe on a team that is zeroed, only reserved, or closed. */
void takt_team_close(takt_team *team);

#endif
