/* Chooses attention's method, and lays out its workspace. */
#include <string.h>

#include "arena/size.h"
#include "board/cuda/kernels/launch.h"

typedef struct method {
    takt_cuda_entry forward, queries, keys;
    uint32_t threads;
    uint64_t blocks_per_head;
} method;

/* Positions in all sequences, each padded to whole tiles. */
static uint64_t padded_rows(const takt_kernel *kernel)
{
    return kernel->attention.sequences * takt_round_up(kernel->attention.length, CUDA_FLASH_ROWS);
}

/* Makes q, k and v of one operand, whose pitch the kernels know by `fused`. */
static void split_operand(takt_cuda_arguments *arguments, unsigned operand)
{
    const takt_kernel *kernel = &arguments->kernel;
    void **operands = arguments->operands + operand;
    unsigned own = kernel->halves >> operand & 1;
    uint64_t head_bytes = kernel->attention.head_width * sizeof(float) >> own;
    memmove(operands + 3, operands + 1, (TAKT_KERNEL_OPERANDS - operand - 3) * sizeof *operands);
    char *k = operands[0] ? (char *)operands[0] + kernel->attention.heads * head_bytes : NULL;
    operands[1] = k;
    operands[2] = k ? k + kernel->attention.kv_heads * head_bytes : NULL;
    unsigned before = kernel->halves & ((1U << operand) - 1);
    unsigned after = (unsigned)kernel->halves >> (operand + 1) << (operand + 3);
    arguments->kernel.halves = (uint16_t)(before | 7 * own << operand | after);
}

/* Gives the kernels one input, which has so many heads, as whole tiles of bf16. */
static void offer_heads(takt_cuda_work *work, unsigned index, unsigned operand, uint32_t heads,
                        uint32_t width)
{
    takt_cuda_arguments *own = &work->arguments;
    const takt_kernel *kernel = &own->kernel;
    unsigned is_halved = kernel->halves >> operand & 1;
    bool is_joined = kernel->fused && index != CUDA_SCRATCH_DY;
    uint32_t pitch =
        (is_joined ? kernel->attention.heads + 2 * kernel->attention.kv_heads : heads) *
        kernel->attention.head_width;
    if (is_halved && kernel->attention.head_width == width &&
        kernel->attention.length % CUDA_FLASH_ROWS == 0) {
        own->scratch[index] = own->operands[operand];
        own->pitches[index] = pitch;
        return;
    }
    uint64_t values = takt_size_multiply(padded_rows(kernel), (uint64_t)heads * width);
    takt_cuda_take(work, index, values, sizeof(uint16_t));
    own->pitches[index] = heads * width;
    const takt_cuda_arguments kept = *own;
    own->operands[0] = kept.scratch[index];
    own->operands[1] = kept.operands[operand];
    own->kernel.attention.heads = heads;
    own->kernel.halves = (uint16_t)(1 | is_halved << 1);
    own->pitches[0] = pitch;
    own->count = width;
    takt_cuda_launch_threads(work, ENTRY_round_heads, values / CUDA_QUAD);
    *own = kept;
}

static method prepare_flash(takt_cuda_work *work, bool forward)
{
    const takt_kernel *kernel = &work->arguments.kernel;
    bool narrow = kernel->attention.head_width <= CUDA_FLASH_NARROW;
    uint32_t width = narrow ? CUDA_FLASH_NARROW : CUDA_FLASH_WIDE;
    unsigned q = forward ? 2 : 6;
    offer_heads(work, CUDA_SCRATCH_Q, q, kernel->attention.heads, width);
    offer_heads(work, CUDA_SCRATCH_K, q + 1, kernel->attention.kv_heads, width);
    offer_heads(work, CUDA_SCRATCH_V, q + 2, kernel->attention.kv_heads, width);
    if (!forward) {
        offer_heads(work, CUDA_SCRATCH_DY, 3, kernel->attention.heads, width);
    }
    uint64_t blocks = padded_rows(kernel) / CUDA_FLASH_ROWS;
    return narrow ? (method){ENTRY_narrow_forward, ENTRY_narrow_queries, ENTRY_narrow_keys,
                             CUDA_FLASH_THREADS, blocks}
                  : (method){ENTRY_wide_forward, ENTRY_wide_queries, ENTRY_wide_keys,
                             CUDA_FLASH_THREADS, blocks};
}

static method plain_method(const takt_kernel *kernel)
{
    uint64_t tiles =
        kernel->attention.sequences * takt_divide_up(kernel->attention.length, CUDA_PLAIN_ROWS);
    uint64_t slabs = takt_divide_up(kernel->attention.head_width, CUDA_PLAIN_SLAB);
    return (method){ENTRY_plain_forward, ENTRY_plain_queries, ENTRY_plain_keys, CUDA_PLAIN_THREADS,
                    takt_size_multiply(tiles, slabs)};
}

void takt_cuda_enqueue_attention(takt_cuda_work *work)
{
    takt_kernel *kernel = &work->arguments.kernel;
    bool forward = kernel->kind == TAKT_KERNEL_ATTENTION;
    if (kernel->fused && !forward) {
        split_operand(&work->arguments, 0);
    }
    if (kernel->fused) {
        split_operand(&work->arguments, forward ? 2 : 6);
    }
    if (!takt_attention_may_fuse(kernel)) {
        kernel->dtype = TAKT_DTYPE_FP32;
    }
    method way =
        kernel->dtype == TAKT_DTYPE_BF16 ? prepare_flash(work, forward) : plain_method(kernel);
    uint64_t query_blocks = takt_size_multiply(way.blocks_per_head, kernel->attention.heads);
    if (forward) {
        takt_cuda_launch(work, way.forward, query_blocks, way.threads);
        return;
    }
    uint64_t rows = takt_size_multiply(padded_rows(kernel), kernel->attention.heads);
    takt_cuda_take(work, CUDA_SCRATCH_ROWS, rows, 2 * sizeof(float));
    takt_cuda_launch_threads(work, ENTRY_attention_deltas,
                             takt_size_multiply(rows, CUDA_DELTA_LANES));
    takt_cuda_launch(work, way.queries, query_blocks, way.threads);
    takt_cuda_launch(work, way.keys, way.blocks_per_head * kernel->attention.kv_heads, way.threads);
}
