/* The disk lane: a thread that runs the plan's swap and stream jobs, in order. */
#ifndef TAKT_RUNTIME_EXECUTE_DISK_LANE_H
#define TAKT_RUNTIME_EXECUTE_DISK_LANE_H

#include "board/board.h"
#include "board/worker.h"
#include "io/swap/swap.h"
#include "runtime/execute/file_weights.h"

typedef struct takt_disk_lane {
    bool used; /* the swapper is */
    bool streams;
    bool holds_device; /* a rank that swaps nothing still claims it, for the others */
    int device;
    takt_worker worker;
    takt_fault fault;
    takt_swap swap;
    pthread_mutex_t turn; /* the store lane uses the swapper too */
    takt_swap_record *records;
    takt_file_weights *files;
    const takt_program *program;
    uint64_t first; /* the number of the program's first job */
    unsigned char *block;
} takt_disk_lane;

/* Takes nothing for a plan that neither swaps nor streams. */
void takt_disk_lane_reserve(takt_disk_lane *lane, takt_arena *arena, const takt_plan *plan,
                            const takt_rank_plan *rank);

/* From job number `first` on the lane runs this program; it must be idle. */
void takt_disk_lane_follow(takt_disk_lane *lane, const takt_program *program, uint64_t first);

/* Set `block`, `files` and `swap.region` first. */
takt_status takt_disk_lane_open(takt_disk_lane *lane, const takt_plan *plan, uint32_t pp_rank,
                                const takt_disk_options *options, int wake_descriptor,
                                takt_error *error);

/* Blocking, for the store lane: one tile of swapped state, to or from host memory. */
takt_status takt_disk_lane_read(takt_disk_lane *lane, uint64_t record, void *tile,
                                takt_error *error);
takt_status takt_disk_lane_write(takt_disk_lane *lane, uint64_t record, const void *tile,
                                 takt_error *error);

/* Once no thread uses it. False as for takt_swap_close. */
bool takt_disk_lane_close(takt_disk_lane *lane, bool abandons);

#endif
