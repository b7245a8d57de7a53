/* What each kind of job is for the board. */
#include "runtime/executor.h"

static_assert(sizeof(takt_clip_result) == TAKT_RESULT_BYTES, "the plan has room for the result");

static takt_kernel kernel_of(const takt_executor *executor, const takt_job *job)
{
    const takt_program *program = executor->program;
    if (job->kind == TAKT_JOB_OPERATION) {
        return program->kernels[job->subject];
    }
    const takt_operand *operands = &program->operands[job->first_touch];
    uint64_t count = operands[job->kind == TAKT_JOB_SUM_SQUARES].bytes / sizeof(float);
    switch (job->kind) {
    case TAKT_JOB_ZERO:
        return (takt_kernel){TAKT_KERNEL_ZERO, .vector = {count}};
    case TAKT_JOB_ADD:
        return (takt_kernel){TAKT_KERNEL_ADD, .vector = {count}};
    case TAKT_JOB_SUM_SQUARES:
        return (takt_kernel){TAKT_KERNEL_SUM_SQUARES, .vector = {count}};
    case TAKT_JOB_CLIP:
        return (takt_kernel){TAKT_KERNEL_CLIP,
                             .clip = {program->tile_count, executor->config->microbatch_count,
                                      (float)executor->config->recipe.clip_norm}};
    default: {
        takt_kernel update =
            executor->updates[program->weights[job->subject].shape.dimensions == 2];
        update.adamw.count = (uint32_t)count;
        return update;
    }
    }
}

static takt_board_job compute_job(const takt_executor *executor, const takt_bound_job *bound)
{
    const takt_job *job = &bound->job;
    takt_board_job out = {
        .kind = TAKT_BOARD_KERNEL,
        .dying = bound->dying,
        .kernel = kernel_of(executor, job),
        .call = {.seed = executor->config->recipe.seed,
                 .step = executor->step,
                 .first_sequence = (uint64_t)job->microbatch * executor->config->microbatch_size},
    };
    unsigned char *block = takt_board_block(executor->board);
    for (uint32_t i = 0; i < job->touch_count; i++) {
        out.call.operands[i] = block + executor->program->operands[job->first_touch + i].address;
    }
    return out;
}

takt_board_job takt_executor_translate(const takt_executor *executor, const takt_bound_job *bound)
{
    const takt_job *job = &bound->job;
    if (job->lane == TAKT_LANE_COMPUTE) {
        return compute_job(executor, bound);
    }
    takt_operand data = executor->program->operands[job->first_touch];
    unsigned char *memory = takt_board_block(executor->board) + data.address;
    takt_board_job out = {.target = memory,
                          .source = memory,
                          .bytes = data.bytes,
                          .peer = job->subject,
                          .group = executor->world};
    switch (job->kind) {
    case TAKT_JOB_UPLOAD:
        out.kind = TAKT_BOARD_UPLOAD;
        out.source = executor->tokens;
        break;
    case TAKT_JOB_DOWNLOAD:
        out.kind = TAKT_BOARD_DOWNLOAD;
        out.target = executor->result;
        break;
    case TAKT_JOB_SHARE_INPUT:
        out.kind = TAKT_BOARD_BROADCAST;
        break;
    case TAKT_JOB_SHARE_SUMS:
        out.kind = TAKT_BOARD_ALL_REDUCE;
        out.doubles = true;
        break;
    default:
        out.kind = job->kind == TAKT_JOB_SEND ? TAKT_BOARD_SEND : TAKT_BOARD_RECEIVE;
    }
    return out;
}
