/* The port: all that the runtime asks of a machine. A board is chosen at link time.
 *
 * A board has one block of memory, which the runtime never dereferences, and three lanes. A lane
 * runs its jobs in the order in which they were submitted, and counts those that have ended; an
 * event is such a count. The link has no tags and may buffer nothing: the nth send to a peer meets
 * its nth receive, and all members of a group call its collectives in one order.
 *
 * On a board without a device, what a kernel or a collective only reads may also lie in the memory
 * that ranks share.
 *
 * Unless a function says otherwise, only the ticking thread calls it, and it does not wait. */
#ifndef TAKT_BOARD_BOARD_H
#define TAKT_BOARD_BOARD_H

#include "arena/arena.h"
#include "board/kernel.h"

typedef struct takt_board takt_board;

typedef enum takt_board_lane {
    TAKT_BOARD_COMPUTE,
    TAKT_BOARD_LINK,
    TAKT_BOARD_COPY,
    TAKT_BOARD_LANES
} takt_board_lane;

/* Ranks that run collectives together. It lasts as long as the board. */
typedef struct takt_board_group {
    const uint32_t *members;
    uint32_t size;  /* a group of one only copies, where source and target differ */
    uint32_t place; /* of this rank among the members */
} takt_board_group;

/* Where a collective has parts, there is one of `bytes` for each member, in their order. */
typedef enum takt_board_job_kind {
    TAKT_BOARD_KERNEL,         /* compute lane */
    TAKT_BOARD_UPLOAD,         /* copy lane: source in the arena, target in the block */
    TAKT_BOARD_DOWNLOAD,       /* copy lane: the other way */
    TAKT_BOARD_SEND,           /* link lane, like all below: source to peer */
    TAKT_BOARD_RECEIVE,        /* target from peer */
    TAKT_BOARD_BROADCAST,      /* the first member's target to every member's */
    TAKT_BOARD_ALL_REDUCE,     /* target becomes the sum, with the same bits on every member */
    TAKT_BOARD_REDUCE_SCATTER, /* target becomes the sum of this rank's part of every source */
    TAKT_BOARD_ALL_GATHER, /* member i's source, which may lie there, becomes part i of target */
    TAKT_BOARD_ALL_TO_ALL  /* part j of member i's source becomes part i of member j's target */
} takt_board_job_kind;

/* On takt_clock_ns. */
typedef struct takt_interval {
    uint64_t start_ns;
    uint64_t end_ns;
} takt_interval;

typedef struct takt_board_job {
    takt_board_job_kind kind;
    bool signals; /* a job of another lane of the board will wait for this one */
    bool skipped; /* a kernel whose results do not matter in this step: it need not run */
    /* A tile of the norm or of the optimizer. The lane's next job is another, and waits for no lane
     * of the board, so this one may wait for it and share its launch. The plan says so. */
    bool joins;
    uint16_t dying; /* a bit for each operand that nothing will read again */
    /* The counts that other lanes must reach first. Those jobs have been submitted. */
    uint64_t after[TAKT_BOARD_LANES];
    takt_interval *interval; /* may be null; filled by the time that the job counts as ended */
    union {
        struct {
            takt_kernel kernel;
            takt_board_call call;
        };
        struct {
            void *target;
            const void *source;
            uint64_t bytes;
            uint32_t peer;
            const takt_board_group *group;
            bool doubles; /* sums are of doubles, not floats */
        };
    };
} takt_board_job;

/* All that the board's memory depends on. */
typedef struct takt_board_needs {
    uint64_t block_bytes;
    uint64_t workspace_bytes; /* the most that takt_board_workspace_bytes gave */
    uint64_t sum_bytes;       /* the largest source of a collective that sums */
    uint32_t threads;
    uint32_t rank_count;
    bool traces; /* jobs will have intervals */
} takt_board_needs;

typedef struct takt_board_settings {
    uint32_t rank;
    uint32_t rank_count;
    int world_descriptor;
    void *world_memory;           /* used instead, unless null */
    struct takt_network *network; /* used instead of both, unless null */
    int wake_descriptor;          /* an eventfd */
    uint32_t timeout_ms;
    const char *isa;
    takt_dtype dtype;
    /* Every group that jobs will name, the whole world first; the same kinds on all ranks. */
    const takt_board_group *groups;
    uint32_t group_count;
    /* For a board with a device. The last four are as in takt_place. */
    void *arena;
    uint64_t arena_bytes;
    uint32_t device, local_rank;
    const char *address, *key;
} takt_board_settings;

/* The block lies on a device, and not in the arena. Swap then passes through the arena, and the
 * runtime runs every kind of job once before the first step. */
bool takt_board_has_device(void);

/* Takes from a measuring arena what the board takes of its device, the block as
 * TAKT_PURPOSE_PACKING. */
void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs);

/* Whether the board has a function for it. Compiling refuses a model that needs one it lacks. */
bool takt_board_has_kernel(const takt_kernel *kernel);

/* Of a typical core or device like this machine's, with takt_config's `isa`. It starts nothing. */
takt_machine_speeds takt_board_speeds(const char *isa);

/* An estimate for planning, at least 1, on a nominal machine of this kind. */
uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads);

uint64_t takt_board_workspace_bytes(const takt_kernel *kernel, uint32_t threads);
uint64_t takt_board_world_bytes(uint32_t rank_count);

/* Null from a measuring arena. What the block takes of the arena counts as TAKT_PURPOSE_PACKING. */
takt_board *takt_board_reserve(takt_arena *arena, const takt_board_needs *needs);

/* May wait for the system, but not for other ranks. Close the board after a failure too. */
takt_status takt_board_open(takt_board *board, const takt_board_settings *settings,
                            takt_error *error);

/* Tells the other ranks why this one ends, also if its board never opened. They keep the first
 * failure that any rank reports. */
void takt_board_announce(takt_board *board, const takt_board_settings *settings,
                         const takt_error *failure);

/* Drops the jobs that have not started. Waits for running kernels, and for no peer. False if a
 * thread is stuck in a driver, and may yet touch the arena and the descriptor. */
bool takt_board_close(takt_board *board);

/* Aligned to TAKT_ARENA_ALIGNMENT. */
unsigned char *takt_board_block(const takt_board *board);

/* What the kernels run on, such as "avx2". */
const char *takt_board_isa(const takt_board *board);

/* Copies the job. A lane holds at most TAKT_LANE_DEPTH jobs that have not ended. */
void takt_board_submit(takt_board *board, takt_board_lane lane, const takt_board_job *job);

uint64_t takt_board_ended(takt_board *board, takt_board_lane lane);

/* Wakes the descriptor once the lane's count reaches this. UINT64_MAX clears the alarm. */
void takt_board_alarm(takt_board *board, takt_board_lane lane, uint64_t count);

/* Shows the other ranks that this one lives, and reports what went wrong on any of them. Silence
 * counts only while `expecting`. *own is false for a failure that another rank announced. */
takt_status takt_board_poll(takt_board *board, bool expecting, bool *own, takt_error *error);

/* Blocking copies between the arena and the block, outside the lanes' order. Any one thread at a
 * time. They give up after the timeout. */
takt_status takt_board_read(takt_board *board, void *target, const void *source, uint64_t bytes,
                            takt_error *error);
takt_status takt_board_write(takt_board *board, void *target, const void *source, uint64_t bytes,
                             takt_error *error);

#endif
