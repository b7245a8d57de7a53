/* Products, through cuBLAS. */
#include "arena/size.h"
#include "arena/status.h"
#include "board/cuda/kernels/launch.h"

typedef struct factor {
    const void *values;
    uint64_t rows, pitch; /* as stored */
    cublasOperation_t operation;
} factor;

static factor factor_of(const void *values, uint64_t rows, uint64_t columns, bool transposed)
{
    return transposed ? (factor){values, columns, rows, CUBLAS_OP_T}
                      : (factor){values, rows, columns, CUBLAS_OP_N};
}

/* Rows of the copies start on multiples of 16 bytes, which cuBLAS's fastest kernels need. */
static void round_factors(takt_cuda_work *work, factor factors[2])
{
    uint64_t values = 0;
    for (unsigned i = 0; i < 2; i++) {
        factors[i].pitch = takt_round_up(factors[i].pitch, CUDA_OCTET);
        takt_cuda_take(work, i, factors[i].rows * factors[i].pitch, sizeof(uint16_t));
        factors[i].values = work->arguments.scratch[i];
        values = takt_size_add(values, factors[i].rows * factors[i].pitch);
    }
    work->arguments.count = factors[0].rows * factors[0].pitch / CUDA_OCTET;
    takt_cuda_launch_threads(work, ENTRY_round_factors, values / CUDA_OCTET);
}

/* From here on, b is a plain matrix in the workspace. */
static void widen_factor(takt_cuda_work *work, factor *b)
{
    takt_cuda_take(work, CUDA_SCRATCH_WIDENED, b->rows * b->pitch, sizeof(float));
    takt_cuda_launch_threads(work, ENTRY_widen_factor,
                             b->rows * takt_divide_up(b->pitch, CUDA_QUAD));
    b->values = work->arguments.operands[2] = work->arguments.scratch[CUDA_SCRATCH_WIDENED];
}

static void copy_addend(takt_cuda_work *work, uint64_t count)
{
    takt_cuda_work copy = *work;
    copy.arguments.kernel = (takt_kernel){TAKT_KERNEL_COPY, .vector = {count}};
    copy.arguments.operands[1] = work->arguments.operands[3];
    takt_cuda_launch_threads(&copy, ENTRY_copy, takt_divide_up(count, CUDA_QUAD));
    work->status = copy.status;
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
    factor factors[] = {factor_of(operands[1], m, k, kernel->matmul.transpose_a),
                        factor_of(operands[2], k, n, kernel->matmul.transpose_b)};
    if (!takt_stored_is_plain(kernel->stored)) {
        widen_factor(work, &factors[1]);
    }
    cudaDataType type = kernel->dtype == TAKT_DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
    if (type == CUDA_R_16BF) {
        round_factors(work, factors);
    }
    if (kernel->matmul.has_addend && operands[3] != operands[0]) {
        copy_addend(work, (uint64_t)m * n);
    }
    if (!takt_cuda_work_is_live(work)) {
        return;
    }
    /* To cuBLAS a row-major matrix is its own transpose, so it is asked for c' = b' a'. */
    const float alpha = 1;
    const float beta = kernel->matmul.has_addend ? 1 : 0;
    cublasStatus_t result =
        cublasGemmEx(work->kernels->blas, factors[1].operation, factors[0].operation, (int)n,
                     (int)m, (int)k, &alpha, factors[1].values, type, (int)factors[1].pitch,
                     factors[0].values, type, (int)factors[0].pitch, &beta, operands[0], CUDA_R_32F,
                     (int)n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    if (result != CUBLAS_STATUS_SUCCESS) {
        work->status = takt_fail(work->error, TAKT_SYSTEM,
                                 "cuBLAS refused a product of %u x %u x %u: %s; the fault may lie "
                                 "in earlier work, so check the GPU and start again",
                                 m, n, k, cublasGetStatusName(result));
    }
}
