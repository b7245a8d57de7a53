#include "runtime/model/halving.h"

#include "board/board.h"
#include "board/forms.h"

static bool has_whole_rows(const takt_kernel *kernel, unsigned operand)
{
    const uint32_t widths[] = {kernel->matmul.n,
                               kernel->matmul.transpose_a ? kernel->matmul.m : kernel->matmul.k,
                               kernel->matmul.transpose_b ? kernel->matmul.k : kernel->matmul.n};
    return kernel->kind != TAKT_KERNEL_MATMUL ||
           (operand < TAKT_COUNT_OF(widths) && widths[operand] % HALVED_STEP == 0);
}

/* Only what a product or attention touches is proposed, since that is known to be numbers. */
static void propose(takt_graph *graph, const takt_graph_operation *operation,
                    const takt_kernel *kernel)
{
    for (uint32_t i = 0; takt_kernel_is_narrow(kernel) && i < operation->touch_count; i++) {
        takt_graph_tensor *tensor =
            &graph->tensors[graph->touches[operation->first_touch + i].target];
        tensor->is_halved = tensor->role == TAKT_ROLE_BUFFER || tensor->role == TAKT_ROLE_DERIVED;
    }
}

static void object(takt_graph *graph, const takt_graph_operation *operation,
                   const takt_kernel *kernel)
{
    unsigned allowed = TAKT_FOR_GPU && !operation->collective ? takt_gpu_may_halve(kernel) : 0;
    for (uint32_t i = 0; i < operation->touch_count; i++) {
        const takt_touch *touch = &graph->touches[operation->first_touch + i];
        graph->tensors[touch->target].is_halved &=
            allowed >> i & 1 && has_whole_rows(kernel, i) &&
            touch->offset % (HALVED_STEP * sizeof(float)) == 0;
    }
}

void takt_halve_touch(const takt_graph *graph, takt_touch *touch, takt_kernel *kernel,
                      unsigned operand)
{
    if (graph->tensors[touch->target].is_halved) {
        touch->offset /= 2;
        touch->bytes /= 2;
        kernel->halves |= (uint16_t)(1U << operand);
    }
}

/* Operations that the plan will leave out have their say too, so an evaluation rounds as a step
 * does. So does a twin, for a fresh adapter must change nothing. */
void takt_halve_buffers(takt_description *description, const takt_config *config)
{
    takt_graph *graph = &description->graph;
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        propose(graph, &graph->operations[i], &description->kernels[i]);
    }
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        object(graph, &graph->operations[i], &description->kernels[i]);
    }
    for (takt_graph_tensor *tensor = graph->tensors + graph->tensor_count;
         tensor-- > graph->tensors;) {
        if (tensor->is_twin) {
            tensor->is_halved = tensor[-1].is_halved = tensor->is_halved && tensor[-1].is_halved;
        }
        tensor->bytes =
            tensor->is_halved ? takt_round_up(tensor->bytes / 2, sizeof(float)) : tensor->bytes;
    }
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        takt_graph_operation *operation = &graph->operations[i];
        takt_kernel *kernel = &description->kernels[i];
        for (uint32_t operand = 0; operand < operation->touch_count; operand++) {
            takt_halve_touch(graph, &graph->touches[operation->first_touch + operand], kernel,
                             operand);
        }
        if (kernel->halves) {
            operation->cost = takt_board_cost_ns(kernel, config->threads);
        }
    }
}
