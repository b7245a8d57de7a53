/* The stand-in for the CUDA Runtime's devices, streams, events and launches. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "board/cuda/kernels/entries.h"
#include "test/cuda/machine.h"
#include "test/cuda/shim.h"

struct CUevent_st {
    int device;
    bool timed, destroyed;
    cudaStream_t stream; /* null until it is recorded */
    uint64_t position;
    double milliseconds;
};

static cudaError_t refuse(const char *what, const char *fault, cudaError_t error)
{
    (void)stand_in_breach("%s %s", what, fault);
    return stand_in_fail(error);
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorIllegalAddress     ? "an illegal memory access was encountered"
           : error == cudaErrorMemoryAllocation ? "out of memory"
                                                : "refused by the stand-in";
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = *machine_last_error();
    *machine_last_error() = cudaSuccess;
    return error;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    LOCKED;
    const bool *faults = machine_gpu(0)->faults;
    *driverVersion = faults[STAND_IN_NO_DRIVER]    ? 0
                     : faults[STAND_IN_OLD_DRIVER] ? 11080
                                                   : CUDART_VERSION;
    return cudaSuccess;
}

static cudaError_t answer(const char *what, int *answer, int value)
{
    LOCKED;
    cudaError_t result = machine_enter(what);
    if (result == cudaSuccess) {
        *answer = value;
    }
    return result;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return answer("cudaGetDeviceCount", count, machine_device_count());
}

cudaError_t cudaGetDevice(int *device)
{
    *device = *machine_current_device();
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    return device >= 0 && device < machine_device_count()
               ? answer("cudaSetDevice", machine_current_device(), device)
               : stand_in_fail(cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    (void)device;
    return answer("cudaDeviceGetAttribute", value,
                  attr == cudaDevAttrComputeCapabilityMajor ? 9 : 0);
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
    LOCKED;
    if (device < 0 || device >= machine_device_count()) {
        return stand_in_fail(cudaErrorInvalidDevice);
    }
    (void)snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", 0x1a + 0x0e * (unsigned)device);
    return machine_enter("cudaDeviceGetPCIBusId");
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    (void)answer("cudaDeviceGetStreamPriorityRange", leastPriority, 0);
    return answer("cudaDeviceGetStreamPriorityRange", greatestPriority, -5);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned int flags, int priority)
{
    LOCKED;
    (void)priority;
    cudaError_t result = machine_enter("cudaStreamCreate");
    if (result != cudaSuccess || !stand_in_may_create("cudaStreamCreate")) {
        return result != cudaSuccess ? result : stand_in_fail(cudaErrorNotPermitted);
    }
    if (flags != cudaStreamNonBlocking) {
        return refuse("cudaStreamCreate", "of a stream that stream 0 holds up",
                      cudaErrorInvalidValue);
    }
    *pStream = machine_new_stream();
    machine_count_objects(1);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags)
{
    return cudaStreamCreateWithPriority(pStream, flags, 0);
}

static cudaError_t destroy(const char *what, bool *destroyed)
{
    LOCKED;
    if (*destroyed) {
        return refuse(what, "twice", cudaErrorInvalidResourceHandle);
    }
    *destroyed = true;
    machine_count_objects(-1);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return destroy("cudaStreamDestroy", &stream->destroyed);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return destroy("cudaEventDestroy", &event->destroyed);
}

/* Only as far as its rules go: what is captured is still queued. */
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    LOCKED;
    (void)mode;
    cudaError_t result = machine_enter_stream("cudaStreamBeginCapture", stream);
    if (result == cudaSuccess) {
        stream->capturing = true;
    }
    return result;
}

static cudaError_t query(const char *what, cudaStream_t stream, uint64_t position)
{
    if (stream->capturing) {
        return refuse(what, "during capture", cudaErrorStreamCaptureUnsupported);
    }
    if (stream->done < position) {
        machine_advance(stream);
    }
    return stream->done < position ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    LOCKED;
    cudaError_t result = machine_enter_stream("cudaStreamQuery", stream);
    return result == cudaSuccess ? query("cudaStreamQuery", stream, stream->queued) : result;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    LOCKED;
    cudaError_t result = machine_enter_stream("cudaStreamSynchronize", stream);
    result = result == cudaSuccess ? query("cudaStreamSynchronize", stream, 0) : result;
    if (result == cudaSuccess) {
        machine_drain(stream, 0);
    }
    return result == cudaSuccess ? machine_enter("cudaStreamSynchronize") : result;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    LOCKED;
    cudaError_t result = machine_enter("cudaEventCreate");
    if (result != cudaSuccess || !stand_in_may_create("cudaEventCreate")) {
        return result != cudaSuccess ? result : stand_in_fail(cudaErrorNotPermitted);
    }
    *event = machine_keep(sizeof **event);
    (*event)->device = *machine_current_device();
    (*event)->timed = !(flags & cudaEventDisableTiming);
    machine_count_objects(1);
    return cudaSuccess;
}

static void stamp(const void *arguments)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    (*(const cudaEvent_t *)arguments)->milliseconds =
        (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    LOCKED;
    cudaError_t result = machine_enter_stream("cudaEventRecord", stream);
    if (result != cudaSuccess) {
        return result;
    }
    if (event->destroyed || event->device != stream->device) {
        return refuse("cudaEventRecord", "of a dead or foreign event", cudaErrorInvalidValue);
    }
    work *added = machine_append(stream, sizeof(cudaEvent_t));
    added->run = stamp;
    *(cudaEvent_t *)added->arguments = event;
    event->stream = stream;
    event->position = stream->queued;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
    LOCKED;
    cudaError_t result = machine_enter_stream("cudaStreamWaitEvent", stream);
    if (result != cudaSuccess) {
        return result;
    }
    if (!event->stream || flags != 0) {
        return refuse("cudaStreamWaitEvent", "on an unrecorded event", cudaErrorInvalidValue);
    }
    work *added = machine_append(stream, 0);
    added->awaited = event->stream;
    added->position = event->position;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    LOCKED;
    cudaError_t result = machine_enter("cudaEventQuery");
    if (result == cudaSuccess && !event->stream) {
        return refuse("cudaEventQuery", "on an unrecorded event", cudaErrorInvalidValue);
    }
    return result == cudaSuccess ? query("cudaEventQuery", event->stream, event->position) : result;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    LOCKED;
    if (!start->timed || !end->timed) {
        return refuse("cudaEventElapsedTime", "without timing", cudaErrorInvalidResourceHandle);
    }
    cudaError_t result = cudaEventQuery(start);
    result = result == cudaSuccess ? cudaEventQuery(end) : result;
    if (result == cudaSuccess) {
        *ms = (float)(end->milliseconds - start->milliseconds);
    }
    return result;
}

typedef struct function_limit {
    const void *function;
    size_t shared_bytes;
} function_limit;

static _Thread_local function_limit limits[64];

/* The thread stands for the context, since the board has one thread for each device. */
static function_limit *limit_of(const void *function)
{
    function_limit *limit = limits;
    while (limit < limits + 63 && limit->function && limit->function != function) {
        limit++;
    }
    if (limit->function != function) {
        *limit = (function_limit){function, SHIM_DEFAULT_SHARED_BYTES};
    }
    return limit;
}

static cudaError_t load(const char *what, const void *function)
{
    LOCKED;
    cudaError_t result = machine_enter(what);
    return result != cudaSuccess ||
                   stand_in_use("a kernel", (const void *)&function, sizeof function)
               ? result
               : stand_in_fail(cudaErrorNotPermitted);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    memset(attr, 0, sizeof *attr);
    return load("cudaFuncGetAttributes", func);
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize || value > SHIM_MOST_SHARED_BYTES) {
        return refuse("cudaFuncSetAttribute", "beyond the smallest chip", cudaErrorInvalidValue);
    }
    limit_of(func)->shared_bytes = (size_t)value;
    return load("cudaFuncSetAttribute", func);
}

static void run_kernel(const void *arguments)
{
    const char *breach = shim_run(arguments, machine_random(UINT32_MAX));
    if (breach) {
        (void)stand_in_breach("a kernel: %s", breach);
    }
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    shim_launch launch = {.function = func,
                          .grid = {gridDim.x, gridDim.y, gridDim.z},
                          .block = {blockDim.x, blockDim.y, blockDim.z},
                          .shared_bytes = sharedMem};
    const takt_cuda_arguments *common = args[0];
    memcpy(launch.argument, common, common->tile_count ? sizeof launch.argument : sizeof *common);
    const char *refusal = sharedMem > limit_of(func)->shared_bytes
                              ? "has more shared memory than its function allows"
                              : shim_refusal(&launch);
    if (refusal) {
        return refuse("cudaLaunchKernel", refusal, cudaErrorInvalidConfiguration);
    }
    uint64_t what[5 + TAKT_KERNEL_OPERANDS] = {(uintptr_t)func, gridDim.x, blockDim.x,
                                               common->count, common->first_sequence};
    memcpy(what + 5, common->operands, sizeof common->operands);
    stand_in_note_launch(what, sizeof what);
    cudaError_t result = load("cudaLaunchKernel", func);
    return result == cudaSuccess
               ? stand_in_enqueue(stream, "cudaLaunchKernel", run_kernel, &launch, sizeof launch)
               : result;
}
