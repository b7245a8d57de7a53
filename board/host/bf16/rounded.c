/* bf16 without its instructions. The product of two bf16 numbers is exact in fp32, so the fp32
 * kernels do the rest once the operands are rounded. The copies follow those kernels' workspace. */
#include "board/host/bf16/bf16.h"

enum {
    PIECE_ROWS = 1024, /* of a product's result */
    PIECE_TERMS = 512, /* halved where b is wider than this: */
    WIDE_COLUMNS = 2048,
    PIECE_POSITIONS = 2048, /* of attention, in whole sequences */
    ITEM_FLOATS = 32768
};

typedef float floats __attribute__((vector_size(16)));
typedef uint32_t words __attribute__((vector_size(sizeof(floats))));

/* To nearest, ties to even. A NaN must not carry, nor lose its whole payload. */
INLINE void round_few(float *to, const float *from, size_t count)
{
    words bits = {0};
    memcpy(&bits, from, count * sizeof(float));
    words number = (words)((floats)bits <= INFINITY);
    bits = (bits + (number & (0x7fff + (bits >> 16 & 1)))) | (~number & 0x400000);
    bits &= 0xffff0000;
    memcpy(to, &bits, count * sizeof(float));
}

typedef void runner(const takt_work *work);

typedef struct rounding {
    float *to;
    takt_matrix from;
    size_t row, rows, column, columns;
    size_t rows_each;
} rounding;

/* Where a row's floats are, which for a stored one is in `room`. */
static const float *floats_of(const rounding *job, size_t row, float *room)
{
    const uint8_t *bytes = takt_matrix_row(&job->from, job->row + row);
    takt_stored stored = job->from.stored;
    if (takt_stored_is_plain(stored)) {
        return (const float *)(const void *)bytes + job->column;
    }
    takt_stored_widen_row(stored, bytes, job->column, job->columns, room);
    return room;
}

static void round_item(const void *context, uint32_t item, uint32_t worker)
{
    (void)worker;
    const rounding job = *(const rounding *)context;
    size_t first = item * job.rows_each;
    size_t whole = job.columns - job.columns % 4;
    for (size_t row = first; row < takt_min(first + job.rows_each, job.rows); row++) {
        float *to = job.to + row * job.columns;
        const float *from = floats_of(&job, row, to);
        for (size_t i = 0; i < whole; i += 4) {
            round_few(to + i, from + i, 4);
        }
        for (size_t i = whole; i < job.columns; i++) {
            round_few(to + i, from + i, 1);
        }
    }
}

static uint64_t room_for(uint64_t rows, uint64_t columns)
{
    return takt_round_up(takt_size_multiply(rows, columns), TAKT_CACHE_LINE / sizeof(float));
}

static float *round_matrix(const takt_work *work, rounding job)
{
    job.rows_each = takt_divide_up(ITEM_FLOATS, job.columns);
    takt_work_run(work, round_item, &job, takt_divide_up(job.rows, job.rows_each));
    return job.to;
}

static float *round_block(const takt_work *work, float *to, const float *from, size_t stride,
                          size_t rows, size_t columns)
{
    return round_matrix(work, (rounding){to, takt_matrix_of(from, (takt_stored){0}, stride),
                                         .rows = rows, .columns = columns});
}

/* The largest kernel that is handed to the fp32 kernels. */
static takt_kernel piece_of(const takt_kernel *kernel)
{
    takt_kernel piece = *kernel;
    piece.dtype = TAKT_DTYPE_FP32;
    piece.stored = (takt_stored){0};
    if (kernel->kind == TAKT_KERNEL_MATMUL) {
        piece.matmul.m = takt_min32(piece.matmul.m, PIECE_ROWS);
        piece.matmul.k = takt_min32(piece.matmul.k, PIECE_TERMS >> (piece.matmul.n > WIDE_COLUMNS));
    } else {
        uint32_t most = takt_max32(1, PIECE_POSITIONS / piece.attention.length);
        piece.attention.sequences = takt_min32(piece.attention.sequences, most);
    }
    return piece;
}

static uint64_t copy_floats(const takt_kernel *piece)
{
    if (piece->kind == TAKT_KERNEL_MATMUL) {
        return room_for(piece->matmul.m, piece->matmul.k) +
               room_for(piece->matmul.k, piece->matmul.n);
    }
    uint64_t rows = (uint64_t)piece->attention.sequences * piece->attention.length;
    uint64_t width = piece->attention.head_width;
    return takt_size_add(takt_size_multiply(room_for(rows, piece->attention.heads * width),
                                            piece->kind == TAKT_KERNEL_ATTENTION ? 1 : 2),
                         takt_size_multiply(room_for(rows, piece->attention.kv_heads * width), 2));
}

static uint64_t plain_bytes(const takt_kernel *kernel, uint32_t threads)
{
    takt_kernel plain = *kernel;
    plain.dtype = TAKT_DTYPE_FP32;
    return takt_round_up(takt_fp32_workspace_bytes(&plain, threads), TAKT_CACHE_LINE);
}

uint64_t takt_bf16_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    takt_kernel piece = piece_of(kernel);
    uint64_t copies = takt_size_multiply(copy_floats(&piece), sizeof(float));
    uint64_t share = kernel->kind == TAKT_KERNEL_MATMUL
                         ? takt_bf16_matmul_floats(kernel)
                         : takt_bf16_attention_lay_out(kernel).floats;
    return takt_max(takt_size_add(plain_bytes(kernel, threads), copies),
                    takt_size_multiply(share, threads * sizeof(float)));
}

/* Runs the piece over these operands. */
static void run_piece(const takt_work *work, runner *run, const takt_kernel *piece,
                      void *const *operands)
{
    takt_work part = *work;
    part.kernel = piece;
    part.operands = operands;
    run(&part);
}

static void multiply(const takt_work *work, runner *run, float *room)
{
    const takt_kernel most = piece_of(work->kernel);
    size_t m = work->kernel->matmul.m;
    size_t n = work->kernel->matmul.n;
    size_t k = work->kernel->matmul.k;
    const float *a = work->operands[1];
    takt_matrix b = takt_work_factor(work);
    float *room_for_a = room + room_for(most.matmul.k, n);
    takt_kernel piece = most;
    void *operands[TAKT_KERNEL_OPERANDS] = {0};
    for (size_t term = 0; term < k; term += most.matmul.k, piece.matmul.has_addend = true) {
        size_t depth = piece.matmul.k = (uint32_t)takt_min(most.matmul.k, k - term);
        operands[2] = round_matrix(
            work, most.matmul.transpose_b ? (rounding){room, b, 0, n, term, depth, .rows_each = 0}
                                          : (rounding){room, b, term, depth, 0, n, .rows_each = 0});
        float *addend = work->operands[term > 0 ? 0 : 3];
        for (size_t row = 0; row < m; row += most.matmul.m) {
            size_t rows = piece.matmul.m = (uint32_t)takt_min(most.matmul.m, m - row);
            operands[0] = (float *)work->operands[0] + row * n;
            operands[1] = most.matmul.transpose_a
                              ? round_block(work, room_for_a, a + term * m + row, m, depth, rows)
                              : round_block(work, room_for_a, a + row * k + term, k, rows, depth);
            operands[3] = piece.matmul.has_addend ? addend + row * n : NULL;
            run_piece(work, run, &piece, operands);
        }
    }
}

static void attend(const takt_work *work, runner *run, float *room)
{
    takt_kernel piece = piece_of(work->kernel);
    size_t sequences = work->kernel->attention.sequences;
    size_t most = piece.attention.sequences;
    size_t length = piece.attention.length;
    size_t width = piece.attention.head_width;
    /* Each operand is like q, k or log_sum. Those in capitals are factors of products. */
    const char *shapes = piece.kind == TAKT_KERNEL_ATTENTION ? "qsQKK" : "qkkQqsQKK";
    for (size_t first = 0; first < sequences; first += most) {
        piece.attention.sequences = (uint32_t)takt_min(most, sequences - first);
        size_t rows = piece.attention.sequences * length;
        void *operands[TAKT_KERNEL_OPERANDS] = {0};
        float *unused = room;
        for (size_t i = 0; shapes[i]; i++) {
            bool like_k = shapes[i] == 'k' || shapes[i] == 'K';
            size_t columns = (like_k ? piece.attention.kv_heads : piece.attention.heads) *
                             (shapes[i] == 's' ? 1 : width);
            operands[i] = (float *)work->operands[i] + first * length * columns;
            if (shapes[i] == 'Q' || shapes[i] == 'K') {
                operands[i] = round_block(work, unused, operands[i], columns, rows, columns);
                unused += room_for(rows, columns);
            }
        }
        operands[strlen(shapes)] = (void *)takt_work_reach(work, first).each;
        run_piece(work, run, &piece, operands);
    }
}

void takt_work_run_rounded(const takt_work *work, runner *run)
{
    float *room = work->workspace + plain_bytes(work->kernel, work->team->threads) / sizeof(float);
    (work->kernel->kind == TAKT_KERNEL_MATMUL ? multiply : attend)(work, run, room);
}
