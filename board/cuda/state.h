/* The CUDA board. One thread, the feeder, makes every call into CUDA, cuBLAS and NCCL, so a full
 * launch queue or a stuck driver can hold up nothing else. The ticking thread only fills rings,
 * reads counts and keeps the deadlines.
 *
 *     board.c      the port                    feeder.c     streams and events
 *     traits.c     sizes and costs             transfer.c   the link lane's jobs
 *     watch.c      deadlines                   groups.c     communicators
 *     control.c    ranks on other machines     device.c     the GPU and its memory */
#ifndef TAKT_BOARD_CUDA_STATE_H
#define TAKT_BOARD_CUDA_STATE_H

#include <nccl.h>

#include "board/cuda/control.h"
#include "board/cuda/kernels/kernels.h"

enum {
    TAKT_CUDA_GROUPS = 16,
    TAKT_CUDA_PART_ALIGNMENT = 256
};

/* Offsets in the one allocation on the device, which starts with the block. */
typedef struct takt_cuda_layout {
    uint64_t blas_workspace, workspace, parts, end;
} takt_cuda_layout;

/* What goes with one entry of a lane's ring. */
typedef struct takt_cuda_marks {
    cudaEvent_t start; /* only with a trace */
    cudaEvent_t end;
    bool recorded; /* `end` stands for this job */
} takt_cuda_marks;

typedef struct takt_cuda_lane {
    takt_board_job *ring;
    _Atomic uint64_t submitted;
    takt_counter ended;

    cudaStream_t stream; /* the feeder's, like the next three */
    takt_cuda_marks *marks;
    uint64_t enqueued;
    uint64_t launched; /* tiles up to here have gone with an earlier one */

    uint64_t seen; /* the ticking thread's: `ended` at its last look, and for how long */
    uint64_t stalled_ns;
    uint32_t held; /* tiles in the ring that do not count as submitted until their launch is full */
} takt_cuda_lane;

/* The feeder's. */
typedef struct takt_cuda_groups {
    /* By the settings' groups; null for a group of one, or one with an earlier group's members. */
    ncclComm_t made[TAKT_CUDA_GROUPS];
    uint32_t begun;     /* groups whose making has begun */
    bool awaits_child;  /* the latest split's */
    bool connected;     /* all are ready */
    ncclComm_t working; /* one that has answered ncclInProgress */
    uint32_t stage;     /* how far the link's job in hand has been enqueued */
} takt_cuda_groups;

/* A copy outside the lanes. Whoever raises `asked` has filled in the first four fields. */
typedef struct takt_cuda_request {
    void *target;
    const void *source;
    uint64_t bytes;
    enum cudaMemcpyKind kind;
    _Atomic uint64_t asked, done;
    cudaStream_t stream; /* the feeder's, like the next two */
    cudaEvent_t end;
    bool running;
} takt_cuda_request;

struct takt_board {
    takt_board_needs needs;
    takt_cuda_layout layout;
    takt_board_settings settings;
    takt_cuda_lane lanes[TAKT_BOARD_LANES];
    takt_cuda_request request;

    takt_thread feeder;
    takt_bell bell;    /* the feeder sleeps on this, */
    takt_bell answers; /* and those who wait for it on this */
    takt_fault fault;
    atomic_bool ready; /* the device is open, and the next three are set */
    int device;
    unsigned char *block;
    char isa[16];
    atomic_bool failed; /* on any rank, so peers cannot be relied on */
    atomic_bool closing;
    _Atomic uint64_t connections; /* grows while communicators are made */

    void *allocation; /* the feeder's, like the next five */
    bool pinned;
    takt_cuda_kernels kernels;
    takt_cuda_groups groups;
    cudaEvent_t epoch; /* with a trace: events are timed from this one, */
    uint64_t epoch_ns; /* which was recorded then */

    takt_link link; /* only for who lives and who has failed */
    takt_control control;
    takt_bootstrap *bootstrap; /* null for a single rank */
    uint64_t watched_ns;       /* the ticking thread's, like the rest */
    uint64_t seen_connections, seen_work;
    uint64_t workless_ns;
};

takt_cuda_layout takt_cuda_lay_out(takt_arena *device, const takt_board_needs *needs);

/* As takt_board_poll, for this rank's GPU and for a link that moves nothing. */
takt_status takt_cuda_watch(takt_board *board, takt_error *error);

/* The rest run on the feeder, and leave their failures in board->fault.error. */

void takt_cuda_feed(void *context);

/* `deed` completes "could not". */
takt_status takt_cuda_check(takt_board *board, cudaError_t result, const char *deed);
takt_status takt_cuda_device_open(takt_board *board);
void takt_cuda_device_close(takt_board *board);

/* TAKT_PENDING for ncclInProgress, which makes the communicator the working one. */
takt_status takt_cuda_check_nccl(takt_board *board, ncclComm_t comm, ncclResult_t result);
takt_status takt_cuda_groups_check_version(takt_board *board);
/* TAKT_PENDING until every communicator is made, and while one is working. */
takt_status takt_cuda_groups_prepare(takt_board *board);
takt_status takt_cuda_groups_watch(takt_board *board);
ncclComm_t takt_cuda_comm_of(const takt_board *board, const takt_board_group *group);
/* `orderly` tries a clean stop for a while before it aborts. */
void takt_cuda_groups_close(takt_board *board, bool orderly);

/* Enqueues as much of a link job as NCCL takes now. TAKT_PENDING until that is all of it. */
takt_status takt_cuda_transfer(takt_board *board, const takt_board_job *job);

#endif
