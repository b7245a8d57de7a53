/* The operands of fused kernels, and which operands may be bf16. */
#include "board/forms.h"

#include "arena/size.h"

#define BIT(operand) (1U << (operand))

/* No addend is among them, and no logit. So sums and the residual stream stay fp32. */
unsigned takt_gpu_may_halve(const takt_kernel *kernel)
{
    bool fused = kernel->fused;
    switch (kernel->dtype == TAKT_DTYPE_BF16 ? kernel->kind : TAKT_KERNEL_CUSTOM) {
    case TAKT_KERNEL_MATMUL:
        return (kernel->matmul.has_addend ? 0 : BIT(0)) | BIT(1) |
               (takt_stored_is_plain(kernel->stored) ? BIT(2) : 0);
    case TAKT_KERNEL_SCALE:
    case TAKT_KERNEL_ROTARY:
        return BIT(0);
    case TAKT_KERNEL_COPY:
        return BIT(0) | BIT(1);
    case TAKT_KERNEL_NORM:
        return BIT(0) | BIT(2);
    case TAKT_KERNEL_NORM_BACKWARD:
        return (kernel->norm.has_addend ? 0 : BIT(0)) | BIT(1) | BIT(2) |
               (kernel->norm.has_copy ? BIT(7) : 0);
    case TAKT_KERNEL_NORM_BACKWARD_WEIGHT:
        return BIT(1) | BIT(2);
    case TAKT_KERNEL_SWIGLU:
        return BIT(fused ? 2 : 3) - 1;
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        return BIT(fused ? 3 : 5) - 1;
    case TAKT_KERNEL_ATTENTION:
        return takt_attention_may_fuse(kernel) ? BIT(fused ? 3 : 5) - 1 - BIT(1) : 0;
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        return takt_attention_may_fuse(kernel) ? BIT(fused ? 5 : 9) - 1 - BIT(fused ? 3 : 5) : 0;
    default:
        return 0;
    }
}

/* Makes one operand of `count` neighbours. */
static void join(takt_operand_use *uses, unsigned first, unsigned count)
{
    for (unsigned i = first + 1; i < TAKT_KERNEL_OPERANDS; i++) {
        if (i < first + count) {
            uses[first].bytes = takt_size_add(uses[first].bytes, uses[i].bytes);
        }
        uses[i] =
            i + count - 1 < TAKT_KERNEL_OPERANDS ? uses[i + count - 1] : (takt_operand_use){0};
    }
}

static bool has_whole_rows(const takt_kernel *kernel)
{
    return kernel->vector.width > 0 && kernel->vector.count % kernel->vector.width == 0;
}

/* False if the kernel has no such form. */
static bool fuse(const takt_kernel *kernel, takt_operand_use *uses)
{
    const takt_operand_use first = uses[0];
    const takt_operand_use weight = uses[4];
    switch (kernel->dtype == TAKT_DTYPE_BF16 ? kernel->kind : TAKT_KERNEL_CUSTOM) {
    case TAKT_KERNEL_NORM:
        uses[4] = first;
        return true;
    case TAKT_KERNEL_NORM_BACKWARD:
        uses[6] = (takt_operand_use){TAKT_ACCESS_UPDATE, weight.bytes};
        uses[7] = kernel->norm.has_copy ? first : (takt_operand_use){0};
        return kernel->norm.has_addend;
    case TAKT_KERNEL_SWIGLU:
        join(uses, 1, 2);
        return has_whole_rows(kernel);
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        join(uses, 3, 2);
        join(uses, 0, 2);
        return has_whole_rows(kernel);
    case TAKT_KERNEL_ROTARY:
        uses[0].bytes =
            takt_size_multiply(first.bytes / takt_max32(kernel->rotary.heads, 1),
                               (uint64_t)kernel->rotary.heads + kernel->rotary.still_heads);
        return true;
    case TAKT_KERNEL_ATTENTION:
        join(uses, 2, 3);
        return takt_attention_may_fuse(kernel);
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        join(uses, 6, 3);
        join(uses, 0, 3);
        return takt_attention_may_fuse(kernel);
    default:
        return false;
    }
}

uint64_t takt_gpu_form_uses(const takt_kernel *kernel, takt_operand_use uses[TAKT_KERNEL_OPERANDS])
{
    if ((kernel->fused && !fuse(kernel, uses)) || kernel->halves & ~takt_gpu_may_halve(kernel)) {
        return 0;
    }
    uint64_t moved = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        takt_operand_use *use = &uses[i];
        use->bytes >>= kernel->halves >> i & 1;
        moved = takt_size_add(
            moved, takt_size_multiply(use->bytes, use->access == TAKT_ACCESS_UPDATE ? 2 : 1));
    }
    return moved;
}
