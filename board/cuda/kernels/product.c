/* Products, through cuBLAS. */
#include "arena/blocks.h"
#include "arena/size.h"
#include "arena/status.h"
#include "board/cuda/kernels/launch.h"

enum {
    OCTET_BYTES = CUDA_OCTET * sizeof(uint16_t)
};

typedef struct factor {
    const void *values;
    uint64_t rows, width, pitch; /* as stored */
    cublasOperation_t operation;
    takt_stored stored;
    bool is_halved;
} factor;

static factor factor_of(const takt_cuda_work *work, unsigned operand, uint64_t rows,
                        uint64_t columns, bool transposed)
{
    const takt_kernel *kernel = &work->arguments.kernel;
    return (factor){work->arguments.operands[operand],
                    transposed ? columns : rows,
                    transposed ? rows : columns,
                    transposed ? rows : columns,
                    transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    operand == 2 ? kernel->stored : (takt_stored){0},
                    kernel->halves >> operand & 1};
}

/* Copies a factor into the workspace, in the product's type. Rows of bf16 start on multiples of 16
 * bytes there, which cuBLAS's fastest kernels need. */
static void stage(takt_cuda_work *work, unsigned index, factor *of, bool masks)
{
    bool rounds = work->arguments.kernel.dtype == TAKT_DTYPE_BF16;
    of->pitch = rounds ? takt_round_up(of->width, CUDA_OCTET) : of->width;
    takt_cuda_take(work, index, of->rows * of->pitch, rounds ? sizeof(uint16_t) : sizeof(float));
    const takt_cuda_arguments own = work->arguments;
    work->arguments = (takt_cuda_arguments){
        {own.scratch[index], (void *)of->values},
        .kernel = {TAKT_KERNEL_GATHER,
                   .gather = {(uint32_t)of->rows, 1, (uint32_t)of->width, .row_stride = of->pitch},
                   .stored = of->stored, .first_row = own.kernel.first_row,
                   .halves = (uint16_t)(rounds | of->is_halved << 1)},
        .count = !takt_stored_is_plain(of->stored),
        .row_count = masks ? own.row_count : NULL};
    takt_cuda_launch_threads(work, ENTRY_stage_factor,
                             of->rows * takt_divide_up(of->width, CUDA_QUAD));
    work->arguments = own;
    of->values = own.scratch[index];
}

/* Whether a stored weight is a matrix of bf16 that suits cuBLAS as it lies, at a good address. */
static bool lies_well(const factor *of)
{
    takt_stored order = of->stored;
    order.type = TAKT_WEIGHT_FP32;
    order.row_bytes = order.first_column = 0;
    return of->stored.type == TAKT_WEIGHT_BF16 && takt_stored_is_plain(order) &&
           takt_stored_row_bytes(of->stored, of->width) % OCTET_BYTES == 0 &&
           of->stored.row_bytes < INT32_MAX && of->stored.first_column % CUDA_OCTET == 0;
}

/* A counted product runs over all its rows. Only where it sums over them must the later ones be
 * kept out, and they are zero in the copies. */
static void prepare(takt_cuda_work *work, unsigned index, factor *of)
{
    const takt_kernel *kernel = &work->arguments.kernel;
    bool rounds = kernel->dtype == TAKT_DTYPE_BF16;
    bool masks = kernel->counted && kernel->matmul.transpose_a;
    if (rounds && lies_well(of) && (uintptr_t)of->values % OCTET_BYTES == 0) {
        /* The workspace is planned before the address is known. */
        takt_cuda_reserve(work, index, of->rows * takt_round_up(of->width, CUDA_OCTET),
                          sizeof(uint16_t));
        of->values = of->values ? (const uint16_t *)of->values + of->stored.first_column : NULL;
        of->pitch = takt_stored_row_bytes(of->stored, of->width) / sizeof(uint16_t);
    } else if (masks || !takt_stored_is_plain(of->stored) || rounds != of->is_halved) {
        stage(work, index, of, masks);
    }
}

static void copy_addend(takt_cuda_work *work, uint64_t count)
{
    const takt_cuda_arguments own = work->arguments;
    work->arguments.kernel = (takt_kernel){TAKT_KERNEL_COPY, .vector = {.count = count}};
    work->arguments.operands[1] = own.operands[3];
    takt_cuda_launch_threads(work, ENTRY_copy, takt_divide_up(count, CUDA_QUAD));
    work->effort.bytes += 2 * count * sizeof(float);
    work->arguments = own;
}

void takt_cuda_enqueue_product(takt_cuda_work *work)
{
    const takt_kernel *kernel = &work->arguments.kernel;
    void *const *operands = work->arguments.operands;
    uint32_t m = kernel->matmul.m;
    uint32_t n = kernel->matmul.n;
    uint32_t k = kernel->matmul.k;
    if (takt_cuda_work_is_live(work) && takt_max(takt_max(m, n), k) > INT32_MAX - CUDA_OCTET) {
        work->status = takt_fail(work->error, TAKT_INVALID,
                                 "a product of %u x %u x %u is too large for cuBLAS; use a smaller "
                                 "--micro-batch",
                                 m, n, k);
    }
    factor a = factor_of(work, 1, m, k, kernel->matmul.transpose_a);
    factor b = factor_of(work, 2, k, n, kernel->matmul.transpose_b);
    prepare(work, 0, &a);
    prepare(work, 1, &b);
    if (kernel->matmul.has_addend && operands[3] != operands[0]) {
        copy_addend(work, (uint64_t)m * n);
    }
    work->effort.launches++;
    if (!takt_cuda_work_is_live(work)) {
        return;
    }
    /* To cuBLAS a row-major matrix is its own transpose, so it is asked for c' = b' a'. */
    const float alpha = 1;
    const float beta = kernel->matmul.has_addend ? 1 : 0;
    cudaDataType type = kernel->dtype == TAKT_DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
    cublasStatus_t result =
        cublasGemmEx(work->kernels->blas, b.operation, a.operation, (int)n, (int)m, (int)k, &alpha,
                     b.values, type, (int)b.pitch, a.values, type, (int)a.pitch, &beta, operands[0],
                     kernel->halves & 1 ? CUDA_R_16BF : CUDA_R_32F, (int)n, CUBLAS_COMPUTE_32F,
                     CUBLAS_GEMM_DEFAULT);
    if (result != CUBLAS_STATUS_SUCCESS) {
        work->status = takt_fail(work->error, TAKT_SYSTEM,
                                 "cuBLAS refused a product of %u x %u x %u: %s; the fault may lie "
                                 "in earlier work, so check the GPU and start again",
                                 m, n, k, cublasGetStatusName(result));
    }
}
