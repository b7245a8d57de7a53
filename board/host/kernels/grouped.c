#include "board/host/kernels/grouped.h"

#include "arena/size.h"

takt_kernel takt_grouped_largest(const takt_kernel *kernel)
{
    takt_kernel product = *kernel;
    product.kind = TAKT_KERNEL_MATMUL;
    product.counted = true;
    return product;
}

static void move_on(void **operand, uint64_t bytes)
{
    *operand = (unsigned char *)*operand + bytes;
}

bool takt_grouped_narrow(takt_kernel *kernel, takt_board_call *call, uint32_t group)
{
    uint64_t m = kernel->matmul.m;
    uint64_t n = kernel->matmul.n;
    uint64_t k = kernel->matmul.k;
    void **operands = call->operands;
    const uint32_t *bounds = (const uint32_t *)operands[3] + kernel->matmul.first_group + group;
    uint64_t end = takt_min(bounds[1], kernel->matmul.transpose_a ? k : m);
    uint64_t first = takt_min(bounds[0], end);
    if (kernel->matmul.transpose_a) {
        move_on(&operands[0], group * m * n * sizeof(float));
        move_on(&operands[1], first * m * sizeof(float));
        move_on(&operands[2], first * n * sizeof(float));
    } else {
        move_on(&operands[0], first * n * sizeof(float));
        move_on(&operands[1], first * k * sizeof(float));
        move_on(&operands[2], kernel->matmul.transpose_b
                                  ? group * takt_stored_bytes(kernel->stored, n, k)
                                  : group * takt_stored_bytes(kernel->stored, k, n));
    }
    operands[3] = operands[0];
    *kernel = takt_grouped_largest(kernel);
    return takt_kernel_shorten(kernel, call, (uint32_t)(end - first));
}
