/* Attention in fp32, for heads of any width. A block makes one slab of its tile's output. */
#include "board/cuda/kernels/attention.cuh"

constexpr int ROWS = CUDA_PLAIN_ROWS;
constexpr int SLAB = CUDA_PLAIN_SLAB;
constexpr int SIDE = 8;                        /* the block's threads form a square */
constexpr int SHARE = ROWS / SIDE;             /* a thread's rows, and its columns of scores */
constexpr int QUADS = SLAB / SIDE / CUDA_QUAD; /* in its share of a row of the output */

/* The extra quad in a row spreads a column over the banks. */
typedef float slab_tile[ROWS][SLAB + CUDA_QUAD];

struct alignas(16) plain_memory {
    slab_tile own, other;
    float weights[ROWS][ROWS + CUDA_QUAD];
};
static_assert(sizeof(plain_memory) == CUDA_PLAIN_BYTES && SIDE * SIDE == CUDA_PLAIN_THREADS, "");

typedef float score_share[SHARE][SHARE];
typedef quad output_share[SHARE][QUADS];

DEVICE uint32_t own_row(int i)
{
    return threadIdx.x / SIDE * SHARE + i;
}

DEVICE uint32_t other_row(int j)
{
    return threadIdx.x % SIDE + j * SIDE;
}

DEVICE uint32_t output_column(int part)
{
    return other_row(part) * CUDA_QUAD;
}

DEVICE quad shared_quad(const float *from)
{
    float4 vector = load_vector<float4>(from);
    return {{vector.x, vector.y, vector.z, vector.w}};
}

/* The quads in the slab that starts at `column`. */
DEVICE uint32_t slab_quads(const attention_shape &shape, uint32_t column)
{
    uint32_t left = shape.head_width - column;
    return left < SLAB ? (left + CUDA_QUAD - 1) / CUDA_QUAD : SLAB / CUDA_QUAD;
}

/* Positions past the length are zero. Quads past the width are left as they were. */
DEVICE void load_slab(slab_tile &tile, const attention_shape &shape, head_rows head, uint32_t first,
                      uint32_t column)
{
    uint32_t part = threadIdx.x % (SLAB / CUDA_QUAD);
    if (part >= slab_quads(shape, column)) {
        return;
    }
    constexpr int AT_ONCE = CUDA_PLAIN_THREADS / (SLAB / CUDA_QUAD);
    EACH (i, ROWS / AT_ONCE) {
        uint32_t row = threadIdx.x / (SLAB / CUDA_QUAD) + i * AT_ONCE;
        quad x = {};
        if (first + row < shape.length) {
            x = load_quad(head.values + (first + row) * head.stride, column + part * CUDA_QUAD,
                          shape.head_width);
        }
        store_shared_vector(&tile[row][part * CUDA_QUAD],
                            float4{x.at[0], x.at[1], x.at[2], x.at[3]});
    }
}

/* The products of own rows with other rows, over the whole width. */
DEVICE void meet(score_share &scores, const attention_shape &shape, head_rows own,
                 uint32_t own_first, head_rows other, uint32_t other_first)
{
    plain_memory &memory = shared_memory<plain_memory>();
    EACH (i, SHARE * SHARE) {
        scores[i / SHARE][i % SHARE] = 0;
    }
    for (uint64_t column = 0; column < shape.head_width; column += SLAB) {
        __syncthreads();
        load_slab(memory.own, shape, own, own_first, uint32_t(column));
        load_slab(memory.other, shape, other, other_first, uint32_t(column));
        __syncthreads();
        uint32_t end = slab_quads(shape, uint32_t(column)) * CUDA_QUAD;
        KEEP_ROLLED
        for (uint32_t at = 0; at < end; at += CUDA_QUAD) {
            quad a[SHARE], b[SHARE];
            EACH (i, SHARE) {
                a[i] = shared_quad(&memory.own[own_row(i)][at]);
                b[i] = shared_quad(&memory.other[other_row(i)][at]);
            }
            EACH (i, SHARE * SHARE) {
                float &score = scores[i / SHARE][i % SHARE];
                score = dot(a[i / SHARE], b[i % SHARE], score);
            }
        }
    }
}

DEVICE void add_scaled(quad &sum, quad values, float factor)
{
    EACH (i, CUDA_QUAD) {
        sum.at[i] = multiply_add(values.at[i], factor, sum.at[i]);
    }
}

/* Adds the other rows' slab, by these weights. Each tile's sum starts from zero, which keeps long
 * sums accurate. */
DEVICE void mix(output_share &output, const score_share &weights, const attention_shape &shape,
                head_rows other, uint32_t other_first, uint32_t column)
{
    plain_memory &memory = shared_memory<plain_memory>();
    __syncthreads();
    EACH (i, SHARE * SHARE) {
        memory.weights[own_row(i / SHARE)][other_row(i % SHARE)] = weights[i / SHARE][i % SHARE];
    }
    load_slab(memory.other, shape, other, other_first, column);
    __syncthreads();
    EACH (part, QUADS) {
        if (other_row(part) >= slab_quads(shape, column)) {
            continue;
        }
        quad sums[SHARE] = {};
        KEEP_ROLLED
        for (int at = 0; at < ROWS; at += CUDA_QUAD) {
            quad values[CUDA_QUAD];
            EACH (j, CUDA_QUAD) {
                values[j] = shared_quad(&memory.other[at + j][output_column(part)]);
            }
            EACH (i, SHARE) {
                quad factors = shared_quad(&memory.weights[own_row(i)][at]);
                EACH (j, CUDA_QUAD) {
                    add_scaled(sums[i], values[j], factors.at[j]);
                }
            }
        }
        EACH (i, SHARE) {
            output[i][part] = output[i][part] + sums[i];
        }
    }
}

DEVICE void scale_row(quad (&row)[QUADS], float factor)
{
    EACH (part, QUADS) {
        row[part] = row[part] * factor;
    }
}

DEVICE void store_output(head_rows head, const output_share &output, const attention_shape &shape,
                         uint32_t first, uint32_t column)
{
    EACH (i, SHARE * QUADS) {
        uint32_t position = first + own_row(i / QUADS);
        if (position < shape.length) {
            store_quad(head.values + position * head.stride,
                       uint64_t(column) + output_column(i % QUADS), shape.head_width,
                       output[i / QUADS][i % QUADS]);
        }
    }
}

DEVICE uint32_t slab_count(const attention_shape &shape)
{
    return (shape.head_width - 1) / SLAB + 1;
}

ENTRY_OF(CUDA_PLAIN_THREADS, 4, plain_forward)
{
    const attention_shape &shape = arguments.kernel.attention;
    tile_place tile = place_tile<false>(shape, blockIdx.x / slab_count(shape), ROWS);
    uint32_t column = blockIdx.x % slab_count(shape) * SLAB;
    uint32_t kv_head = tile.head / group_of(shape);
    head_rows q = head_of(arguments.operands[2], shape, shape.heads, tile.sequence, tile.head);
    head_rows k = head_of(arguments.operands[3], shape, shape.kv_heads, tile.sequence, kv_head);
    head_rows v = head_of(arguments.operands[4], shape, shape.kv_heads, tile.sequence, kv_head);
    float scale = score_scale(shape);
    output_share y = {};
    float maxima[SHARE] = {-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX};
    float sums[SHARE] = {}; /* of this thread's columns */
    sight view = sight_of<false>(arguments, tile.sequence);
    for (uint32_t step = first_key(view, tile.first) / ROWS; step <= tile.first / ROWS; step++) {
        score_share scores;
        meet(scores, shape, q, tile.first, k, step * ROWS);
        EACH (i, SHARE) {
            float maximum = maxima[i];
            uint32_t earliest = first_key(view, tile.first + own_row(i));
            EACH (j, SHARE) {
                uint32_t key = step * ROWS + other_row(j);
                bool seen = earliest <= key && key <= tile.first + own_row(i);
                scores[i][j] = seen ? capped(scores[i][j] * scale, shape.cap) : -INFINITY;
                maximum = fmaxf(maximum, scores[i][j]);
            }
            maximum = over_lanes<greatest, SIDE>(maximum);
            float fading = expf(maxima[i] - maximum);
            maxima[i] = maximum;
            sums[i] *= fading;
            scale_row(y[i], fading);
            EACH (j, SHARE) {
                scores[i][j] = expf(scores[i][j] - maximum);
                sums[i] += scores[i][j];
            }
        }
        mix(y, scores, shape, v, step * ROWS, column);
    }
    float *log_sums = OPERAND(float, 1) + (tile.sequence * shape.heads + tile.head) * shape.length;
    EACH (i, SHARE) {
        float sum = over_lanes<adding, SIDE>(sums[i]);
        scale_row(y[i], 1 / sum);
        if (column == 0 && threadIdx.x % SIDE == 0 && tile.first + own_row(i) < shape.length) {
            log_sums[tile.first + own_row(i)] = maxima[i] + logf(sum);
        }
    }
    store_output(head_of(arguments.operands[0], shape, shape.heads, tile.sequence, tile.head), y,
                 shape, tile.first, column);
}

/* Turns scores into attention's weights, and dy v into the gradients of q k. */
template <bool KEYS>
DEVICE void differentiate(score_share &scores, score_share &slopes, const attention_shape &shape,
                          sight view, const row_sums *sums, uint32_t own_first,
                          uint32_t other_first)
{
    float scale = score_scale(shape);
    EACH (i, SHARE) {
        EACH (j, SHARE) {
            uint32_t own = own_first + own_row(i);
            uint32_t other = other_first + other_row(j);
            uint32_t query = KEYS ? other : own;
            uint32_t key = KEYS ? own : other;
            bool seen = first_key(view, query) <= key && key <= query;
            float score = capped(scores[i][j] * scale, shape.cap);
            scores[i][j] = seen ? expf(score - sums[query].log_sum) : 0;
            slopes[i][j] = scores[i][j] * (slopes[i][j] - sums[query].delta) * scale *
                           slope_of_cap(score, shape.cap);
        }
    }
}

template <bool KEYS> DEVICE void plain_backward(const takt_cuda_arguments &arguments)
{
    const attention_shape &shape = arguments.kernel.attention;
    tile_place tile = place_tile<KEYS>(shape, blockIdx.x / slab_count(shape), ROWS);
    uint32_t column = blockIdx.x % slab_count(shape) * SLAB;
    uint32_t group = group_of(shape);
    uint32_t kv_head = KEYS ? tile.head : tile.head / group;
    sight view = sight_of<true>(arguments, tile.sequence);
    uint32_t first_step = (KEYS ? tile.first : first_key(view, tile.first)) / ROWS;
    uint32_t last_step =
        (KEYS ? queries_reaching(view, tile.first + ROWS - 1) - 1 : tile.first) / ROWS;
    head_rows k = head_of(arguments.operands[7], shape, shape.kv_heads, tile.sequence, kv_head);
    head_rows v = head_of(arguments.operands[8], shape, shape.kv_heads, tile.sequence, kv_head);
    output_share gradient = {}, dv = {};
    for (uint32_t member = 0; member < (KEYS ? group : 1); member++) {
        uint32_t head = KEYS ? tile.head * group + member : tile.head;
        head_rows q = head_of(arguments.operands[6], shape, shape.heads, tile.sequence, head);
        head_rows dy = head_of(arguments.operands[3], shape, shape.heads, tile.sequence, head);
        for (uint32_t step = first_step; step <= last_step; step++) {
            score_share scores, slopes;
            meet(scores, shape, KEYS ? k : q, tile.first, KEYS ? q : k, step * ROWS);
            meet(slopes, shape, KEYS ? v : dy, tile.first, KEYS ? dy : v, step * ROWS);
            differentiate<KEYS>(scores, slopes, shape, view,
                                sums_of(arguments, tile.sequence, head), tile.first, step * ROWS);
            mix(gradient, slopes, shape, KEYS ? q : k, step * ROWS, column);
            if (KEYS) {
                mix(dv, scores, shape, dy, step * ROWS, column);
            }
        }
    }
    uint32_t heads = KEYS ? shape.kv_heads : shape.heads;
    store_output(head_of(arguments.operands[KEYS], shape, heads, tile.sequence, tile.head),
                 gradient, shape, tile.first, column);
    if (KEYS) {
        store_output(head_of(arguments.operands[2], shape, heads, tile.sequence, tile.head), dv,
                     shape, tile.first, column);
    }
}

ENTRY_OF(CUDA_PLAIN_THREADS, 4, plain_queries)
{
    plain_backward<false>(arguments);
}

ENTRY_OF(CUDA_PLAIN_THREADS, 4, plain_keys)
{
    plain_backward<true>(arguments);
}

/* Fills row_sums for both methods. In bf16 it rounds dy as the products will, since the two
 * results are subtracted. */
ENTRY(attention_deltas)
{
    const attention_shape &shape = arguments.kernel.attention;
    uint64_t row = thread_number() / CUDA_DELTA_LANES;
    uint64_t position = row % padded_length(shape);
    uint64_t head = row / padded_length(shape); /* counted through all sequences */
    uint64_t width = position < shape.length ? shape.head_width : 0;
    uint64_t first =
        ((head / shape.heads * shape.length + position) * shape.heads + head % shape.heads) * width;
    float delta = 0;
    for (uint64_t column = threadIdx.x % CUDA_DELTA_LANES * CUDA_QUAD; column < width;
         column += CUDA_DELTA_LANES * CUDA_QUAD) {
        quad dy = load_quad(TENSOR(3) + first, column, width);
        if (arguments.kernel.dtype == TAKT_DTYPE_BF16) {
            EACH (i, CUDA_QUAD) {
                dy.at[i] = __uint_as_float(round_pair(0, dy.at[i]));
            }
        }
        delta += dot(dy, load_quad(TENSOR(4) + first, column, width));
    }
    delta = over_lanes<adding, CUDA_DELTA_LANES>(delta);
    if (threadIdx.x % CUDA_DELTA_LANES == 0) {
        float log_sum = width > 0 ? OPERAND(float, 5)[head * shape.length + position] : 0;
        SCRATCH(row_sums, CUDA_SCRATCH_ROWS)[row] = {log_sum, delta};
    }
}
