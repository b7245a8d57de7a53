/* Conformance: every kernel in fp32, on the cases and against the reference of `takt validate`. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "board/kernel.h"
#include "runtime/app/cli/validate/kernel_cases.h"
#include "test/port/rig.h"

#define TOLERANCE 4e-6 /* relative to a result plus the size of its terms */

enum {
    WORKSPACE_BYTES = 32 << 20,
    GAP_BYTES = 256,
    NOT_A_NUMBER = 0xff,
    CASES = 8
};

static port_rank *rank;

void *kernel_case_memory(size_t bytes)
{
    return test_memory(bytes);
}

/* Outputs and the gaps between operands start as NaN. Only the outputs may change. */
kernel_case kernel_case_run(const kernel_case *before)
{
    takt_step_numbers numbers;
    takt_board_job job = {TAKT_BOARD_KERNEL, .kernel = before->kernel,
                          .call = takt_board_call_of(&before->call, &numbers)};
    job.call.numbers = (void *)rank->block;
    uint64_t offsets[TAKT_KERNEL_OPERANDS] = {0};
    uint64_t end = GAP_BYTES;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && before->uses[i].access; i++) {
        offsets[i] = i == before->alias ? GAP_BYTES : end;
        end += takt_round_up(before->uses[i].bytes, GAP_BYTES) + GAP_BYTES;
        job.call.operands[i] = rank->block + offsets[i];
    }
    uint32_t threads = port_needs(1, 0).threads;
    REQUIRE(end <= PORT_BLOCK_BYTES && takt_board_cost_ns(&job.kernel, threads) >= 1);
    REQUIRE(takt_board_workspace_bytes(&job.kernel, threads) <= WORKSPACE_BYTES);
    unsigned char *expected = memset(test_memory(end), NOT_A_NUMBER, end);
    memcpy(expected, &numbers, sizeof numbers);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (before->uses[i].access & TAKT_ACCESS_READ) {
            memcpy(expected + offsets[i], before->call.operands[i], before->uses[i].bytes);
        }
    }
    memcpy(rank->mirror, expected, end);
    port_write(rank, 0, end);
    (void)port_submit(rank, job);
    port_finish();
    port_read(rank, 0, end);

    kernel_case after = *before;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (before->uses[i].access & TAKT_ACCESS_WRITE) {
            after.call.operands[i] =
                memcpy(expected + offsets[i], rank->mirror + offsets[i], before->uses[i].bytes);
        }
    }
    if (memcmp(expected, rank->mirror, end) != 0) {
        printf("    %s wrote outside its outputs\n", takt_kernel_name(&job.kernel));
        CU_FAIL("a kernel writes only its outputs");
    }
    return after;
}

static void expect_close(const kernel_case *test, unsigned operand, const double *exact,
                         double size)
{
    for (size_t at = 0; at < kernel_case_result_count(test, operand); at++) {
        double value = kernel_case_result(test, operand, at);
        if (!(fabs(value - exact[at]) <= TOLERANCE * (fabs(exact[at]) + size))) {
            printf("    %s gave %.9g for %.9g, in element %zu of operand %u\n",
                   takt_kernel_name(&test->kernel), value, exact[at], at, operand);
            CU_FAIL("a kernel matches the reference");
            return;
        }
    }
}

static void check_case(const kernel_case *test)
{
    kernel_case first = kernel_case_run(test);
    kernel_case second = kernel_case_run(test);
    double *exact[TAKT_KERNEL_OPERANDS];
    double size = kernel_reference(test, exact);
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (!(test->uses[i].access & TAKT_ACCESS_WRITE)) {
            continue;
        }
        expect_close(&first, i, exact[i], size);
        if (memcmp(first.call.operands[i], second.call.operands[i], test->uses[i].bytes) != 0) {
            printf("    %s gave other bits the second time\n", takt_kernel_name(&test->kernel));
            CU_FAIL("a kernel repeats its bits");
        }
    }
}

TEST(every_kernel_matches_the_reference_repeats_its_bits_and_writes_only_its_outputs)
{
    rank = port_open(1, WORKSPACE_BYTES, 0);
    for (takt_kernel_kind kind = TAKT_KERNEL_ZERO; kind <= TAKT_KERNEL_KINDS; kind++) {
        uint64_t state = takt_mix_at(test_seed(), kind);
        for (unsigned i = 0; kernel_case_exists(kind) && i < CASES; i++) {
            kernel_case test =
                (i % 2 ? kernel_case_draw_packed : kernel_case_draw)(kind, i < 2, &state);
            check_case(&test);
        }
    }
    port_close();
}

static void stamp(const void *context, const takt_kernel_call *call)
{
    *(uint64_t *)call->operands[0] = *(const uint64_t *)context + call->seed + call->step;
}

TEST(a_board_without_a_device_runs_custom_kernels)
{
    if (takt_board_has_device()) {
        test_skip("this board has a device");
        return;
    }
    static const uint64_t context = 100;
    static const takt_custom_kernel custom = {
        "stamp", stamp, &context, 1, {{TAKT_ACCESS_WRITE, 8}}};
    rank = port_open(1, 0, 0);
    kernel_case test = {.kernel = {TAKT_KERNEL_CUSTOM, .custom = &custom},
                        .call = {.seed = 20, .step = 3},
                        .uses = {custom.uses[0]}};
    const uint64_t *result = kernel_case_run(&test).call.operands[0];
    CU_ASSERT(result && *result == 123);
    port_close();
}
