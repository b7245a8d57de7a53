/* The stand-in for NCCL: nccl_comms.c makes communicators, nccl_calls.c checks calls and queues
 * them, and nccl_moves.c pairs them up and moves the data. */
#ifndef TAKT_TEST_CUDA_NCCL_PARTS_H
#define TAKT_TEST_CUDA_NCCL_PARTS_H

#include <nccl.h>

#include "test/cuda/machine.h"

enum {
    MOST_OPERATIONS = 4 * STAND_IN_DEVICES
};

typedef struct clique {
    struct clique *next;
    ncclUniqueId id;
    int size, joined;
    ncclComm_t members[STAND_IN_DEVICES];
} clique;

typedef enum operation_kind {
    SEND,
    RECEIVE,
    BROADCAST,
    ALL_GATHER,
    ALL_REDUCE,
    REDUCE_SCATTER
} operation_kind;

/* All that two sides must agree on. It has no padding. */
typedef struct terms {
    uint64_t count;
    int32_t kind, type, reduction, root;
    int32_t registered, captured;
} terms;

typedef struct operation {
    terms terms;
    ncclComm_t comm;
    cudaStream_t stream;
    const char *source;
    char *target;
    int peer;
    uint64_t number; /* among those to or from that peer, or among the collectives */
    bool ended;
} operation;

/* One communicator's share of a group. A GPU runs one at a time, in the order of their launch. */
typedef struct launch {
    struct launch *next;
    ncclComm_t comm;
    cudaStream_t stream;
    unsigned count;
    operation operations[];
} launch;

struct ncclComm {
    clique *clique;
    int rank, device;
    bool blocking, gone, finalized;
    ncclResult_t error;
    uint32_t polls; /* until what is in progress can be over */
    launch *pending;
    uint64_t sent[STAND_IN_DEVICES], received[STAND_IN_DEVICES], collectives;
    const char *registered;
    size_t registered_bytes;

    bool splitting; /* from the call until its caller has learnt the outcome */
    uint32_t splits;
    int color, key;
    ncclComm_t child, *child_place;
    bool child_known;
};

/* Notes the breach, and returns ncclInvalidUsage. */
ncclResult_t nccl_refuse(const char *what, const char *fault);

/* Whether the communicator can take a call now. */
ncclResult_t nccl_enter(const char *what, ncclComm_t comm);

/* Answers a call whose work goes on for some polls, or does it now on a blocking communicator. */
ncclResult_t nccl_answer(ncclComm_t comm);

/* False outside a group. Inside, notes that the group is not empty. */
bool nccl_join_group(void);

size_t nccl_type_bytes(int32_t type);
void nccl_launch(launch *launched);
void nccl_forget_launches(void);

#endif
