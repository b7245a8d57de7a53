#include "board/kernel.h"

#include <string.h>

#include "arena/mix.h"
#include "arena/size.h"
#include "board/quantised.h"
#include "takt_features.h"

/* The nominal core. */
enum {
    LAUNCH_NS = 200,
    GROUP_ROWS = 16,  /* fetching the matrix of a group costs as much as this many of its rows */
    SHARING_NS = 5000 /* to wake the other threads and wait for them */
};

takt_step_numbers takt_step_numbers_of(uint64_t seed, uint64_t step, double learnt_tokens,
                                       takt_step_rates rates)
{
    return (takt_step_numbers){seed, step, takt_mix_at(takt_mix_text(seed, "dropout"), step),
                               learnt_tokens, rates};
}

takt_board_call takt_board_call_of(const takt_kernel_call *call, takt_step_numbers *numbers)
{
    *numbers = takt_step_numbers_of(call->seed, call->step, call->learnt_tokens, call->rates);
    takt_board_call made = {.numbers = numbers, .first_sequence = call->first_sequence};
    memcpy(made.operands, call->operands, sizeof made.operands);
    return made;
}

bool takt_kernel_shorten(takt_kernel *kernel, takt_board_call *call, uint32_t count)
{
    bool multiplies = kernel->kind == TAKT_KERNEL_MATMUL;
    bool sums_rows = multiplies && kernel->matmul.transpose_a;
    uint32_t *rows = !multiplies && kernel->kind != TAKT_KERNEL_QUANTISE ? &kernel->loss.rows
                     : kernel->matmul.transpose_a                        ? &kernel->matmul.k
                                                                         : &kernel->matmul.m;
    call->operands[takt_kernel_count_operand(kernel)] = NULL;
    *rows = (uint32_t)takt_min(*rows, takt_excess(count, kernel->first_row));
    kernel->counted = false;
    if (*rows > 0 || !sums_rows) {
        return *rows > 0;
    }
    /* A sum of no terms leaves the addend. */
    bool adds = kernel->matmul.has_addend;
    *kernel = (takt_kernel){adds ? TAKT_KERNEL_COPY : TAKT_KERNEL_ZERO,
                            .vector = {.count = (uint64_t)kernel->matmul.m * kernel->matmul.n}};
    call->operands[1] = call->operands[3];
    return !adds || call->operands[1] != call->operands[0];
}

const char *takt_kernel_name(const takt_kernel *kernel)
{
#define NAME(kind, name) [kind] = #name,
    static const char names[][32] = {"unknown", TAKT_KERNELS(NAME)};
    if (kernel->kind == TAKT_KERNEL_CUSTOM && kernel->custom && kernel->custom->name) {
        return kernel->custom->name;
    }
    return names[(size_t)kernel->kind < TAKT_COUNT_OF(names) ? kernel->kind : 0];
}

bool takt_kernel_uses(const takt_kernel *kernel, takt_operand_use uses[TAKT_KERNEL_OPERANDS])
{
    takt_kernel_descriptor made = takt_kernel_describe(kernel);
    memcpy(uses, made.uses, sizeof made.uses);
    return !made.impossible;
}

bool takt_kernel_is_narrow(const takt_kernel *kernel)
{
    takt_arithmetic arithmetic = takt_kernel_describe(kernel).arithmetic;
    if (kernel->dtype != TAKT_DTYPE_INT16) {
        return kernel->dtype == TAKT_DTYPE_BF16 && arithmetic >= TAKT_ARITHMETIC_PRODUCT;
    }
    /* Short attention gains nothing, and a head must fit one run. */
    return arithmetic == TAKT_ARITHMETIC_ATTENTION
               ? kernel->attention.length >= BAND_LINES && kernel->attention.head_width <= RUN_TERMS
               : arithmetic == TAKT_ARITHMETIC_PRODUCT || kernel->kind == TAKT_KERNEL_QUANTISE;
}

uint64_t takt_kernel_flops(const takt_kernel *kernel)
{
    return takt_kernel_describe(kernel).flops;
}

uint64_t takt_kernel_time_ns(const takt_kernel *kernel, const takt_machine_speeds *speeds)
{
    takt_kernel_descriptor made = takt_kernel_describe(kernel);
    const uint32_t *rates = speeds->flops_per_ns[made.arithmetic];
    bool known = (unsigned)kernel->dtype < TAKT_DTYPE_COUNT && rates[kernel->dtype] > 0;
    uint64_t rate = rates[known ? kernel->dtype : TAKT_DTYPE_FP32];
    if (TAKT_WITH_EXPERTS && kernel->kind == TAKT_KERNEL_GROUPED) {
        uint64_t side = kernel->matmul.transpose_a ? kernel->matmul.m : kernel->matmul.k;
        made.flops = takt_size_add(
            made.flops, takt_size_multiply((uint64_t)2 * GROUP_ROWS * kernel->matmul.groups,
                                           side * kernel->matmul.n));
    }
    return takt_max(made.flops / rate, made.traffic_bytes / speeds->bytes_per_ns);
}

takt_machine_speeds takt_nominal_core(void)
{
    return (takt_machine_speeds){{[TAKT_ARITHMETIC_OTHER] = {20, 20, 20},
                                  [TAKT_ARITHMETIC_RECURRENCE] = {45, 45, 45},
                                  [TAKT_ARITHMETIC_PRODUCT] = {80, 80, 130},
                                  [TAKT_ARITHMETIC_ATTENTION] = {45, 45, 55}},
                                 .bytes_per_ns = 24};
}

uint64_t takt_kernel_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    takt_machine_speeds core = takt_nominal_core();
    uint64_t alone = takt_kernel_time_ns(kernel, &core);
    bool shares = threads > 1 && kernel->kind != TAKT_KERNEL_CUSTOM;
    return LAUNCH_NS + (shares ? takt_min(alone, alone / threads + SHARING_NS) : alone);
}
