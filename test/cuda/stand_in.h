/* The core of the stand-ins for the CUDA Runtime, cuBLAS and NCCL: GPUs as unhelpful as NVIDIA's
 * contracts allow. Work runs only while something polls for it, streams take turns by a seed, and
 * a call that breaks a rule is refused and noted as a breach. Any thread may call anything; queued
 * work runs on the thread that polls, one piece at a time in the whole process. */
#ifndef TAKT_TEST_CUDA_STAND_IN_H
#define TAKT_TEST_CUDA_STAND_IN_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- For the stand-ins ---- */

/* Notes a breach, and returns false. */
bool stand_in_breach(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Queues `run` on a copy of the arguments. Refuses stream 0 and streams of another device, and
 * returns a sticky error where there is one. A failure is kept for cudaGetLastError too. */
cudaError_t stand_in_enqueue(cudaStream_t stream, const char *name,
                             void (*run)(const void *arguments), const void *arguments,
                             size_t argument_bytes);

/* Keeps an error for this thread's cudaGetLastError, as a failed launch does, and returns it. */
cudaError_t stand_in_fail(cudaError_t error);

/* Each of these is false after noting a breach that names `what`. */

/* The range lies within one allocation of the current device. */
bool stand_in_on_device(const char *what, const void *pointer, size_t bytes);

/* The current device is not sealed. */
bool stand_in_may_create(const char *what);

/* Before the seal, warms up `what` with these bytes as its shape; after it, demands that. */
bool stand_in_use(const char *what, const void *shape, size_t shape_bytes);

/* Notes a kernel or a product by the bytes that say what it does. */
void stand_in_note_launch(const void *what, size_t bytes);

/* ---- For tests ---- */

typedef struct stand_in_launches {
    uint64_t count, hash; /* of all, in order */
} stand_in_launches;

/* Those on any device since the last call. */
stand_in_launches stand_in_take_launches(void);

/* False, after noting a breach, if it is misaligned or a queued copy has the same bytes. */
bool stand_in_may_do_direct_io(const void *memory, size_t bytes, uint64_t offset, size_t alignment);

enum {
    STAND_IN_DEVICES = 16
};

/* Forgets all objects, faults, seals and breaches. No other thread may be inside the stand-ins. */
void stand_in_reset(uint64_t seed, int device_count);

void stand_in_seal(int device);

/* The first breach since the last call, or "". The text lasts until the next call. */
const char *stand_in_take_breach(void);

/* Allocations, pinned ranges, streams, events and communicators that have not been released. */
size_t stand_in_live_objects(void);

typedef enum stand_in_fault {
    STAND_IN_NO_DRIVER,     /* error 35, with outputs unwritten */
    STAND_IN_OLD_DRIVER,    /* the same, but the driver has a version */
    STAND_IN_PINNING_FAILS, /* cudaHostRegister */
    STAND_IN_NO_MEMORY,     /* cudaMalloc */
    STAND_IN_STICKY_ERROR,  /* the next piece of work fails, and a later call tells */
    STAND_IN_WEDGED,        /* no work runs any more, and nothing tells */
    STAND_IN_LINK_SILENT,   /* the same for NCCL's work alone */
    STAND_IN_REMOTE_ERROR,  /* communicators report ncclRemoteError */
    STAND_IN_ABORT_HANGS,   /* ncclCommAbort returns only once this is cleared */
    STAND_IN_OLD_NCCL,      /* claims 2.21 */
    STAND_IN_FAULTS
} stand_in_fault;

void stand_in_inject(int device, stand_in_fault fault, bool on);

#ifdef __cplusplus
}
#endif
#endif
