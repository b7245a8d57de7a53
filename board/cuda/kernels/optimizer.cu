/* The gradient's norm, and AdamW. `count` is the blocks that each tile has. */
#include "board/cuda/kernels/common.cuh"

#define TILE_ENTRY(name)                                                                           \
    extern "C" __global__ void __launch_bounds__(CUDA_BLOCK, 4)                                    \
        takt_cuda_##name(const takt_cuda_tile_arguments all)

/* The partial sums of a tile. */
DEVICE uint64_t parts_of(uint64_t count)
{
    uint64_t parts = divide_up(divide_up(count, CUDA_QUAD), CUDA_SQUARES_QUADS);
    return parts < CUDA_SQUARES_BLOCKS ? parts : uint64_t(CUDA_SQUARES_BLOCKS);
}

TILE_ENTRY(squares_parts)
{
    const takt_cuda_arguments &arguments = all.common;
    const takt_cuda_tile &tile = all.tiles[blockIdx.x / uint32_t(arguments.count)];
    uint64_t part = blockIdx.x % uint32_t(arguments.count);
    uint64_t parts = parts_of(tile.count);
    if (part >= parts) {
        return;
    }
    double sum = 0;
    for (uint64_t at = (part * CUDA_BLOCK + threadIdx.x) * CUDA_QUAD; at < tile.count;
         at += parts * CUDA_BLOCK * CUDA_QUAD) {
        quad values = load_quad(static_cast<const float *>(tile.operands[1]), at, tile.count);
        sum += dot(values, values);
    }
    sum = over_block<adding>(sum);
    if (threadIdx.x == 0) {
        SCRATCH(double, 0)[blockIdx.x] = sum;
    }
}

/* A warp to a tile. */
TILE_ENTRY(squares_join)
{
    const takt_cuda_arguments &arguments = all.common;
    const takt_cuda_tile &tile = all.tiles[blockIdx.x];
    double sum = 0;
    for (uint64_t part = threadIdx.x; part < parts_of(tile.count); part += CUDA_WARP) {
        sum += SCRATCH(double, 0)[blockIdx.x * arguments.count + part];
    }
    sum = over_lanes<adding, CUDA_WARP>(sum);
    if (threadIdx.x == 0) {
        *static_cast<double *>(tile.operands[0]) = sum;
    }
}

ENTRY(clip)
{
    const auto &shape = arguments.kernel.clip;
    double norm = sqrt(sum_in_order(OPERAND(double, 1), shape.square_count, 1));
    double loss = sum_in_order(OPERAND(double, 1) + shape.square_count, shape.loss_count, 1);
    double factor = shape.limit / (norm + 1e-6);
    *OPERAND(takt_clip_result, 0) = {loss, norm, shape.limit > 0 && factor < 1 ? float(factor) : 1,
                                     fabs(loss) <= DBL_MAX && norm <= DBL_MAX};
}

TILE_ENTRY(adamw)
{
    const takt_cuda_arguments &arguments = all.common;
    const takt_cuda_tile &tile = all.tiles[blockIdx.x / uint32_t(arguments.count)];
    const auto &rule = arguments.kernel.adamw;
    const takt_clip_result *clip = OPERAND(takt_clip_result, 4);
    uint64_t at =
        (uint64_t(blockIdx.x % uint32_t(arguments.count)) * CUDA_BLOCK + threadIdx.x) * CUDA_QUAD;
    if (!clip->finite || at >= tile.count) {
        return;
    }
    float keep = tile.decays ? arguments.numbers->rates.keep : tile.keep;
    float step_size = rule.scheduled ? arguments.numbers->rates.step_size : rule.step_size;
    float root_scale = rule.scheduled ? arguments.numbers->rates.root_scale : rule.root_scale;
    auto plane = [&](int operand) { return static_cast<float *>(tile.operands[operand]); };
    quad weight = load_quad(plane(0), at, tile.count);
    quad moment1 = load_quad(plane(1), at, tile.count);
    quad moment2 = load_quad(plane(2), at, tile.count);
    quad g = load_quad(plane(3), at, tile.count) * clip->factor;
    moment1 = moment1 * rule.beta1 + g * rule.rest1;
    moment2 = moment2 * rule.beta2 + g * rule.rest2 * g;
    EACH (i, CUDA_QUAD) {
        float spread = sqrtf(moment2.at[i]) * root_scale + rule.epsilon;
        weight.at[i] = weight.at[i] * keep - moment1.at[i] / spread * step_size;
    }
    store_quad(plane(0), at, tile.count, weight);
    store_quad(plane(1), at, tile.count, moment1);
    store_quad(plane(2), at, tile.count, moment2);
}
