/* cuBLAS, as far as takt uses it. Products wait in their stream like all other work. */
#include "test/cuda/blas.h"

#include <cublas_v2.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "arena/size.h"
#include "test/cuda/stand_in.h"

enum {
    MOST_HANDLES = 64,
    LEAST_WORKSPACE_BYTES = 16 << 10,
    BLOCK_ROWS = 32,
    BLOCK_DEPTH = 128
};

struct cublasContext {
    bool live;
    int device;
    cudaStream_t stream;
    void *workspace;
    size_t workspace_bytes;
};

static struct cublasContext handles[MOST_HANDLES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Column-major, with its size as stored. */
typedef struct matrix {
    const void *values;
    int rows, columns, pitch;
    bool transposed, bf16;
} matrix;

typedef struct product {
    matrix a, b, c;
    size_t depth;
    float alpha, beta;
    void *workspace;
} product;

static cublasStatus_t refuse(const char *rule)
{
    stand_in_breach("cuBLAS: %s", rule);
    return CUBLAS_STATUS_INVALID_VALUE;
}

static bool is_usable(cublasHandle_t handle)
{
    int device = -1;
    (void)cudaGetDevice(&device);
    if (!handle || !handle->live) {
        return stand_in_breach("cuBLAS: the handle is null or destroyed");
    }
    return device == handle->device || stand_in_breach("cuBLAS: the handle is another device's");
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

unsigned stand_in_blas_reset(void)
{
    unsigned live = 0;
    for (size_t i = 0; i < MOST_HANDLES; i++) {
        live += handles[i].live;
    }
    memset(handles, 0, sizeof handles);
    return live;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    int device = 0;
    if (cudaGetDevice(&device) != cudaSuccess || !stand_in_may_create("cublasCreate")) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    cublasStatus_t result = CUBLAS_STATUS_ALLOC_FAILED;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_HANDLES && result != CUBLAS_STATUS_SUCCESS; i++) {
        if (!handles[i].live) {
            handles[i] = (struct cublasContext){.live = true, .device = device};
            *handle = &handles[i];
            result = CUBLAS_STATUS_SUCCESS;
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static void change(cublasHandle_t handle, struct cublasContext state)
{
    pthread_mutex_lock(&lock);
    *handle = state;
    pthread_mutex_unlock(&lock);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    if (!is_usable(handle)) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    change(handle, (struct cublasContext){0});
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    if (!is_usable(handle)) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    change(handle, (struct cublasContext){true, handle->device, streamId, NULL, 0});
    return CUBLAS_STATUS_SUCCESS;
}

static bool is_taken(cublasHandle_t asker, const void *workspace, size_t bytes)
{
    bool taken = false;
    pthread_mutex_lock(&lock);
    for (cublasHandle_t other = handles; other < handles + MOST_HANDLES; other++) {
        taken |=
            other != asker && overlap(workspace, bytes, other->workspace, other->workspace_bytes);
    }
    pthread_mutex_unlock(&lock);
    return taken;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    size_t bytes = workspaceSizeInBytes;
    if (!is_usable(handle) || !stand_in_on_device("cuBLAS's workspace", workspace, bytes)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    if ((uintptr_t)workspace % 256 != 0) {
        return refuse("the workspace is misaligned");
    }
    if (bytes < LEAST_WORKSPACE_BYTES) {
        return refuse("the workspace is too small");
    }
    if (is_taken(handle, workspace, bytes)) {
        return refuse("the workspace is shared with another handle");
    }
    change(handle, (struct cublasContext){true, handle->device, handle->stream, workspace, bytes});
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    if (!is_usable(handle)) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    return (mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0
               ? CUBLAS_STATUS_SUCCESS
               : refuse("takt does not ask for this math mode");
}

const char *cublasGetStatusName(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED:
        return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
        return "CUBLAS_STATUS_INVALID_VALUE";
    default:
        return "CUBLAS_STATUS_EXECUTION_FAILED";
    }
}

static float element(const matrix *of, size_t row, size_t column)
{
    size_t at =
        of->transposed ? row * (size_t)of->pitch + column : column * (size_t)of->pitch + row;
    if (!of->bf16) {
        return ((const float *)of->values)[at];
    }
    uint32_t bits = (uint32_t)((const uint16_t *)of->values)[at] << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Adds one block of a, times the rows of b that it meets. */
static void add_block(const product *job, size_t first_row, size_t first_term)
{
    size_t rows = takt_min(BLOCK_ROWS, (size_t)job->c.rows - first_row);
    size_t terms = takt_min(BLOCK_DEPTH, job->depth - first_term);
    float block[BLOCK_DEPTH][BLOCK_ROWS];
    for (size_t term = 0; term < terms; term++) {
        for (size_t row = 0; row < BLOCK_ROWS; row++) {
            block[term][row] =
                row < rows ? element(&job->a, first_row + row, first_term + term) : 0;
        }
    }
    float beta = first_term == 0 ? job->beta : 1;
    for (size_t column = 0; column < (size_t)job->c.columns; column++) {
        float sums[BLOCK_ROWS] = {0};
        for (size_t term = 0; term < terms; term++) {
            float factor = element(&job->b, first_term + term, column);
#pragma GCC unroll 32
            for (size_t row = 0; row < BLOCK_ROWS; row++) {
                sums[row] += block[term][row] * factor;
            }
        }
        float *c = (float *)job->c.values + column * (size_t)job->c.pitch + first_row;
        for (size_t row = 0; row < rows; row++) {
            c[row] = job->alpha * sums[row] + (beta == 0 ? 0 : beta * c[row]);
        }
    }
}

static void add_blocks(const product *job)
{
    for (size_t row = 0; row < (size_t)job->c.rows; row += BLOCK_ROWS) {
        for (size_t term = 0; term < job->depth; term += BLOCK_DEPTH) {
            add_block(job, row, term);
        }
    }
}

/* A result in bf16 is summed in fp32, and rounded once. */
static void multiply(const void *arguments)
{
    const product *job = arguments;
    memset(job->workspace, 0xff, LEAST_WORKSPACE_BYTES);
    if (!job->c.bf16) {
        add_blocks(job);
        return;
    }
    size_t rows = (size_t)job->c.rows;
    float *sums = calloc(rows * (size_t)job->c.columns, sizeof *sums);
    product wide = *job;
    wide.c = (matrix){sums, job->c.rows, job->c.columns, .pitch = job->c.rows};
    add_blocks(&wide);
    for (size_t at = 0; at < rows * (size_t)job->c.columns; at++) {
        ((uint16_t *)job->c.values)[at / rows * (size_t)job->c.pitch + at % rows] =
            stand_in_round(sums[at]);
    }
    free(sums);
}

static matrix matrix_of(const void *values, cudaDataType type, cublasOperation_t operation,
                        int rows, int columns, int pitch)
{
    bool turned = operation != CUBLAS_OP_N;
    return (matrix){values, turned ? columns : rows, turned ? rows : columns, pitch,
                    turned, type == CUDA_R_16BF};
}

static size_t bytes_of(const matrix *of)
{
    return ((size_t)(of->columns - 1) * (size_t)of->pitch + (size_t)of->rows) * (of->bf16 ? 2 : 4);
}

static bool is_sound(const matrix *it, const product *job, cublasHandle_t handle)
{
    if (it->rows < 1 || it->columns < 1 || it->pitch < it->rows) {
        return stand_in_breach("cuBLAS: a size or a leading dimension is too small");
    }
    if ((uintptr_t)it->values % (it->bf16 ? 2 : 4) != 0) {
        return stand_in_breach("cuBLAS: a matrix is misaligned");
    }
    if (overlap(it->values, bytes_of(it), handle->workspace, handle->workspace_bytes)) {
        return stand_in_breach("cuBLAS: the workspace is shared with a matrix");
    }
    if (it != &job->c && overlap(it->values, bytes_of(it), job->c.values, bytes_of(&job->c))) {
        return stand_in_breach("cuBLAS: the result overlaps a factor");
    }
    return stand_in_on_device("a matrix of cublasGemmEx", it->values, bytes_of(it));
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    if (!is_usable(handle)) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    if (!handle->workspace) {
        return refuse("no workspace was set since the last cublasSetStream");
    }
    if (computeType != CUBLAS_COMPUTE_32F || algo != CUBLAS_GEMM_DEFAULT) {
        return refuse("takt does not ask for this compute type or algorithm");
    }
    if (Atype != Btype || (Atype != CUDA_R_32F && Atype != CUDA_R_16BF) ||
        (Ctype != CUDA_R_32F && (Ctype != Atype || *(const float *)beta != 0))) {
        return refuse("takt does not ask for these data types");
    }
    product job = {matrix_of(A, Atype, transa, m, k, lda),
                   matrix_of(B, Btype, transb, k, n, ldb),
                   matrix_of(C, Ctype, CUBLAS_OP_N, m, n, ldc),
                   (size_t)k,
                   *(const float *)alpha,
                   *(const float *)beta,
                   handle->workspace};
    const int shape[] = {m, n, k, (int)transa, (int)transb, (int)Atype, (int)Ctype, job.beta != 0};
    if (!is_sound(&job.c, &job, handle) || !is_sound(&job.a, &job, handle) ||
        !is_sound(&job.b, &job, handle) || !stand_in_use("cublasGemmEx", shape, sizeof shape)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    const uint64_t what[] = {(uintptr_t)A, (uintptr_t)B, (uintptr_t)C,
                             (uint64_t)m,  (uint64_t)n,  (uint64_t)k};
    stand_in_note_launch(what, sizeof what);
    cudaError_t result =
        stand_in_enqueue(handle->stream, "cublasGemmEx", multiply, &job, sizeof job);
    return result == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
