/* Grouped products. cuBLAS would need the groups' sizes on the host, so here the grid is the
 * largest that any sizes need, and each block finds its own square of one group's result. Stored
 * weights are widened on their way into shared memory. */
#include "arena/blocks.h"
#include "board/cuda/kernels/common.cuh"

constexpr int SIDE = CUDA_GROUPED_SIDE;
constexpr int PITCH = SIDE + CUDA_QUAD;
static_assert(sizeof(float[2][SIDE][PITCH]) <= CUDA_GROUPED_BYTES, "");

/* One group's operand: `lines` rows of a or columns of b, by `terms`. */
struct factor {
    const uint8_t *bytes;
    takt_stored stored; /* with row_bytes */
    uint32_t lines, terms;
    bool has_term_rows; /* else a row in memory is a line */
};

DEVICE factor factor_of(const void *matrix, takt_stored stored, uint64_t first_row, uint32_t lines,
                        uint32_t terms, bool has_term_rows)
{
    if (stored.row_bytes == 0) {
        stored.row_bytes = uint32_t(takt_used_bytes(stored, has_term_rows ? lines : terms));
    }
    return {static_cast<const uint8_t *>(matrix) + first_row * stored.row_bytes, stored, lines,
            terms, has_term_rows};
}

/* A square of it, in the order of memory, with zeros beyond its edges. */
DEVICE void fetch(float (&to)[SIDE][PITCH], const factor &from, uint32_t line, uint32_t term)
{
    uint32_t rows = from.has_term_rows ? from.terms - term : from.lines - line;
    uint32_t columns = from.has_term_rows ? from.lines - line : from.terms - term;
    KEEP_ROLLED
    for (uint32_t at = threadIdx.x * CUDA_QUAD; at < SIDE * SIDE; at += blockDim.x * CUDA_QUAD) {
        uint32_t row = at / SIDE;
        uint32_t column = at % SIDE;
        store_shared_vector(&to[row][column], float4{});
        if (row < rows && column < columns) {
            uint64_t stored_row =
                takt_paired_row((from.has_term_rows ? term : line) + row, from.stored.paired_rows);
            takt_widen_values(from.stored.type, from.bytes + stored_row * from.stored.row_bytes,
                              uint64_t(from.stored.first_column) +
                                  (from.has_term_rows ? line : term) + column,
                              columns - column < CUDA_QUAD ? columns - column : uint32_t(CUDA_QUAD),
                              &to[row][column]);
        }
    }
}

struct square {
    const float *values;
    uint32_t line_step, term_step;
};

DEVICE square square_of(const float (&values)[SIDE][PITCH], const factor &from)
{
    return from.has_term_rows ? square{values[0], 1, PITCH} : square{values[0], PITCH, 1};
}

DEVICE float value_at(const square &from, uint32_t line, uint32_t term)
{
    return from.values[line * from.line_step + term * from.term_step];
}

DEVICE uint32_t pair_at(const square &from, uint32_t line, uint32_t term)
{
    return round_pair(value_at(from, line, term), value_at(from, line, term + 1));
}

/* A warp has 16 rows of the square, laid out as multiply_matrices has them. */
DEVICE uint32_t row_of(int i)
{
    return threadIdx.x / CUDA_WARP * 16 + threadIdx.x % CUDA_WARP / 4 + i / 2 * 8;
}

DEVICE uint32_t column_of(int matrix, int i)
{
    return matrix * 8 + threadIdx.x % 4 * 2 + i % 2;
}

DEVICE void add_in_fp32(float (&sums)[SIDE / 8][4], square a, square b, uint32_t terms)
{
    KEEP_ROLLED
    for (uint32_t term = 0; term < terms; term++) {
        EACH (matrix, SIDE / 8) {
            EACH (i, 4) {
                sums[matrix][i] =
                    multiply_add(value_at(a, row_of(i), term),
                                 value_at(b, column_of(matrix, i), term), sums[matrix][i]);
            }
        }
    }
}

DEVICE void add_in_bf16(float (&sums)[SIDE / 8][4], square a, square b, uint32_t terms)
{
    KEEP_ROLLED
    for (uint32_t first = 0; first < terms; first += 16) {
        uint32_t term = first + threadIdx.x % 4 * 2;
        uint32_t left[4];
        EACH (i, 4) {
            left[i] = pair_at(a, row_of(i % 2 * 2), term + i / 2 * 8);
        }
        EACH (matrix, SIDE / 8) {
            uint32_t column = matrix * 8 + threadIdx.x % CUDA_WARP / 4;
            multiply_matrices(sums[matrix], left, pair_at(b, column, term),
                              pair_at(b, column, term + 8));
        }
    }
}

struct group_rows {
    uint32_t first, count;
};

DEVICE group_rows rows_of(const takt_cuda_arguments &arguments, uint32_t group)
{
    const auto &shape = arguments.kernel.matmul;
    const uint32_t *bounds = OPERAND(uint32_t, 3) + shape.first_group + group;
    uint32_t all = shape.transpose_a ? shape.k : shape.m;
    uint32_t end = bounds[1] < all ? bounds[1] : all;
    return {bounds[0], end > bounds[0] ? end - bounds[0] : 0};
}

ENTRY_OF(CUDA_GROUPED_THREADS, 2, grouped)
{
    const auto &shape = arguments.kernel.matmul;
    uint32_t across = uint32_t(divide_up(shape.n, SIDE));
    uint32_t column = blockIdx.x % across * SIDE;
    uint32_t down = blockIdx.x / across;
    uint32_t group = 0;
    for (; group < shape.groups; group++) {
        uint32_t own = uint32_t(
            divide_up(shape.transpose_a ? shape.m : rows_of(arguments, group).count, SIDE));
        if (down < own) {
            break;
        }
        down -= own;
    }
    if (group == shape.groups) {
        return;
    }
    group_rows rows = rows_of(arguments, group);
    uint32_t m = shape.transpose_a ? shape.m : rows.count;
    uint32_t k = shape.transpose_a ? rows.count : shape.k;
    uint64_t matrix_row = uint64_t(group) * (shape.transpose_b ? shape.n : shape.k);
    factor a = factor_of(arguments.operands[1], {}, rows.first, m, k, shape.transpose_a);
    factor b =
        factor_of(arguments.operands[2], arguments.kernel.stored,
                  shape.transpose_a ? rows.first : matrix_row, shape.n, k, !shape.transpose_b);
    auto &squares = shared_memory<float[2][SIDE][PITCH]>();
    float sums[SIDE / 8][4] = {};
    for (uint32_t term = 0; term < k; term += SIDE) {
        fetch(squares[0], a, down * SIDE, term);
        fetch(squares[1], b, column, term);
        __syncthreads();
        uint32_t terms = k - term < SIDE ? k - term : SIDE;
        if (arguments.kernel.dtype == TAKT_DTYPE_BF16) {
            add_in_bf16(sums, square_of(squares[0], a), square_of(squares[1], b), terms);
        } else {
            add_in_fp32(sums, square_of(squares[0], a), square_of(squares[1], b), terms);
        }
        __syncthreads();
    }
    float *c = OPERAND(float, 0) + (shape.transpose_a ? uint64_t(group) * m : rows.first) * shape.n;
    EACH (matrix, SIDE / 8) {
        EACH (i, 4) {
            uint64_t row = down * SIDE + row_of(i);
            uint32_t at = column + column_of(matrix, i);
            if (row < m && at < shape.n) {
                float *to = c + row * shape.n + at;
                *to = shape.has_addend ? *to + sums[matrix][i] : sums[matrix][i];
            }
        }
    }
}
