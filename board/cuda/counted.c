/* Counted kernels. cuBLAS takes its sizes from the host, so the count is copied back first. It may
 * also load code for a new shape, so products run only whole or with a power of two of rows. */
#include "board/cuda/state.h"

/* TAKT_PENDING until the stream has got here. One copy serves all the counted kernels that follow
 * each other, since only another kernel or another lane can change their count. */
static takt_status fetch_count(takt_board *board, const takt_board_job *job)
{
    takt_cuda_count *count = &board->count;
    cudaStream_t stream = board->kernels.stream;
    const void *source = job->call.operands[takt_kernel_count_operand(&job->kernel)];
    bool waits = job->after[TAKT_BOARD_LINK] > 0 || job->after[TAKT_BOARD_COPY] > 0;
    cudaError_t result = cudaSuccess;
    if (!count->copying && (waits || source != count->source)) {
        count->source = source;
        count->copying = true;
        result = cudaMemcpyAsync(&count->value, source, sizeof count->value, cudaMemcpyDeviceToHost,
                                 stream);
    }
    if (result == cudaSuccess && count->copying) {
        result = cudaStreamQuery(stream);
        count->copying = result == cudaErrorNotReady;
    }
    return result == cudaErrorNotReady ? TAKT_PENDING : takt_cuda_check(board, result, "go on");
}

/* Over at most so many rows. */
static takt_status enqueue_rows(takt_board *board, takt_kernel kernel, takt_board_call call,
                                uint32_t rows)
{
    kernel.first_row = 0;
    return takt_kernel_shorten(&kernel, &call, rows)
               ? takt_cuda_kernels_enqueue(&board->kernels, &kernel, &call, &board->fault.error)
               : TAKT_OK;
}

/* For a product that sums over its rows, so that none beyond the count may join in. */
static takt_status enqueue_pieces(takt_board *board, takt_kernel kernel, takt_board_call call,
                                  uint32_t rows)
{
    takt_status status = enqueue_rows(board, kernel, call, 0);
    kernel.matmul.has_addend = true;
    call.operands[3] = call.operands[0];
    for (uint32_t piece = 1U << 31; status == TAKT_OK && piece > 0; piece /= 2) {
        if (rows & piece) {
            status = enqueue_rows(board, kernel, call, piece);
            call.operands[1] = (float *)call.operands[1] + (uint64_t)piece * kernel.matmul.m;
            call.operands[2] = (float *)call.operands[2] + (uint64_t)piece * kernel.matmul.n;
        }
    }
    return status;
}

static takt_status enqueue_counted(takt_board *board, const takt_board_job *job, uint32_t rows)
{
    const takt_kernel *kernel = &job->kernel;
    bool multiplies = kernel->kind == TAKT_KERNEL_MATMUL;
    if (multiplies && kernel->matmul.transpose_a && rows < kernel->matmul.k) {
        return enqueue_pieces(board, *kernel, job->call, rows);
    }
    uint64_t power = 1;
    while (power < rows) {
        power *= 2;
    }
    return enqueue_rows(board, *kernel, job->call,
                        multiplies && rows > 0 ? (uint32_t)takt_min(power, UINT32_MAX) : rows);
}

/* Every shape that some count would give. */
static takt_status rehearse(takt_board *board, const takt_board_job *job)
{
    const takt_kernel *kernel = &job->kernel;
    uint32_t all = kernel->kind != TAKT_KERNEL_MATMUL ? 0
                   : kernel->matmul.transpose_a       ? kernel->matmul.k
                                                      : kernel->matmul.m;
    takt_status status = enqueue_counted(board, job, UINT32_MAX);
    for (uint64_t rows = 1; status == TAKT_OK && rows < all; rows *= 2) {
        status = enqueue_counted(board, job, (uint32_t)rows);
    }
    return status;
}

takt_status takt_cuda_enqueue_kernel(takt_board *board, const takt_board_job *job)
{
    if (job->kernel.counted && !job->skipped && !job->rehearses) {
        takt_status status = fetch_count(board, job);
        uint32_t rows = status == TAKT_OK
                            ? (uint32_t)takt_excess(board->count.value, job->kernel.first_row)
                            : 0;
        return status == TAKT_OK ? enqueue_counted(board, job, rows) : status;
    }
    board->count.source = NULL;
    return job->skipped          ? TAKT_OK
           : job->kernel.counted ? rehearse(board, job)
                                 : takt_cuda_kernels_enqueue(&board->kernels, &job->kernel,
                                                             &job->call, &board->fault.error);
}
