/* One block runs at a time. A thread runs until it ends or waits, and only a wait costs a switch.
 * The threads freed last go first, so one warp gets as far ahead of the rest as barriers let it. */
#include "test/cuda/shim.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "arena/mix.h"
#include "test/cuda/shim_device.hh"
#include "test/cuda/shim_fiber.hh"

enum {
    MOST_THREADS = 1024,
    MOST_COPIES = 64,
    GUARD_BYTES = 256,
    POISON = 0xff,                 /* NaN as bf16, float and double */
    STACK_BYTES = (64 << 10) + 320 /* the odd part keeps the stacks' tops in different cache sets */
};

struct meeting {
    unsigned arrived;
    int line;
};

struct machine {
    const shim_launch *launch;
    const char *breach;
    uint64_t random;
    unsigned count, current, ended, ready_count, lane_order;
    uint16_t ready[MOST_THREADS + 1];
    fiber caller, fibers[MOST_THREADS];
    bool started[MOST_THREADS];
    shim_index indices[MOST_THREADS];
    meeting barrier, warps[MOST_THREADS / CUDA_WARP];
    shim_lane lanes[MOST_THREADS];
    uint8_t copy_counts[MOST_THREADS];
    shim_lane copies[MOST_THREADS][MOST_COPIES];
    alignas(16) unsigned char shared[SHIM_MOST_SHARED_BYTES + GUARD_BYTES];
    alignas(16) unsigned char stacks[MOST_THREADS][STACK_BYTES];
};

__thread shim_index threadIdx, blockIdx, blockDim, gridDim;
static __thread machine *self;

static uint64_t draw(machine &m)
{
    return m.random = takt_mix_at(m.random, 0);
}

void shim_breach(const char *rule)
{
    self->breach = rule;
    fiber_switch(&self->fibers[self->current], &self->caller);
    abort();
}

static void run_threads();

static unsigned take_next(machine &m)
{
    m.current = m.ready[--m.ready_count];
    threadIdx = m.indices[m.current];
    return m.current;
}

static void yield(machine &m)
{
    if (m.ready_count == 0) {
        shim_breach("threads wait at a barrier or a warp instruction that others never reach");
    }
    fiber *from = &m.fibers[m.current];
    unsigned next = take_next(m);
    if (!m.started[next]) {
        fiber_start(&m.fibers[next], m.stacks[next], STACK_BYTES, run_threads);
    }
    if (from != &m.fibers[next]) {
        fiber_switch(from, &m.fibers[next]);
    }
}

/* A thread that has ended lends its stack to the next, if that one has not started. */
static void run_threads()
{
    machine &m = *self;
    const void *function = m.launch->function;
    const auto &all = *reinterpret_cast<const takt_cuda_tile_arguments *>(m.launch->argument);
    for (;; take_next(m)) {
        m.started[m.current] = true;
        if (all.common.tile_count > 0) {
            __builtin_bit_cast(void (*)(takt_cuda_tile_arguments), function)(all);
        } else {
            __builtin_bit_cast(void (*)(takt_cuda_arguments), function)(all.common);
        }
        if (m.copy_counts[m.current] != 0) {
            shim_breach("a thread ended before its copies");
        }
        if (++m.ended == m.count) {
            fiber_switch(&m.fibers[m.current], &m.caller);
        }
        if (m.ready_count == 0 || m.started[m.ready[m.ready_count - 1]]) {
            yield(m);
        }
    }
}

static void free_warp(machine &m, unsigned warp, unsigned except)
{
    unsigned count = m.ready_count;
    for (unsigned lane = 0; lane < CUDA_WARP; lane++) {
        unsigned thread = warp * CUDA_WARP + (lane ^ m.lane_order);
        m.ready[count] = uint16_t(thread);
        count += thread < m.count && thread != except;
    }
    m.ready_count = count;
}

static void free_block(machine &m)
{
    unsigned warps = (m.count + CUDA_WARP - 1) / CUDA_WARP;
    uint64_t order = draw(m);
    m.lane_order = unsigned(order >> 32) % CUDA_WARP;
    for (unsigned i = 0; i < warps; i++) {
        free_warp(m, unsigned((order >> 40) + (order & 1 ? i : warps - i)) % warps, m.count);
    }
}

/* True for the last to arrive. */
static bool arrive(meeting &place, int line, unsigned expected)
{
    if (place.arrived > 0 && place.line != line) {
        shim_breach("threads wait at different barriers or warp instructions");
    }
    place = {place.arrived + 1 == expected ? 0 : place.arrived + 1, line};
    return place.arrived == 0;
}

void __syncthreads(int line)
{
    if (arrive(self->barrier, line, self->count)) {
        free_block(*self);
    }
    yield(*self);
}

void shim_meet(shim_instruction *instruction, const void *in, void *out, uint64_t value,
               unsigned mask, int line)
{
    machine &m = *self;
    unsigned warp = m.current / CUDA_WARP;
    if (mask != ~0U) {
        shim_breach("a warp instruction leaves out some lanes");
    }
    m.lanes[m.current] = {in, out, value};
    if (!arrive(m.warps[warp], line, CUDA_WARP)) {
        return yield(m);
    }
    instruction(&m.lanes[warp * CUDA_WARP]);
    free_warp(m, warp, m.current);
}

void *shim_shared(size_t bytes)
{
    if (bytes > self->launch->shared_bytes) {
        shim_breach("a kernel uses more shared memory than it was launched with");
    }
    return self->shared;
}

static void check_shared_octet(const void *address)
{
    shim_check_alignment(address, 16);
    uintptr_t offset = uintptr_t(address) - uintptr_t(self->shared);
    if (offset >= self->launch->shared_bytes / 16 * 16) {
        shim_breach("an address lies outside shared memory");
    }
}

/* The target is spoilt at once and filled as late as possible. */
void start_copy(void *to, const void *from)
{
    check_shared_octet(to);
    shim_check_alignment(from, 16);
    uint8_t &count = self->copy_counts[self->current];
    if (count == MOST_COPIES) {
        shim_breach("a thread has more copies in flight than the shim can hold");
    }
    self->copies[self->current][count++] = {from, memset(to, POISON, 16), 0};
}

void finish_copies()
{
    for (uint8_t &count = self->copy_counts[self->current]; count > 0; count--) {
        const shim_lane &copy = self->copies[self->current][count - 1];
        memcpy(copy.out, copy.in, 16);
    }
}

void shim_shuffle(shim_lane *lanes)
{
    for (int lane = 0; lane < CUDA_WARP; lane++) {
        int source = (lane ^ *static_cast<const int *>(lanes[lane].in)) % CUDA_WARP;
        *static_cast<uint64_t *>(lanes[lane].out) = lanes[source].value;
    }
}

void shim_ballot(shim_lane *lanes)
{
    unsigned votes = 0;
    for (int lane = 0; lane < CUDA_WARP; lane++) {
        votes |= unsigned(lanes[lane].value) << lane;
    }
    for (int lane = 0; lane < CUDA_WARP; lane++) {
        *static_cast<unsigned *>(lanes[lane].out) = votes;
    }
}

/* The next three follow the PTX manual's layouts for ldmatrix and mma.m16n8k16. */
void shim_load(shim_lane *lanes)
{
    for (int row = 0; row < CUDA_WARP; row++) {
        check_shared_octet(lanes[row].in);
        for (int pair = 0; pair < 4; pair++) {
            static_cast<uint32_t *>(lanes[row % 8 * 4 + pair].out)[row / 8] =
                static_cast<const uint32_t *>(lanes[row].in)[pair];
        }
    }
}

void shim_load_transposed(shim_lane *lanes)
{
    for (int row = 0; row < CUDA_WARP; row++) {
        check_shared_octet(lanes[row].in);
        for (int column = 0; column < 8; column++) {
            static_cast<uint16_t *>(lanes[column * 4 + row % 8 / 2].out)[row / 8 * 2 + row % 2] =
                static_cast<const uint16_t *>(lanes[row].in)[column];
        }
    }
}

void shim_multiply(shim_lane *lanes)
{
    float a[16][16], b[16][8], c[16][8] = {};
    for (int lane = 0; lane < CUDA_WARP; lane++) {
        for (int i = 0; i < 8; i++) {
            uint32_t bits = static_cast<const uint16_t *>(lanes[lane].in)[i];
            a[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] =
                __uint_as_float(bits << 16);
        }
        for (int i = 0; i < 4; i++) {
            b[lane % 4 * 2 + i % 2 + i / 2 * 8][lane / 4] =
                __uint_as_float(uint32_t(lanes[lane].value >> 16 * i) << 16);
        }
    }
    typedef float row __attribute__((vector_size(sizeof c[0]), aligned(4)));
    for (int k = 0; k < 16; k++) {
        for (int i = 0; i < 16; i++) {
            *reinterpret_cast<row *>(c[i]) += a[i][k] * *reinterpret_cast<row *>(b[k]);
        }
    }
    for (int lane = 0; lane < CUDA_WARP; lane++) {
        for (int i = 0; i < 4; i++) {
            static_cast<float *>(lanes[lane].out)[i] +=
                c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
        }
    }
}

const char *shim_refusal(const shim_launch *launch)
{
    const unsigned *grid = launch->grid, *block = launch->block;
    if (grid[0] - 1 >= INT32_MAX || grid[1] - 1 >= 65535 || grid[2] - 1 >= 65535) {
        return "the grid is empty or too large";
    }
    if (block[0] - 1 >= MOST_THREADS || block[1] - 1 >= MOST_THREADS || block[2] - 1 >= 64 ||
        block[0] * block[1] * block[2] > MOST_THREADS) {
        return "the block is empty or too large";
    }
    return launch->shared_bytes > SHIM_MOST_SHARED_BYTES ? "it asks for too much shared memory"
                                                         : nullptr;
}

static shim_index index_of(uint64_t number, shim_index size)
{
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

static void run_block(machine &m)
{
    size_t shared_bytes = m.launch->shared_bytes;
    memset(m.shared, POISON, shared_bytes + GUARD_BYTES);
    memset(m.started, 0, m.count);
    m.ended = m.ready_count = 0;
    free_block(m);
    unsigned first = take_next(m);
    fiber_start(&m.fibers[first], m.stacks[first], STACK_BYTES, run_threads);
    fiber_switch(&m.caller, &m.fibers[first]);
    const unsigned char *guard = m.shared + shared_bytes;
    if (!m.breach && (guard[0] != POISON || memcmp(guard, guard + 1, GUARD_BYTES - 1) != 0)) {
        m.breach = "a kernel wrote past its shared memory";
    }
}

const char *shim_run(const shim_launch *launch, uint64_t seed)
{
    if (const char *refusal = shim_refusal(launch)) {
        return refusal;
    }
    if (!self) {
        void *memory = mmap(nullptr, sizeof(machine), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED) {
            return "the shim has no memory for its stacks";
        }
        self = static_cast<machine *>(memory);
    }
    machine &m = *self;
    m.launch = launch;
    m.breach = nullptr;
    m.random = seed;
    m.barrier = {};
    memset(m.warps, 0, sizeof m.warps);
    memset(m.copy_counts, 0, sizeof m.copy_counts);
    gridDim = {launch->grid[0], launch->grid[1], launch->grid[2]};
    blockDim = {launch->block[0], launch->block[1], launch->block[2]};
    m.count = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned thread = 0; thread < m.count; thread++) {
        m.indices[thread] =
            m.count == blockDim.x ? shim_index{thread, 0, 0} : index_of(thread, blockDim);
    }
    uint64_t blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
    uint64_t first = draw(m) % blocks;
    bool forwards = draw(m) & 1;
    for (uint64_t i = 0; i < blocks && !m.breach; i++) {
        blockIdx = index_of((first + (forwards ? i : blocks - i)) % blocks, gridDim);
        run_block(m);
    }
    return m.breach;
}
