/* What both methods of attention share. A block owns a tile of one head's positions, and walks
 * over the positions that they meet. So each output has one writer, and nothing grows faster than
 * the length. The backward pass runs twice: owning queries for dq, and keys for dk and dv. */
#ifndef TAKT_BOARD_CUDA_KERNELS_ATTENTION_CUH
#define TAKT_BOARD_CUDA_KERNELS_ATTENTION_CUH

#include "board/cuda/kernels/common.cuh"

typedef decltype(takt_kernel::attention) attention_shape;

struct tile_place {
    uint64_t sequence;
    uint32_t head;
    uint32_t first; /* position */
};

/* Tiles with the most work come first: the last queries, or the first keys. */
template <bool KEYS>
DEVICE tile_place place_tile(const attention_shape &shape, uint32_t block, uint32_t rows)
{
    uint32_t heads = KEYS ? shape.kv_heads : shape.heads;
    uint32_t tile = block / heads / shape.sequences;
    return {block / heads % shape.sequences, block % heads,
            (KEYS ? tile : (shape.length - 1) / rows - tile) * rows};
}

DEVICE uint32_t group_of(const attention_shape &shape)
{
    return shape.heads / shape.kv_heads;
}

DEVICE uint64_t padded_length(const attention_shape &shape)
{
    return divide_up(shape.length, CUDA_FLASH_ROWS) * CUDA_FLASH_ROWS;
}

DEVICE float score_scale(const attention_shape &shape)
{
    return shape.scale != 0 ? shape.scale : 1 / sqrtf(float(shape.head_width));
}

/* Which keys the queries of one sequence see. */
struct sight {
    const uint32_t *reach; /* null if each sees all before it */
    uint32_t length;
    uint32_t most; /* of any reach */
};

template <bool BACKWARD>
DEVICE sight sight_of(const takt_cuda_arguments &arguments, uint64_t sequence)
{
    const attention_shape &shape = arguments.kernel.attention;
    return {shape.has_reach ? OPERAND(uint32_t, BACKWARD ? 9 : 5) + sequence * shape.length
                            : nullptr,
            shape.length, shape.window > 0 ? shape.window - 1 : UINT32_MAX};
}

/* It never falls from one query to the next. A query in the padding gets the last one's. */
DEVICE uint32_t first_key(sight of, uint32_t query)
{
    query = query < of.length ? query : of.length - 1;
    uint32_t reach = of.reach ? of.reach[query] : query;
    reach = reach < of.most ? reach : of.most;
    return reach < query ? query - reach : 0;
}

/* How many queries have their first key at or before this one. */
DEVICE uint32_t queries_reaching(sight of, uint32_t key)
{
    if (first_key(of, of.length - 1) <= key) {
        return of.length;
    }
    uint32_t last = key; /* that reaches it; `beyond` does not */
    for (uint32_t beyond = of.length - 1; last + 1 < beyond;) {
        uint32_t middle = last + (beyond - last) / 2;
        bool reaches = first_key(of, middle) <= key;
        last = reaches ? middle : last;
        beyond = reaches ? beyond : middle;
    }
    return last + 1;
}

/* One head of one sequence, within an operand. */
struct head_rows {
    float *values;
    uint64_t stride;
};

DEVICE head_rows head_of(void *operand, const attention_shape &shape, uint32_t heads,
                         uint64_t sequence, uint32_t head)
{
    uint64_t first = (sequence * shape.length * heads + head) * shape.head_width;
    return {static_cast<float *>(operand) + first, uint64_t(heads) * shape.head_width};
}

/* From one position to the next in q, k, v or a gradient of theirs, which has so many heads. */
DEVICE uint64_t projection_pitch(const takt_cuda_arguments &arguments, uint32_t heads)
{
    const attention_shape &shape = arguments.kernel.attention;
    return uint64_t(arguments.kernel.fused ? shape.heads + 2 * shape.kv_heads : heads) *
           shape.head_width;
}

/* What the backward pass needs of a query; zero in the padding. */
struct alignas(8) row_sums {
    float log_sum;
    float delta; /* the sum of y dy */
};

DEVICE const row_sums *sums_of(const takt_cuda_arguments &arguments, uint64_t sequence,
                               uint32_t head)
{
    const attention_shape &shape = arguments.kernel.attention;
    return SCRATCH(row_sums, CUDA_SCRATCH_ROWS) +
           (sequence * shape.heads + head) * padded_length(shape);
}

#endif
