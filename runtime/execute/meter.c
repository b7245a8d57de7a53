#include "runtime/execute/meter.h"

#include "board/kernel.h"

takt_meter *takt_meter_reserve(takt_arena *arena, const takt_plan *plan)
{
    size_t bytes = sizeof(takt_meter) + plan->description.graph.operation_count * sizeof(uint16_t);
    return plan->config.trace ? takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, bytes) : NULL;
}

static void note(takt_timing *total, uint64_t ns, uint64_t bytes)
{
    total->least_ns = total->count++ ? takt_min(total->least_ns, ns) : ns;
    total->ns += ns;
    total->bytes += bytes;
}

static takt_timing *tally_of(takt_meter *meter, const takt_program *program, uint32_t operation)
{
    if (meter->places[operation] == 0) {
        const takt_kernel *kernel = &program->kernels[operation];
        uint64_t signature =
            takt_kernel_signature(takt_kernel_name(kernel), takt_kernel_shape(kernel).text);
        uint32_t place = 0;
        while (place < meter->kernel_count && meter->kernels[place].signature != signature) {
            place++;
        }
        if (place == meter->kernel_count && place < TAKT_COSTS_KERNELS) {
            meter->kernels[meter->kernel_count++] = (takt_kernel_timing){signature, operation, {0}};
        }
        meter->places[operation] = (uint16_t)(place + 1);
    }
    return &meter->kernels[meter->places[operation] - 1].total;
}

/* A transfer's time includes waiting for the peer, so only the fastest says what the link does. */
static void note_transfer(takt_timing *fastest, uint64_t ns, uint64_t bytes)
{
    if (!fastest->count ||
        takt_per_mebibyte(ns, bytes) < takt_per_mebibyte(fastest->ns, fastest->bytes)) {
        *fastest = (takt_timing){ns, bytes, 1, ns};
    }
}

static void note_job(takt_meter *meter, const takt_program *program, const takt_job *job,
                     uint64_t ns)
{
    const takt_operand *operands = &program->operands[job->first_touch];
    switch (job->kind) {
    case TAKT_JOB_OPERATION:
        if (job->lane == TAKT_LANE_COMPUTE) {
            note(tally_of(meter, program, job->subject), ns, 0);
        }
        break;
    case TAKT_JOB_ZERO:
        note(&meter->sweeps, ns, operands[0].bytes);
        break;
    case TAKT_JOB_SUM_SQUARES:
        note(&meter->sweeps, ns, operands[1].bytes);
        break;
    case TAKT_JOB_UPDATE:
        note(&meter->updates, ns, operands[0].bytes);
        break;
    case TAKT_JOB_SEND:
    case TAKT_JOB_RECEIVE:
        note_transfer(&meter->fastest_transfer, ns, operands[0].bytes);
        break;
    case TAKT_JOB_SHARE_INPUT:
    case TAKT_JOB_SHARE_SUMS:
        note(&meter->shares, ns, operands[0].bytes);
        break;
    case TAKT_JOB_STREAM:
        if (job->touch_count == 2) {
            note(&meter->reads, ns, operands[0].bytes);
        }
        break;
    case TAKT_JOB_SWAP_OUT:
    case TAKT_JOB_SWAP_IN:
        note(job->kind == TAKT_JOB_SWAP_IN ? &meter->reads : &meter->writes, ns, operands[0].bytes);
        break;
    default:
        break;
    }
}

void takt_meter_add(takt_meter *meter, const takt_program *program)
{
    const takt_interval *intervals = program->intervals;
    /* The first step meets cold caches and untouched pages. */
    if (!meter || meter->steps++ == 0) {
        return;
    }
    uint64_t spent = 0;
    uint64_t planned = 0;
    for (uint32_t i = 0; i < program->lane_start[TAKT_LANE_STORE]; i++) {
        const takt_job *job = &program->jobs[i].job;
        /* A kernel that waits for no other lane also pays for the gap before it. */
        bool follows = i > 0 && job->lane == TAKT_LANE_COMPUTE && job->kind == TAKT_JOB_OPERATION;
        for (unsigned lane = 0; lane < TAKT_LANE_STORE; lane++) {
            follows &= job->after[lane] == 0;
        }
        uint64_t start_ns = follows ? intervals[i - 1].end_ns : intervals[i].start_ns;
        uint64_t ns = takt_excess(intervals[i].end_ns, start_ns);
        note_job(meter, program, job, ns);
        spent += job->kind == TAKT_JOB_OPERATION ? ns : 0;
        planned += job->kind == TAKT_JOB_OPERATION ? job->cost : 0;
    }
    meter->pace = takt_scale(spent, 1 << 16, takt_max(planned, 1));
}
