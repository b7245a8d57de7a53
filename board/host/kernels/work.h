/* One run of a kernel, and the parts of running it that need no vector instructions. */
#ifndef TAKT_BOARD_HOST_KERNELS_WORK_H
#define TAKT_BOARD_HOST_KERNELS_WORK_H

/* An instruction set's file includes this before it changes the compiler's target, so it gathers
 * every header that generic/ uses. */
#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "arena/blocks.h"
#include "arena/mix.h"
#include "board/host/kernels/layout.h"
#include "board/host/kernels/team.h"
#include "board/kernel.h"
#include "takt_features.h"
#include "takt_math.h"

/* Arrays of vectors become registers only if every loop over them is inlined and unrolled. Without
 * optimization, forcing that would only make stack frames huge. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef struct takt_work {
    const takt_team *team;
    const takt_kernel *kernel;
    const takt_board_call *call;
    void *const *operands;
    float *workspace;
} takt_work;

/* Does units `begin` to `end` - 1 of a kernel: elements, rows or columns. */
typedef void takt_work_range(const takt_work *work, size_t begin, size_t end);

/* Covers `units` with ranges that start at multiples of `step`, on as many threads as pay. */
void takt_work_share(const takt_work *work, takt_work_range *range, size_t units, size_t step);

/* Threads that take columns get runs of this many, which the CPU can still stream. */
enum {
    COLUMN_STEP = 256
};

/* Heads a takt_work_range, and defines the run_ function that shares `units` of it as above. */
#define SHARED_KERNEL(name, units, step)                                                           \
    static takt_work_range name;                                                                   \
    static void run_##name(const takt_work *work)                                                  \
    {                                                                                              \
        const takt_kernel *kernel = work->kernel;                                                  \
        takt_work_share(work, name, (units), (step));                                              \
    }                                                                                              \
    static void name(const takt_work *work, size_t begin, size_t end)

/* As takt_team_run, but on the calling thread alone if the kernel is small. */
void takt_work_run(const takt_work *work, takt_team_task *task, const void *context, size_t count);

/* How many threads takt_work_run will use. */
uint32_t takt_work_threads(const takt_work *work);

/* A stored operand. */
typedef struct takt_matrix {
    const uint8_t *bytes;
    takt_stored stored;
    size_t row_bytes;
} takt_matrix;

takt_matrix takt_matrix_of(const void *operand, takt_stored stored, size_t columns);

/* The right operand of a product. */
takt_matrix takt_work_factor(const takt_work *work);

static inline const uint8_t *takt_matrix_row(const takt_matrix *matrix, size_t row)
{
    return matrix->bytes + takt_stored_row(matrix->stored, row) * matrix->row_bytes;
}

/* A block of a matrix of floats. */
typedef struct takt_region {
    const float *first;
    size_t stride, rows, columns;
} takt_region;

/* A block of a plain matrix. Of any other, about the memory that holds it, to be fetched ahead. */
takt_region takt_matrix_region(const takt_matrix *matrix, size_t row, size_t rows, size_t column,
                               size_t columns);

/* How a product's result is cut into blocks, each a whole number of tiles. */
typedef struct takt_matmul_cut {
    size_t rows, columns;
} takt_matmul_cut;

takt_matmul_cut takt_work_cut_matmul(const takt_work *work, size_t tile_columns,
                                     size_t most_columns);

/* Which keys the queries of one sequence see. */
typedef struct takt_reach {
    const uint32_t *each; /* null if the kernel has no such operand */
    uint32_t most;
} takt_reach;

INLINE takt_reach takt_work_reach(const takt_work *work, size_t sequence)
{
    const takt_kernel *kernel = work->kernel;
    const uint32_t *all = work->operands[kernel->kind == TAKT_KERNEL_ATTENTION ? 5 : 9];
    return (takt_reach){kernel->attention.has_reach ? all + sequence * kernel->attention.length
                                                    : NULL,
                        kernel->attention.window > 0 ? kernel->attention.window - 1 : UINT32_MAX};
}

/* The first key that a query sees. It never falls from one query to the next. */
INLINE size_t takt_first_key(takt_reach reach, size_t query)
{
    return takt_excess(query, reach.each ? takt_min32(reach.each[query], reach.most) : reach.most);
}

INLINE double takt_attention_scale(const takt_kernel *kernel)
{
    return kernel->attention.scale != 0 ? kernel->attention.scale
                                        : 1 / sqrt((double)kernel->attention.head_width);
}

/* Each runs any kernel in fp32. The CPU must have the instructions. */
void takt_work_run_portable(const takt_work *work);
void takt_work_run_neon(const takt_work *work);
void takt_work_run_avx2(const takt_work *work);
void takt_work_run_avx512(const takt_work *work);

#endif
