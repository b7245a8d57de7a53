/* Attention on tensor cores. It reads bf16 in whole tiles, so that its loops need no bounds: the
 * operands themselves where they are such, and else copies that are padded with zeros. Each warp
 * owns 16 positions, and the block fetches the next step of other positions while it works on the
 * present one. */
#include "board/cuda/kernels/attention.cuh"

constexpr int ROWS = CUDA_FLASH_ROWS;
constexpr float LOG2_E = 1.44269504088896340736F;
constexpr float LN_2 = 0.69314718055994530942F;

template <int WIDTH> struct alignas(16) flash_memory {
    /* The wide outputs leave registers for only half as many scores. */
    static constexpr int STEP = WIDTH == CUDA_FLASH_NARROW ? 64 : 32;
    /* The extra octet spreads the eight rows of a matrix over the banks. */
    typedef uint16_t row[WIDTH + CUDA_OCTET];
    row own[2][ROWS];
    struct {
        row other[2][STEP];
        union {
            row_sums sums[STEP];
            uint32_t first_keys[ROWS]; /* in the forward pass, which has no register to spare */
        };
    } stages[2];
};
static_assert(sizeof(flash_memory<CUDA_FLASH_NARROW>) <= CUDA_FLASH_NARROW_BYTES, "");
static_assert(sizeof(flash_memory<CUDA_FLASH_WIDE>) <= CUDA_FLASH_WIDE_BYTES, "");

/* Operand 0 gets the copy of operand 1, whose pitch is the first. `count` is the padded width. */
ENTRY(round_heads)
{
    const attention_shape &shape = arguments.kernel.attention;
    place at = place_in_rows(arguments.count);
    uint64_t row = at.row / shape.heads;
    uint64_t position = row % padded_length(shape);
    bool present = position < shape.length;
    uint64_t source = row / padded_length(shape) * shape.length + (present ? position : 0);
    tensor from =
        TENSOR(1) + (source * arguments.pitches[0] + at.row % shape.heads * shape.head_width);
    store_quad(TENSOR(0) + at.row * arguments.count, at.column, arguments.count,
               load_quad(from, at.column, present ? shape.head_width : 0));
}

/* Starts to copy COUNT positions of one head of an input. */
template <int INDEX, int COUNT, int PITCH>
DEVICE void fetch(uint16_t (&to)[COUNT][PITCH], const takt_cuda_arguments &arguments,
                  uint64_t sequence, uint32_t head, uint32_t position)
{
    constexpr int OCTETS = PITCH / CUDA_OCTET - 1;
    constexpr int AT_ONCE = CUDA_FLASH_THREADS / OCTETS;
    uint64_t pitch = arguments.pitches[INDEX];
    uint64_t row = sequence * padded_length(arguments.kernel.attention) + position;
    const uint16_t *from = SCRATCH(uint16_t, INDEX) + (row + threadIdx.x / OCTETS) * pitch +
                           (head * OCTETS + threadIdx.x % OCTETS) * CUDA_OCTET;
    EACH (i, COUNT / AT_ONCE) {
        start_copy(&to[threadIdx.x / OCTETS + i * AT_ONCE][threadIdx.x % OCTETS * CUDA_OCTET],
                   from + i * AT_ONCE * pitch);
    }
}

/* Where a block is on its walk. Keys meet the later queries of each head in their group, and
 * queries meet the earlier keys of one head. */
struct walk {
    uint32_t head, position;
};

/* Fetches q and dy, or else k and v. */
template <bool QUERIES, int COUNT, int PITCH>
DEVICE void fetch_both(uint16_t (&to)[2][COUNT][PITCH], const takt_cuda_arguments &arguments,
                       uint64_t sequence, walk at)
{
    fetch<QUERIES ? CUDA_SCRATCH_Q : CUDA_SCRATCH_K>(to[0], arguments, sequence, at.head,
                                                     at.position);
    fetch<QUERIES ? CUDA_SCRATCH_DY : CUDA_SCRATCH_V>(to[1], arguments, sequence, at.head,
                                                      at.position);
}

/* A warp's results are arrays of 16 x 8 matrices side by side. These place element i of one. */
DEVICE uint32_t row_of(int i)
{
    return threadIdx.x / CUDA_WARP * 16 + threadIdx.x % CUDA_WARP / 4 + i / 2 * 8;
}

DEVICE uint32_t column_of(int matrix, int i)
{
    return matrix * 8 + threadIdx.x % 4 * 2 + i % 2;
}

/* scores += own other', for the warp's rows. */
template <int STEP, int PITCH>
DEVICE void meet(float (&scores)[STEP / 8][4], const uint16_t (&own)[ROWS][PITCH],
                 const uint16_t (&other)[STEP][PITCH])
{
    uint32_t lane = threadIdx.x % CUDA_WARP;
    const uint16_t *left = &own[threadIdx.x / CUDA_WARP * 16 + lane % 16][lane / 16 * 8];
    const uint16_t *right = &other[lane / 16 * 8 + lane % 8][lane / 8 % 2 * 8];
    EACH (depth, PITCH / 16) {
        uint32_t a[4];
        load_matrices(a, left + depth * 16);
        EACH (pair, STEP / 16) {
            uint32_t b[4];
            load_matrices(b, right + pair * 16 * PITCH + depth * 16);
            multiply_matrices(scores[2 * pair], a, b[0], b[1]);
            multiply_matrices(scores[2 * pair + 1], a, b[2], b[3]);
        }
    }
}

/* output += weights other. Two neighbouring results are laid out just as a left factor is, so the
 * weights never leave their registers. */
template <int STEP, int PITCH>
DEVICE void mix(float (&output)[PITCH / 8 - 1][4], const float (&weights)[STEP / 8][4],
                const uint16_t (&other)[STEP][PITCH])
{
    uint32_t lane = threadIdx.x % CUDA_WARP;
    const uint16_t *right = &other[lane % 16][lane / 16 * 8];
    EACH (depth, STEP / 16) {
        uint32_t a[4];
        EACH (i, 4) {
            const float(&matrix)[4] = weights[2 * depth + i / 2];
            a[i] = round_pair(matrix[i % 2 * 2], matrix[i % 2 * 2 + 1]);
        }
        EACH (pair, PITCH / 16) {
            uint32_t b[4];
            load_matrices_transposed(b, right + depth * 16 * PITCH + pair * 16);
            multiply_matrices(output[2 * pair], a, b[0], b[1]);
            multiply_matrices(output[2 * pair + 1], a, b[2], b[3]);
        }
    }
}

/* Sets the scores of keys that come after their queries to minus infinity. */
template <bool KEYS, int MATRICES>
DEVICE void hide_future(float (&scores)[MATRICES][4], uint32_t own_first, uint32_t other_first)
{
    if (other_first / ROWS != own_first / ROWS) {
        return;
    }
    EACH (matrix, MATRICES) {
        EACH (i, 4) {
            uint32_t other = other_first % ROWS + column_of(matrix, i);
            bool seen = KEYS ? row_of(i) <= other : other <= row_of(i);
            scores[matrix][i] = seen ? scores[matrix][i] : -INFINITY;
        }
    }
}

/* The same for keys that come before their queries' first. The scores' keys start at `key`, and
 * `first_key_of` counts their queries from 0. */
template <bool KEYS, int MATRICES, typename Lookup>
DEVICE void hide_past(float (&scores)[MATRICES][4], uint32_t key, Lookup first_key_of)
{
    EACH (matrix, MATRICES) {
        EACH (i, 4) {
            uint32_t own = row_of(i);
            uint32_t other = column_of(matrix, i);
            bool seen = first_key_of(KEYS ? other : own) <= key + (KEYS ? own : other);
            scores[matrix][i] = seen ? scores[matrix][i] : -INFINITY;
        }
    }
}

/* Stores the upper or the lower eight of the warp's rows. */
template <int MATRICES>
DEVICE void store_half(tensor all, uint64_t pitch, const float (&output)[MATRICES][4], int half,
                       float factor, const attention_shape &shape, tile_place tile)
{
    uint32_t position = tile.first + row_of(2 * half);
    if (position >= shape.length) {
        return;
    }
    tensor head = all + ((tile.sequence * shape.length + position) * pitch +
                         uint64_t(tile.head) * shape.head_width);
    float *row = static_cast<float *>(head.values);
    EACH (matrix, MATRICES) {
        uint32_t column = column_of(matrix, 0);
        float2 pair = {output[matrix][2 * half] * factor, output[matrix][2 * half + 1] * factor};
        if (column < shape.head_width && head.is_halved) {
            static_cast<uint32_t *>(head.values)[column / 2] = round_pair(pair.x, pair.y);
        } else if (column < shape.head_width && is_aligned(row, sizeof pair)) {
            store_vector(row + column, pair);
        } else if (column < shape.head_width) {
            row[column] = pair.x;
            row[column + 1] = pair.y;
        }
    }
}

/* Turns half of the warp's scores into weights under the running maximum, which is in base 2, and
 * fades what came before to match. `sum` covers this lane's columns only. */
template <int SCORES, int OUTPUTS>
DEVICE void weigh_half(float (&scores)[SCORES][4], float (&y)[OUTPUTS][4], int half, float scale,
                       float &maximum, float &sum)
{
    float greatest_score = -INFINITY;
    EACH (i, 2 * SCORES) {
        greatest_score = fmaxf(greatest_score, scores[i / 2][2 * half + i % 2]);
    }
    float raised = fmaxf(maximum, over_lanes<greatest, 4>(greatest_score) * scale);
    float fading = quick_exp2(maximum - raised);
    maximum = raised;
    sum *= fading;
    EACH (i, 2 * OUTPUTS) {
        y[i / 2][2 * half + i % 2] *= fading;
    }
    EACH (i, 2 * SCORES) {
        float &score = scores[i / 2][2 * half + i % 2];
        score = quick_exp2(multiply_add(score, scale, -maximum));
        sum += score;
    }
}

template <int WIDTH> DEVICE void flash_forward(const takt_cuda_arguments &arguments)
{
    constexpr int STEP = flash_memory<WIDTH>::STEP;
    flash_memory<WIDTH> &memory = shared_memory<flash_memory<WIDTH>>();
    const attention_shape &shape = arguments.kernel.attention;
    tile_place tile = place_tile<false>(shape, blockIdx.x, ROWS);
    uint32_t kv_head = tile.head / group_of(shape);
    sight view = sight_of<false>(arguments, tile.sequence);
    uint32_t(&first_keys)[ROWS] = memory.stages[0].first_keys;
    if (threadIdx.x < ROWS) {
        first_keys[threadIdx.x] = first_key(view, tile.first + threadIdx.x);
    }
    uint32_t step = first_key(view, tile.first) / STEP;
    fetch<CUDA_SCRATCH_Q>(memory.own[0], arguments, tile.sequence, tile.head, tile.first);
    fetch_both<false>(memory.stages[step % 2].other, arguments, tile.sequence,
                      {kv_head, step * STEP});
    float scale = score_scale(shape) * LOG2_E;
    float y[WIDTH / 8][4] = {};
    float maxima[2] = {-FLT_MAX, -FLT_MAX};
    float sums[2] = {};
    uint32_t steps = tile.first / STEP + ROWS / STEP;
    KEEP_ROLLED
    for (; step < steps; step++) {
        /* Past this, the present stage has arrived and every warp has left the other one. */
        finish_copies();
        __syncthreads();
        if (step + 1 < steps) {
            fetch_both<false>(memory.stages[(step + 1) % 2].other, arguments, tile.sequence,
                              {kv_head, (step + 1) * STEP});
        }
        float scores[STEP / 8][4] = {};
        meet(scores, memory.own[0], memory.stages[step % 2].other[0]);
        hide_future<false>(scores, tile.first, step * STEP);
        if (step * STEP < first_keys[ROWS - 1]) {
            hide_past<false>(scores, step * STEP, [&](uint32_t row) { return first_keys[row]; });
        }
        EACH (half, 2) {
            weigh_half(scores, y, half, scale, maxima[half], sums[half]);
        }
        mix(y, scores, memory.stages[step % 2].other[1]);
    }
    float *log_sums = OPERAND(float, 1) + (tile.sequence * shape.heads + tile.head) * shape.length;
    EACH (half, 2) {
        float sum = over_lanes<adding, 4>(sums[half]);
        store_half(TENSOR(0), uint64_t(shape.heads) * shape.head_width, y, half, 1 / sum, shape,
                   tile);
        uint32_t position = tile.first + row_of(2 * half);
        if (threadIdx.x % 4 == 0 && position < shape.length) {
            log_sums[position] = maxima[half] * LN_2 + logf(sum);
        }
    }
}

template <bool KEYS, typename Stage>
DEVICE void fetch_stage(Stage &stage, const takt_cuda_arguments &arguments, uint64_t sequence,
                        walk at)
{
    fetch_both<KEYS>(stage.other, arguments, sequence, at);
    if (KEYS && threadIdx.x < sizeof stage.sums / 16) {
        start_copy(&stage.sums[2 * threadIdx.x],
                   sums_of(arguments, sequence, at.head) + at.position + 2 * threadIdx.x);
    }
}

template <int WIDTH, bool KEYS> DEVICE void flash_backward(const takt_cuda_arguments &arguments)
{
    constexpr int STEP = flash_memory<WIDTH>::STEP;
    flash_memory<WIDTH> &memory = shared_memory<flash_memory<WIDTH>>();
    const attention_shape &shape = arguments.kernel.attention;
    tile_place tile = place_tile<KEYS>(shape, blockIdx.x, ROWS);
    uint32_t group = group_of(shape);
    sight view = sight_of<true>(arguments, tile.sequence);
    walk next = KEYS ? walk{tile.head * group, tile.first}
                     : walk{tile.head / group, first_key(view, tile.first) / STEP * STEP};
    uint32_t head_end = next.head + (KEYS ? group : 1);
    uint32_t end = KEYS ? queries_reaching(view, tile.first + ROWS - 1) : tile.first + ROWS;
    uint32_t last_position = (end - 1) / STEP * STEP;
    /* Only the queries from here on, or the keys before here, meet an example's start. */
    uint32_t edge =
        KEYS ? queries_reaching(view, tile.first) : first_key(view, tile.first + ROWS - 1);
    fetch_both<!KEYS>(memory.own, arguments, tile.sequence, {tile.head, tile.first});
    fetch_stage<KEYS>(memory.stages[0], arguments, tile.sequence, next);
    row_sums own_sums[2] = {};
    if (!KEYS) {
        EACH (half, 2) {
            own_sums[half] =
                sums_of(arguments, tile.sequence, tile.head)[tile.first + row_of(2 * half)];
        }
    }
    float scale = score_scale(shape) * LOG2_E;
    float gradient[WIDTH / 8][4] = {}, dv[WIDTH / 8][4] = {};
    KEEP_ROLLED
    for (uint32_t turn = 0; next.head < head_end; turn ^= 1) {
        uint32_t position = next.position;
        next = position < last_position ? walk{next.head, position + STEP}
                                        : walk{next.head + 1, tile.first};
        finish_copies();
        __syncthreads();
        if (next.head < head_end) {
            fetch_stage<KEYS>(memory.stages[turn ^ 1], arguments, tile.sequence, next);
        }
        const auto &stage = memory.stages[turn];
        float scores[STEP / 8][4] = {}, slopes[STEP / 8][4] = {};
        meet(scores, memory.own[0], stage.other[0]);
        meet(slopes, memory.own[1], stage.other[1]);
        hide_future<KEYS>(scores, tile.first, position);
        if (KEYS ? position + STEP > edge : position < edge) {
            hide_past<KEYS>(scores, KEYS ? tile.first : position, [&](uint32_t query) {
                return first_key(view, (KEYS ? position : tile.first) + query);
            });
        }
        EACH (matrix, STEP / 8) {
            EACH (i, 4) {
                row_sums query = KEYS ? stage.sums[column_of(matrix, i)] : own_sums[i / 2];
                scores[matrix][i] =
                    quick_exp2(multiply_add(scores[matrix][i], scale, query.log_sum * -LOG2_E));
                slopes[matrix][i] = scores[matrix][i] * (slopes[matrix][i] - query.delta);
            }
        }
        mix(gradient, slopes, stage.other[0]);
        if (KEYS) {
            mix(dv, scores, stage.other[1]);
        }
    }
    uint64_t pitch = projection_pitch(arguments, KEYS ? shape.kv_heads : shape.heads);
    EACH (half, 2) {
        store_half(TENSOR(KEYS), pitch, gradient, half, score_scale(shape), shape, tile);
        if (KEYS) {
            store_half(TENSOR(2), pitch, dv, half, 1, shape, tile);
        }
    }
}

ENTRY_OF(CUDA_FLASH_THREADS, 4, narrow_forward)
{
    flash_forward<CUDA_FLASH_NARROW>(arguments);
}

ENTRY_OF(CUDA_FLASH_THREADS, 2, narrow_queries)
{
    flash_backward<CUDA_FLASH_NARROW, false>(arguments);
}

ENTRY_OF(CUDA_FLASH_THREADS, 2, narrow_keys)
{
    flash_backward<CUDA_FLASH_NARROW, true>(arguments);
}

ENTRY_OF(CUDA_FLASH_THREADS, 3, wide_forward)
{
    flash_forward<CUDA_FLASH_WIDE>(arguments);
}

ENTRY_OF(CUDA_FLASH_THREADS, 2, wide_queries)
{
    flash_backward<CUDA_FLASH_WIDE, false>(arguments);
}

ENTRY_OF(CUDA_FLASH_THREADS, 2, wide_keys)
{
    flash_backward<CUDA_FLASH_WIDE, true>(arguments);
}
