/* CUDA's built-in names and board/cuda/kernels/hardware.cuh, for the host's compiler, which reads
 * this ahead of each kernel file. */
#ifndef TAKT_BOARD_CUDA_KERNELS_HARDWARE_CUH
#define TAKT_BOARD_CUDA_KERNELS_HARDWARE_CUH

#include <math.h>
#include <stdint.h>
#include <string.h>

#define __global__
#define __launch_bounds__(...)
#define DEVICE static inline
#define UNROLL _Pragma("GCC unroll 4")
#define UNROLL_SOME
#define KEEP_ROLLED

struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(8) uint2 {
    uint32_t x, y;
};
struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

struct shim_index {
    unsigned x, y, z;
};
extern __thread shim_index threadIdx, blockIdx, blockDim, gridDim;

/* What one lane brings to an instruction of the whole warp, and takes away. */
struct shim_lane {
    const void *in;
    void *out;
    uint64_t value;
};
typedef void shim_instruction(shim_lane *lanes);
shim_instruction shim_shuffle, shim_ballot, shim_load, shim_load_transposed, shim_multiply;

/* Ends the launch. */
[[noreturn]] void shim_breach(const char *rule);
void shim_meet(shim_instruction *instruction, const void *in, void *out, uint64_t value,
               unsigned mask, int line);
void *shim_shared(size_t bytes);
void __syncthreads(int line = __builtin_LINE());
void start_copy(void *to, const void *from);
void finish_copies();

template <typename Number>
DEVICE Number __shfl_xor_sync(unsigned mask, Number value, int distance,
                              int line = __builtin_LINE())
{
    uint64_t mine = 0, theirs;
    memcpy(&mine, &value, sizeof value);
    shim_meet(shim_shuffle, &distance, &theirs, mine, mask, line);
    memcpy(&value, &theirs, sizeof value);
    return value;
}

DEVICE unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE())
{
    unsigned votes;
    shim_meet(shim_ballot, nullptr, &votes, vote, mask, line);
    return votes;
}

DEVICE int __ffs(unsigned bits)
{
    return __builtin_ffs(int(bits));
}

DEVICE float __uint_as_float(uint32_t bits)
{
    return __builtin_bit_cast(float, bits);
}

template <typename Layout> DEVICE Layout &shared_memory()
{
    return *static_cast<Layout *>(shim_shared(sizeof(Layout)));
}

DEVICE void shim_check_alignment(const void *address, size_t bytes)
{
    if (reinterpret_cast<uintptr_t>(address) % bytes != 0) {
        shim_breach("a vector access is misaligned");
    }
}

template <typename Vector> DEVICE Vector load_vector(const void *from)
{
    shim_check_alignment(from, sizeof(Vector));
    return *static_cast<const Vector *>(from);
}

template <typename Vector> DEVICE void store_vector(void *to, Vector value)
{
    shim_check_alignment(to, sizeof(Vector));
    *static_cast<Vector *>(to) = value;
}

template <typename Vector> DEVICE void store_shared_vector(void *to, Vector value)
{
    store_vector(to, value);
}

DEVICE uint32_t shim_round(float value)
{
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE uint32_t round_pair(float low, float high)
{
    return shim_round(low) | shim_round(high) << 16;
}

/* Rounds twice, since a CPU's baseline may have no such instruction. */
DEVICE float multiply_add(float a, float b, float c)
{
    return a * b + c;
}

DEVICE float quick_exp2(float x)
{
    return x < -126 ? 0 : exp2f(x);
}

DEVICE void load_matrices(uint32_t (&parts)[4], const void *row, int line = __builtin_LINE())
{
    shim_meet(shim_load, row, parts, 0, ~0U, line);
}

DEVICE void load_matrices_transposed(uint32_t (&parts)[4], const void *row,
                                     int line = __builtin_LINE())
{
    shim_meet(shim_load_transposed, row, parts, 0, ~0U, line);
}

DEVICE void multiply_matrices(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                              int line = __builtin_LINE())
{
    shim_meet(shim_multiply, a, c, b0 | uint64_t(b1) << 32, ~0U, line);
}

#endif
