/* Cases with a stored operand, and the same cases with that operand widened beforehand. */
#include <math.h>
#include <string.h>

#include "runtime/app/cli/validate/kernel_cases.h"
#include "takt_features.h"

typedef struct matrix {
    unsigned operand;
    uint32_t rows, columns;
} matrix;

static uint32_t groups_of(const takt_kernel *kernel)
{
    return kernel->kind == TAKT_KERNEL_GROUPED ? kernel->matmul.groups : 1;
}

static matrix matrix_of(const takt_kernel *kernel)
{
    if (kernel_case_is_product(kernel->kind)) {
        uint32_t groups = groups_of(kernel);
        return kernel->matmul.transpose_b
                   ? (matrix){2, groups * kernel->matmul.n, kernel->matmul.k}
                   : (matrix){2, groups * kernel->matmul.k, kernel->matmul.n};
    }
    return kernel->kind == TAKT_KERNEL_EMBED ? (matrix){1, kernel->embed.count, kernel->embed.width}
                                             : (matrix){1, 1, (uint32_t)kernel->vector.count};
}

static uint32_t below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)(kernel_case_random(state) % bound);
}

/* Random bytes, whose values are of a size that counts in a sum. */
static void draw_block(takt_weight_type type, unsigned char *block, uint64_t *state)
{
    const takt_weight_block *size = takt_weight_block_of(type);
    for (float largest = 0; !(largest > 0x1p-6F && largest < 16);) {
        for (uint32_t i = 0; i < size->bytes; i++) {
            block[i] = (unsigned char)below(state, 256);
        }
        float values[256];
        takt_stored_widen(type, block, 0, size->values, values);
        largest = 0;
        for (uint32_t i = 0; i < size->values; i++) {
            largest = isnan(values[i]) ? INFINITY : fmaxf(largest, fabsf(values[i]));
        }
    }
}

/* Within so many rows or columns, or none. */
static takt_tiling draw_tiling(uint32_t count, uint64_t *state)
{
    takt_tiling tiling = {below(state, count / 2 + 1), .groups = 2};
    tiling.members = (uint8_t)(2 + below(state, 2));
    tiling.size = (uint16_t)((count - tiling.first) / tiling.groups / tiling.members);
    return below(state, 3) == 0 ? tiling : (takt_tiling){0};
}

kernel_case kernel_case_store(kernel_case test, takt_weight_type type, uint64_t *state)
{
    while (test.kernel.kind == TAKT_KERNEL_GROUPED && test.kernel.matmul.transpose_a) {
        test = kernel_case_draw(TAKT_KERNEL_GROUPED, false, state); /* that form has no weight */
    }
    matrix shape = matrix_of(&test.kernel);
    const takt_weight_block *size = takt_weight_block_of(type);
    takt_stored stored = {.type = type};
    stored.first_column = below(state, 2) ? below(state, 2 * size->values + 3) : 0;
    if (TAKT_WITH_LINEAR_ATTENTION && test.kernel.kind != TAKT_KERNEL_GROUPED) {
        stored.tiled_rows = draw_tiling(shape.rows, state);
        stored.tiled_columns = draw_tiling(stored.first_column + shape.columns + 1, state);
    }
    uint32_t used = (uint32_t)takt_stored_row_bytes(stored, shape.columns);
    if (type == TAKT_WEIGHT_FP32 || below(state, 2)) {
        stored.row_bytes = used + below(state, 8);
    }
    for (uint32_t paired = 2; paired <= 64; paired += 2) {
        stored.paired_rows = shape.rows / groups_of(&test.kernel) % paired == 0 && below(state, 2)
                                 ? paired
                                 : stored.paired_rows;
    }
    test.kernel.stored = stored;
    size_t bytes = test.uses[shape.operand].bytes =
        takt_stored_bytes(stored, shape.rows, shape.columns);
    unsigned char *rows = test.call.operands[shape.operand] =
        memset(kernel_case_memory(bytes), 0xff, bytes);

    /* Good blocks are rare, so a few are drawn and dealt out at random. */
    const uint32_t kinds = 8 + 512 / size->values;
    unsigned char *blocks = kernel_case_memory((size_t)kinds * size->bytes);
    for (size_t i = 0; i < kinds; i++) {
        draw_block(type, blocks + i * size->bytes, state);
    }
    for (size_t row = 0; row < bytes; row += bytes / shape.rows) {
        for (size_t at = row; at < row + used; at += size->bytes) {
            memcpy(rows + at, blocks + (size_t)below(state, kinds) * size->bytes, size->bytes);
        }
    }
    return test;
}

kernel_case kernel_case_widened(kernel_case test)
{
    matrix shape = matrix_of(&test.kernel);
    takt_stored stored = test.kernel.stored;
    size_t bytes = test.uses[shape.operand].bytes = sizeof(float) * shape.rows * shape.columns;
    const unsigned char *rows = test.call.operands[shape.operand];
    float *values = test.call.operands[shape.operand] = kernel_case_memory(bytes);
    for (size_t row = 0; row < shape.rows; row++) {
        takt_stored_widen_row(stored, rows + takt_stored_row_offset(stored, shape.columns, row), 0,
                              shape.columns, values + row * shape.columns);
    }
    test.kernel.stored = (takt_stored){0};
    test.kernel.kind = test.kernel.kind == TAKT_KERNEL_WIDEN ? TAKT_KERNEL_COPY : test.kernel.kind;
    return test;
}
