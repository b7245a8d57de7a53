/* The GPUs' state, their rules for all calls, and the order in which their streams run. */
#include "test/cuda/machine.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena/mix.h"

enum {
    MESSAGE_BYTES = 256,
    WARM_SLOTS = 1 << 16,
    QUEUE_DEPTH = 1024,
    MOST_STEPS = 48
};

typedef struct kept {
    struct kept *next;
    _Alignas(16) unsigned char bytes[];
} kept;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    gpu gpus[STAND_IN_DEVICES];
    int device_count;
    pid_t process;
    uint64_t seed, draws;
    cudaStream_t streams;
    kept *kept;
    long objects;
    stand_in_launches launches;
    char breach[MESSAGE_BYTES];
    uint64_t warm[WARM_SLOTS];
} all;
static _Thread_local int current_device;
static _Thread_local cudaError_t last_error;

int machine_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void machine_unlock(const int *unused)
{
    (void)unused;
    (void)pthread_mutex_unlock(&lock);
}

void machine_pause(void)
{
    machine_unlock(NULL);
    (void)usleep(200);
    (void)machine_lock();
}

gpu *machine_gpu(int device)
{
    return &all.gpus[device];
}

int machine_device_count(void)
{
    return all.device_count;
}

int *machine_current_device(void)
{
    return &current_device;
}

cudaError_t *machine_last_error(void)
{
    return &last_error;
}

uint32_t machine_random(uint32_t bound)
{
    return (uint32_t)(takt_mix_at(all.seed, all.draws++) % bound);
}

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        abort();
    }
    return memory;
}

void *machine_keep(size_t bytes)
{
    kept *block = allocate(sizeof *block + bytes);
    block->next = all.kept;
    all.kept = block;
    return block->bytes;
}

void machine_count_objects(int change)
{
    all.objects += change;
}

bool stand_in_breach(const char *format, ...)
{
    LOCKED;
    va_list values;
    va_start(values, format);
    if (!all.breach[0]) {
        (void)vsnprintf(all.breach, sizeof all.breach, format, values);
    }
    va_end(values);
    return false;
}

const char *stand_in_take_breach(void)
{
    static char taken[MESSAGE_BYTES];
    LOCKED;
    memcpy(taken, all.breach, sizeof taken);
    all.breach[0] = '\0';
    return taken;
}

cudaError_t stand_in_fail(cudaError_t error)
{
    last_error = error == cudaSuccess ? last_error : error;
    return error;
}

bool stand_in_may_create(const char *what)
{
    LOCKED;
    return !all.gpus[current_device].sealed || stand_in_breach("%s after the seal", what);
}

bool stand_in_use(const char *what, const void *shape, size_t shape_bytes)
{
    LOCKED;
    uint64_t key = takt_mix_text((uint64_t)current_device, what);
    for (size_t i = 0; i < shape_bytes; i++) {
        key = takt_mix_at(key, ((const unsigned char *)shape)[i]);
    }
    size_t slot = key % WARM_SLOTS;
    while (all.warm[slot] != 0 && all.warm[slot] != key) {
        slot = (slot + 1) % WARM_SLOTS;
    }
    if (all.warm[slot] == 0 && all.gpus[current_device].sealed) {
        return stand_in_breach("%s was not warmed up before the seal", what);
    }
    all.warm[slot] = key;
    return true;
}

cudaError_t machine_enter(const char *what)
{
    const gpu *own = &all.gpus[current_device];
    if (own->faults[STAND_IN_NO_DRIVER] || own->faults[STAND_IN_OLD_DRIVER]) {
        return stand_in_fail(cudaErrorInsufficientDriver);
    }
    all.process = all.process ? all.process : getpid();
    if (all.process != getpid()) {
        (void)stand_in_breach("%s after a fork", what);
        return stand_in_fail(cudaErrorInitializationError);
    }
    return stand_in_fail(own->sticky);
}

cudaError_t machine_enter_stream(const char *what, cudaStream_t stream)
{
    cudaError_t result = machine_enter(what);
    const char *fault = (uintptr_t)stream <= (uintptr_t)cudaStreamPerThread ? "on stream 0"
                        : stream->destroyed                ? "on a destroyed stream"
                        : stream->device != current_device ? "on another device's stream"
                        : stream->reserved                 ? "while NCCL is in progress"
                                                           : NULL;
    if (result == cudaSuccess && fault) {
        (void)stand_in_breach("%s %s", what, fault);
        return stand_in_fail(cudaErrorInvalidResourceHandle);
    }
    return result;
}

cudaStream_t machine_new_stream(void)
{
    cudaStream_t stream = machine_keep(sizeof *stream);
    *stream = (struct CUstream_st){.next = all.streams, .device = current_device};
    all.streams = stream;
    return stream;
}

cudaStream_t machine_streams(void)
{
    return all.streams;
}

work *machine_append(cudaStream_t stream, size_t argument_bytes)
{
    work *added = allocate(sizeof *added + argument_bytes);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->queued++;
    return added;
}

cudaError_t stand_in_enqueue(cudaStream_t stream, const char *name,
                             void (*run)(const void *arguments), const void *arguments,
                             size_t argument_bytes)
{
    LOCKED;
    cudaError_t result = machine_enter_stream(name, stream);
    if (result == cudaSuccess) {
        machine_drain(stream, QUEUE_DEPTH - 1);
        work *added = machine_append(stream, argument_bytes);
        added->run = run;
        memcpy(added->arguments, arguments, argument_bytes);
    }
    return result;
}

static void pop(cudaStream_t stream)
{
    work *first = stream->first;
    stream->first = first->next;
    stream->done++;
    free(first);
}

static bool step(cudaStream_t stream)
{
    gpu *own = &all.gpus[stream->device];
    const work *first = stream->first;
    if (!first || own->sticky || own->faults[STAND_IN_WEDGED] ||
        (first->awaited && first->awaited->done < first->position) ||
        (first->launch && !nccl_advance(first->launch))) {
        return false;
    }
    if (first->run && own->faults[STAND_IN_STICKY_ERROR]) {
        own->sticky = cudaErrorIllegalAddress;
        return false;
    }
    if (first->run) {
        first->run(first->arguments);
    }
    pop(stream);
    return true;
}

static cudaStream_t blocker_of(cudaStream_t stream)
{
    const work *first = stream->first;
    if (first && first->launch) {
        return nccl_blocker(first->launch);
    }
    return first && first->awaited && first->awaited->done < first->position ? first->awaited
                                                                             : NULL;
}

/* A stream keeps its eagerness for a while, so that it can get far ahead or fall far behind. */
void machine_advance(cudaStream_t stream)
{
    for (cudaStream_t each = all.streams; each; each = each->next) {
        if (each->device != stream->device) {
            continue;
        }
        if (each->eagerness == 0 || machine_random(64) == 0) {
            each->eagerness = 1 + machine_random(4);
        }
        uint32_t steps = machine_random(2 + ((uint32_t)MOST_STEPS >> 2 * (4 - each->eagerness)));
        while (steps-- > 0 && step(each)) {
        }
    }
    cudaStream_t blocker = blocker_of(stream);
    for (unsigned hops = 0; blocker && blocker != stream && hops < 8 * STAND_IN_DEVICES; hops++) {
        blocker = blocker_of(blocker);
    }
    if (blocker == stream) {
        (void)stand_in_breach("a stream of GPU %d waits in a cycle", stream->device);
    }
}

void machine_drain(cudaStream_t stream, uint64_t most)
{
    while (stream->queued - stream->done > most && !all.gpus[stream->device].sticky) {
        uint64_t before = stream->done;
        machine_advance(stream);
        if (stream->done == before) {
            machine_pause();
        }
    }
}

void stand_in_note_launch(const void *what, size_t bytes)
{
    LOCKED;
    all.launches.count++;
    for (size_t i = 0; i < bytes; i++) {
        all.launches.hash = takt_mix_at(all.launches.hash, ((const unsigned char *)what)[i]);
    }
}

stand_in_launches stand_in_take_launches(void)
{
    LOCKED;
    stand_in_launches taken = all.launches;
    all.launches = (stand_in_launches){0};
    return taken;
}

void stand_in_reset(uint64_t seed, int device_count)
{
    LOCKED;
    for (cudaStream_t stream = all.streams; stream; stream = stream->next) {
        while (stream->first) {
            pop(stream);
        }
    }
    memory_reset();
    nccl_reset();
    while (all.kept) {
        kept *block = all.kept;
        all.kept = block->next;
        free(block);
    }
    memset(&all, 0, sizeof all);
    all.seed = takt_mix(seed);
    all.device_count = device_count;
    current_device = 0;
    last_error = cudaSuccess;
}

void stand_in_seal(int device)
{
    LOCKED;
    all.gpus[device].sealed = true;
}

size_t stand_in_live_objects(void)
{
    LOCKED;
    return (size_t)all.objects;
}

void stand_in_inject(int device, stand_in_fault fault, bool on)
{
    LOCKED;
    all.gpus[device].faults[fault] = on;
}
