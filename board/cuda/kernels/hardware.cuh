/* All that the kernels ask of the GPU beyond CUDA's built-in names. Needs sm_80. */
#ifndef TAKT_BOARD_CUDA_KERNELS_HARDWARE_CUH
#define TAKT_BOARD_CUDA_KERNELS_HARDWARE_CUH

#include <stdint.h>

#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_SOME _Pragma("unroll 8")
#define KEEP_ROLLED _Pragma("unroll 1")

template <typename Layout> DEVICE Layout &shared_memory()
{
    extern __shared__ __align__(16) unsigned char bytes[];
    return *reinterpret_cast<Layout *>(bytes);
}

/* One access, at an address that is a multiple of its size. */
template <typename Vector> DEVICE Vector load_vector(const void *from)
{
    return *static_cast<const Vector *>(from);
}

/* To device memory. nvcc would split an assignment, to share code with the unaligned path. */
template <typename Vector> DEVICE void store_vector(void *to, Vector value)
{
    __stwb(static_cast<Vector *>(to), value);
}

template <typename Vector> DEVICE void store_shared_vector(void *to, Vector value)
{
    *static_cast<Vector *>(to) = value;
}

/* Two bf16 values, rounded to nearest even, with `low` at the lower address. */
DEVICE uint32_t round_pair(float low, float high)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* The only multiply and add that is fused. */
DEVICE float multiply_add(float a, float b, float c)
{
    return fmaf(a, b, c);
}

/* Within 2 units in the last place. */
DEVICE float quick_exp2(float x)
{
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

DEVICE uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/* Starts to copy 16 aligned bytes from device memory to shared memory. */
DEVICE void start_copy(void *to, const void *from)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

/* Waits for this thread's copies. Other threads see them after the next barrier. */
DEVICE void finish_copies()
{
    asm volatile("cp.async.wait_all;" : : : "memory");
}

/* In what follows the whole warp takes part, g is lane / 4 and t is lane % 4.
 *
 * Loads four 8 x 8 matrices of bf16 from shared memory. Lane 8 i + r names row r of matrix i, and
 * parts[i] gets its elements (g, 2 t) and (g, 2 t + 1). */
DEVICE void load_matrices(uint32_t (&parts)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* Likewise, with elements (2 t, g) and (2 t + 1, g). */
DEVICE void load_matrices_transposed(uint32_t (&parts)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* c[16,8] += a[16,16] b[16,8] on a tensor core. The pairs in `a` start at (g, 2 t), (g + 8, 2 t),
 * (g, 2 t + 8) and (g + 8, 2 t + 8), and run along the row. Those in `b` start at (2 t, g) and
 * (2 t + 8, g), and run down the column. c holds (g, 2 t), (g, 2 t + 1), then the same of g + 8. */
DEVICE void multiply_matrices(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
