#include "board/host/kernels/kernels.h"

#include "board/host/bf16/bf16.h"
#include "board/host/int16/int16.h"
#include "board/host/kernels/grouped.h"
#include "takt_features.h"

uint64_t takt_host_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    takt_kernel largest;
    if (TAKT_WITH_EXPERTS && kernel->kind == TAKT_KERNEL_GROUPED) {
        largest = takt_grouped_largest(kernel);
        kernel = &largest;
    }
    if (TAKT_WITH_INT16 && kernel->dtype == TAKT_DTYPE_INT16 && takt_kernel_is_narrow(kernel)) {
        return takt_int16_share_bytes(kernel) * threads;
    }
    return TAKT_WITH_BF16 && takt_kernel_is_narrow(kernel)
               ? takt_bf16_workspace_bytes(kernel, threads)
               : takt_fp32_workspace_bytes(kernel, threads);
}

void takt_host_kernels_reserve(takt_host_kernels *kernels, takt_arena *arena, uint32_t threads,
                               uint64_t workspace_bytes)
{
    assert(threads >= 1);
    *kernels = (takt_host_kernels){
        .workspace =
            takt_arena_take(arena, TAKT_PURPOSE_WORKSPACE, workspace_bytes, TAKT_CACHE_LINE),
        .workspace_bytes = workspace_bytes,
    };
    takt_team_reserve(&kernels->team, arena, threads);
}

takt_status takt_host_kernels_open(takt_host_kernels *kernels, const char *isa, takt_dtype dtype,
                                   takt_error *error)
{
    takt_host_set set = {0};
    takt_status status = takt_host_set_choose(&set, isa, dtype, error);
    kernels->isa = set.name;
    kernels->run = set.run;
    kernels->run_narrow = set.run_narrow;
    return status == TAKT_OK ? takt_team_open(&kernels->team, error) : status;
}

/* bf16's own attention does not cap its scores. */
static bool has_cap(const takt_kernel *kernel)
{
    return (kernel->kind == TAKT_KERNEL_ATTENTION ||
            kernel->kind == TAKT_KERNEL_ATTENTION_BACKWARD) &&
           kernel->attention.cap != 0 && kernel->dtype == TAKT_DTYPE_BF16;
}

static void run_one(takt_host_kernels *kernels, const takt_kernel *kernel,
                    const takt_board_call *call)
{
    assert(takt_host_workspace_bytes(kernel, kernels->team.threads) <= kernels->workspace_bytes);
    takt_work work = {&kernels->team, kernel, call, call->operands, kernels->workspace};
    if (!takt_kernel_is_narrow(kernel)) {
        kernels->run(&work);
    } else if (kernels->run_narrow && !has_cap(kernel)) {
        kernels->run_narrow(&work);
    } else if (TAKT_WITH_BF16) {
        takt_work_run_rounded(&work, kernels->run);
    }
}

void takt_host_kernels_run(takt_host_kernels *kernels, const takt_kernel *kernel,
                           const takt_board_call *call)
{
    if (!TAKT_WITH_EXPERTS || kernel->kind != TAKT_KERNEL_GROUPED) {
        run_one(kernels, kernel, call);
        return;
    }
    for (uint32_t group = 0; group < kernel->matmul.groups; group++) {
        takt_kernel product = *kernel;
        takt_board_call own = *call;
        if (takt_grouped_narrow(&product, &own, group)) {
            run_one(kernels, &product, &own);
        }
    }
}

void takt_host_kernels_close(takt_host_kernels *kernels)
{
    takt_team_close(&kernels->team);
}
