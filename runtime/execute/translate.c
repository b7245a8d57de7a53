#include "runtime/execute/translate.h"

#include "runtime/model/config.h"
#include "runtime/model/recipe.h"

static takt_kernel kernel_of(const takt_site *site, const takt_program *program,
                             const takt_job *job)
{
    if (job->kind == TAKT_JOB_OPERATION) {
        return program->kernels[job->subject];
    }
    const takt_operand *operands = &program->operands[job->first_touch];
    uint64_t count = operands[job->kind == TAKT_JOB_SUM_SQUARES].bytes / sizeof(float);
    switch (job->kind) {
    case TAKT_JOB_ZERO:
        return (takt_kernel){TAKT_KERNEL_ZERO, .vector = {.count = count}};
    case TAKT_JOB_ADD:
        return (takt_kernel){TAKT_KERNEL_ADD, .vector = {.count = count}};
    case TAKT_JOB_SUM_SQUARES:
        return (takt_kernel){TAKT_KERNEL_SUM_SQUARES, .vector = {.count = count}};
    case TAKT_JOB_CLIP:
        return (takt_kernel){TAKT_KERNEL_CLIP,
                             .clip = {program->tile_count, site->config->microbatch_count,
                                      (float)site->config->recipe.clip_norm}};
    default:
        return takt_recipe_adamw(&site->config->recipe, (uint32_t)count,
                                 job->flags & TAKT_JOB_DECAYS);
    }
}

static unsigned char *operand_at(const takt_site *site, const takt_program *program,
                                 const takt_bound_job *bound, uint32_t index)
{
    unsigned char *base = bound->shared >> index & 1 ? program->world : site->block;
    return base + program->operands[bound->job.first_touch + index].address;
}

static takt_board_job compute_job(const takt_site *site, const takt_program *program,
                                  const takt_bound_job *bound)
{
    const takt_job *job = &bound->job;
    uint64_t microbatch =
        (uint64_t)site->groups->at.dp * site->config->microbatch_count + job->microbatch;
    takt_board_job out = {
        .kind = TAKT_BOARD_KERNEL,
        .dying = bound->dying,
        .kernel = kernel_of(site, program, job),
        .call = {.numbers = (void *)(site->block + site->numbers_offset),
                 .first_sequence = microbatch * site->config->microbatch_size},
    };
    for (uint32_t i = 0; i < job->touch_count; i++) {
        out.call.operands[i] = operand_at(site, program, bound, i);
    }
    return out;
}

/* Every collective job is one that a layer could have asked for. */
static uint32_t collective_of(const takt_job *job)
{
    switch (job->kind) {
    case TAKT_JOB_SHARE_INPUT:
        return takt_collective_number(TAKT_COLLECTIVE_BROADCAST, TAKT_GROUP_INPUT);
    case TAKT_JOB_STAGE_SUMS:
        return takt_collective_number(TAKT_COLLECTIVE_ALL_REDUCE, TAKT_GROUP_STAGE);
    case TAKT_JOB_SHARE_SUMS:
        return takt_collective_number(TAKT_COLLECTIVE_ALL_REDUCE, TAKT_GROUP_PIPELINE);
    case TAKT_JOB_GATHER:
        return takt_collective_number(TAKT_COLLECTIVE_ALL_GATHER, TAKT_GROUP_REPLICA);
    case TAKT_JOB_SCATTER:
        return takt_collective_number(TAKT_COLLECTIVE_REDUCE_SCATTER, TAKT_GROUP_REPLICA);
    default:
        return job->part;
    }
}

bool takt_job_sums(const takt_job *job)
{
    if (job->lane != TAKT_LANE_LINK || job->kind == TAKT_JOB_SEND ||
        job->kind == TAKT_JOB_RECEIVE) {
        return false;
    }
    uint32_t kind = collective_of(job) >> 8;
    return kind == TAKT_COLLECTIVE_ALL_REDUCE || kind == TAKT_COLLECTIVE_REDUCE_SCATTER;
}

static void make_collective(const takt_site *site, const takt_job *job, takt_board_job *out)
{
    static const takt_board_job_kind kinds[] = {
        [TAKT_COLLECTIVE_ALL_REDUCE] = TAKT_BOARD_ALL_REDUCE,
        [TAKT_COLLECTIVE_BROADCAST] = TAKT_BOARD_BROADCAST,
        [TAKT_COLLECTIVE_REDUCE_SCATTER] = TAKT_BOARD_REDUCE_SCATTER,
        [TAKT_COLLECTIVE_ALL_GATHER] = TAKT_BOARD_ALL_GATHER,
        [TAKT_COLLECTIVE_ALL_TO_ALL] = TAKT_BOARD_ALL_TO_ALL,
    };
    uint32_t number = collective_of(job);
    out->kind = kinds[number >> 8];
    out->group = &site->groups->of[number & UINT8_MAX];
    out->doubles = job->kind == TAKT_JOB_STAGE_SUMS || job->kind == TAKT_JOB_SHARE_SUMS;
    if (out->kind == TAKT_BOARD_ALL_GATHER || out->kind == TAKT_BOARD_ALL_TO_ALL) {
        out->bytes /= out->group->size;
    }
}

takt_board_job takt_translate(const takt_site *site, const takt_program *program,
                              const takt_bound_job *bound)
{
    const takt_job *job = &bound->job;
    if (job->lane == TAKT_LANE_COMPUTE) {
        return compute_job(site, program, bound);
    }
    const takt_operand *operands = &program->operands[job->first_touch];
    uint32_t last = bound->region == TAKT_REGION_HOST ? 0 : job->touch_count - 1U;
    takt_board_job out = {.target = site->block + operands[0].address,
                          .source = operand_at(site, program, bound, last),
                          .bytes = operands[0].bytes};
    switch (job->kind) {
    case TAKT_JOB_UPLOAD:
        out.kind = TAKT_BOARD_UPLOAD;
        out.source = program->inputs;
        break;
    case TAKT_JOB_DOWNLOAD:
        out.kind = TAKT_BOARD_DOWNLOAD;
        out.target = program->result;
        break;
    case TAKT_JOB_RECALL:
        out.kind = TAKT_BOARD_DOWNLOAD;
        out.target = program->inputs;
        break;
    case TAKT_JOB_OFFLOAD:
        out.kind = TAKT_BOARD_DOWNLOAD;
        out.target = program->host_slots + operands[1].address;
        break;
    case TAKT_JOB_FETCH:
        out.kind = TAKT_BOARD_UPLOAD;
        out.source = program->host_slots + operands[1].address;
        break;
    case TAKT_JOB_SEND:
    case TAKT_JOB_RECEIVE:
        out.kind = job->kind == TAKT_JOB_SEND ? TAKT_BOARD_SEND : TAKT_BOARD_RECEIVE;
        out.peer = site->groups->of[TAKT_GROUP_PIPELINE].members[job->subject];
        break;
    default:
        make_collective(site, job, &out);
    }
    return out;
}
