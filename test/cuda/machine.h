/* What the stand-ins for the CUDA Runtime and NCCL share. One lock guards all of it. */
#ifndef TAKT_TEST_CUDA_MACHINE_H
#define TAKT_TEST_CUDA_MACHINE_H

#include "test/cuda/stand_in.h"

typedef struct work {
    struct work *next;
    void (*run)(const void *arguments); /* a kernel or a copy, */
    struct launch *launch;              /* or NCCL's, */
    cudaStream_t awaited;               /* or a wait until that stream has done `position` */
    uint64_t position;
    const char *host; /* what a copy touches there */
    size_t host_bytes;
    _Alignas(16) unsigned char arguments[];
} work;

struct CUstream_st {
    cudaStream_t next;
    int device;
    bool destroyed, capturing;
    bool reserved; /* for NCCL work that is in progress */
    uint32_t eagerness;
    work *first, *last;
    uint64_t queued, done;
};

typedef struct gpu {
    bool sealed;
    bool faults[STAND_IN_FAULTS];
    cudaError_t sticky;
} gpu;

/* Holds the lock until the end of the block. It may be taken again by its holder. */
#define LOCKED __attribute__((cleanup(machine_unlock), unused)) int locked = machine_lock()
int machine_lock(void);
void machine_unlock(const int *unused);

/* Lets other threads in for a moment. The lock must be held once. */
void machine_pause(void);

gpu *machine_gpu(int device);
int machine_device_count(void);
int *machine_current_device(void);
cudaError_t *machine_last_error(void);
uint32_t machine_random(uint32_t bound);

/* Zeroed, and freed by the next reset. */
void *machine_keep(size_t bytes);
void machine_count_objects(int change);

/* What every call begins with: the driver's absence, a fork, a sticky error. */
cudaError_t machine_enter(const char *what);
/* That, and whether the current device may put work on the stream now. */
cudaError_t machine_enter_stream(const char *what, cudaStream_t stream);

cudaStream_t machine_new_stream(void);
cudaStream_t machine_streams(void);
work *machine_append(cudaStream_t stream, size_t argument_bytes);

/* Runs some of the device's work, and reports a cycle that the stream waits in. */
void machine_advance(cudaStream_t stream);

/* Waits as the real calls do, for ever if need be, until at most this much work is queued. */
void machine_drain(cudaStream_t stream, uint64_t most);

void memory_reset(void);

/* Moves what can be moved for a launch at the head of its stream; true once it has ended. */
bool nccl_advance(struct launch *queued);
/* A stream that must get on before this launch can end; null if none is known. */
cudaStream_t nccl_blocker(const struct launch *queued);
void nccl_reset(void);

#endif
