/* The stand-in for the CUDA Runtime's memory and copies. */
#include <string.h>
#include <sys/mman.h>

#include "test/cuda/machine.h"

enum {
    ALIGNMENT = 256, /* all that cudaMalloc promises */
    PINNED = -1,
    POISON = 0xff /* NaN in every floating-point type */
};

#define GPU_BYTES ((size_t)16 << 30)

typedef struct range {
    struct range *next;
    char *start;
    size_t bytes; /* 0 once released */
    int device;   /* or PINNED */
} range;

static range *ranges;

static range *holder_of(const void *pointer, size_t bytes, int device)
{
    for (range *each = ranges; each; each = each->next) {
        size_t offset = (uintptr_t)pointer - (uintptr_t)each->start;
        if (each->device == device && offset < each->bytes && bytes <= each->bytes - offset) {
            return each;
        }
    }
    return NULL;
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

static void add_range(void *start, size_t bytes, int device)
{
    range *added = machine_keep(sizeof *added);
    *added = (range){ranges, start, bytes, device};
    ranges = added;
    machine_count_objects(1);
}

static cudaError_t release(range *held, const void *start)
{
    if (!held || held->start != start) {
        (void)stand_in_breach("releasing memory that is not held");
        return stand_in_fail(cudaErrorInvalidValue);
    }
    if (held->device != PINNED) {
        (void)munmap(held->start - ALIGNMENT, held->bytes + ALIGNMENT);
    }
    held->bytes = 0;
    machine_count_objects(-1);
    return cudaSuccess;
}

void memory_reset(void)
{
    for (; ranges; ranges = ranges->next) {
        if (ranges->bytes > 0) {
            (void)release(ranges, ranges->start);
        }
    }
}

bool stand_in_on_device(const char *what, const void *pointer, size_t bytes)
{
    LOCKED;
    return holder_of(pointer, bytes, *machine_current_device()) ||
           stand_in_breach("%s reaches outside the device's memory", what);
}

bool stand_in_may_do_direct_io(const void *memory, size_t bytes, uint64_t offset, size_t alignment)
{
    LOCKED;
    if (((uintptr_t)memory | bytes | offset) % alignment != 0) {
        return stand_in_breach("direct I/O is misaligned");
    }
    for (cudaStream_t stream = machine_streams(); stream; stream = stream->next) {
        for (const work *each = stream->first; each; each = each->next) {
            if (overlap(memory, bytes, each->host, each->host_bytes)) {
                return stand_in_breach("direct I/O touches a buffer with a copy pending");
            }
        }
    }
    return true;
}

static cudaError_t enter_creating(const char *what)
{
    cudaError_t result = machine_enter(what);
    return result != cudaSuccess || stand_in_may_create(what)
               ? result
               : stand_in_fail(cudaErrorNotPermitted);
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    LOCKED;
    cudaError_t result = enter_creating("cudaMalloc");
    if (result != cudaSuccess) {
        return result;
    }
    int device = *machine_current_device();
    char *memory = size > GPU_BYTES || machine_gpu(device)->faults[STAND_IN_NO_MEMORY]
                       ? MAP_FAILED
                       : mmap(NULL, size + ALIGNMENT, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return stand_in_fail(cudaErrorMemoryAllocation);
    }
    *devPtr = memset(memory + ALIGNMENT, POISON, size);
    add_range(*devPtr, size, device);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    LOCKED;
    int device = *machine_current_device();
    for (cudaStream_t stream = machine_streams(); stream; stream = stream->next) {
        if (stream->device == device) {
            machine_drain(stream, 0);
        }
    }
    return release(holder_of(devPtr, 1, device), devPtr);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    LOCKED;
    *total = GPU_BYTES;
    *free = machine_gpu(*machine_current_device())->faults[STAND_IN_NO_MEMORY] ? 0 : GPU_BYTES;
    return machine_enter("cudaMemGetInfo");
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned int flags)
{
    LOCKED;
    cudaError_t result = enter_creating("cudaHostRegister");
    if (result != cudaSuccess || flags != cudaHostRegisterDefault) {
        return result != cudaSuccess ? result : stand_in_fail(cudaErrorInvalidValue);
    }
    if (machine_gpu(*machine_current_device())->faults[STAND_IN_PINNING_FAILS]) {
        return stand_in_fail(cudaErrorMemoryAllocation);
    }
    for (const range *each = ranges; each; each = each->next) {
        if (each->bytes > 0 && overlap(ptr, size, each->start, each->bytes)) {
            return stand_in_fail(cudaErrorHostMemoryAlreadyRegistered);
        }
    }
    add_range(ptr, size, PINNED);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *ptr)
{
    LOCKED;
    return release(holder_of(ptr, 1, PINNED), ptr);
}

typedef struct copy {
    void *target;
    const void *source;
    size_t bytes;
} copy;

static void run_copy(const void *arguments)
{
    const copy *job = arguments;
    memcpy(job->target, job->source, job->bytes);
}

static bool is_reachable(const void *pointer, size_t bytes, bool on_host)
{
    if (!on_host) {
        return stand_in_on_device("cudaMemcpyAsync", pointer, bytes);
    }
    return holder_of(pointer, bytes, PINNED) ||
           stand_in_breach("cudaMemcpyAsync with pageable memory");
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    LOCKED;
    bool up = kind == cudaMemcpyHostToDevice;
    bool down = kind == cudaMemcpyDeviceToHost;
    cudaError_t result = machine_enter_stream("cudaMemcpyAsync", stream);
    if (result != cudaSuccess) {
        return result;
    }
    if (!is_reachable(dst, count, down) || !is_reachable(src, count, up) ||
        (overlap(dst, count, src, count) && !stand_in_breach("cudaMemcpyAsync's ranges overlap"))) {
        return stand_in_fail(cudaErrorInvalidValue);
    }
    work *added = machine_append(stream, sizeof(copy));
    added->run = run_copy;
    added->host = up ? src : dst;
    added->host_bytes = up || down ? count : 0;
    memcpy(added->arguments, &(copy){dst, src, count}, sizeof(copy));
    return cudaSuccess;
}
