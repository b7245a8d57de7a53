/* Figures about a running rank. */
#include <math.h>
#include <string.h>

#include "runtime/model/config.h"
#include "runtime/model/recipe.h"
#include "runtime/tasks/runtime.h"
#include "takt_probe.h"

static uint64_t disk_operations(const takt_disk *disk)
{
    takt_disk_statistics figures;
    takt_disk_measure(disk, &figures);
    return figures.written.operations + figures.read.operations;
}

void takt_statistics_read(const takt_runtime *runtime, takt_statistics *statistics)
{
    const takt_rank *rank = &runtime->rank;
    const takt_position *position = &rank->position;
    const takt_executor *executor = &rank->executor;
    bool has_stepped = executor->step > 0;
    *statistics = (takt_statistics){
        .steps = position->steps,
        .tokens = position->tokens,
        .skipped_steps = position->skipped_steps,
        .loss = has_stepped ? runtime->stepper.result.loss : position->loss,
        .grad_norm = runtime->stepper.result.norm,
        .learning_rate = runtime->loading.is_done
                             ? takt_recipe_learning_rate(&rank->config.recipe, position->steps)
                             : 0,
        .skipped = has_stepped && !runtime->stepper.result.finite,
        .last_step = runtime->saver.last_step,
        .resumed_step = runtime->saver.resumed_step,
        .saved_step = runtime->saver.durable_step,
        .digest = runtime->saver.digest,
        .state_digest = runtime->saver.state_digest,
        .progress = takt_executor_progress(executor) + atomic_load(&rank->checkpointer.tiles.moved),
        .save_stall_ns = runtime->saver.wait_ns + executor->stall_ns[TAKT_LANE_STORE],
        .isa = takt_board_isa(rank->board),
        .validation = {position->validation.start_loss, position->validation.best_loss,
                       position->validation.best_step},
        .checkpoint_folder = rank->config.checkpoint_folder,
        .learnt_tokens = runtime->stepper.learnt_tokens,
    };
    const takt_evaluator *evaluator = runtime->stepper.evaluator;
    statistics->evaluation.loss = evaluator ? evaluator->loss : NAN;
    if (evaluator) {
        statistics->evaluation.sequences = evaluator->sequences;
        statistics->evaluation.tokens = evaluator->tokens;
        statistics->evaluation.step = evaluator->step;
        memcpy(statistics->tallies, evaluator->tallies, sizeof statistics->tallies);
    }
    if (rank->config.checkpoint_folder) {
        statistics->progress += disk_operations(&rank->checkpointer.folders.disk);
    }
    if (TAKT_WITH_MODEL_FOLDERS && rank->files) {
        statistics->progress += atomic_load(&rank->files->moved);
        statistics->stream.read_bytes = atomic_load(&rank->files->streamed_bytes);
        statistics->stream.read_ns = atomic_load(&rank->files->streamed_ns);
    }
    statistics->swap.stall_ns = executor->stall_ns[TAKT_LANE_DISK];
    if (TAKT_WITH_SWAP && rank->disk_lane.used) {
        takt_disk_statistics figures;
        takt_swap_measure(&rank->disk_lane.swap, &figures);
        statistics->swap.written_bytes = figures.written.bytes;
        statistics->swap.read_bytes = figures.read.bytes;
        statistics->swap.write_ns = figures.written.busy_ns;
        statistics->swap.read_ns = figures.read.busy_ns;
        statistics->swap.engine = figures.engine;
    }
}

void takt_note_loss(takt_runtime *runtime, double loss, uint64_t tokens)
{
    if (TAKT_WITH_CHECKPOINTS) {
        takt_history_record record = {TAKT_HISTORY_EVALUATION, .step = runtime->rank.position.steps,
                                      .loss = loss, .tokens = tokens};
        takt_recorder_add(runtime->rank.checkpointer.recorder, record);
    }
}

void takt_probe_step(const takt_runtime *runtime,
                     void (*visit)(void *context, const takt_timed_kernel *timed), void *context)
{
    const takt_rank *rank = &runtime->rank;
    const takt_executor *executor = &rank->executor;
    const takt_program *program = rank->programs;
    if (!program->intervals || executor->step == 0) {
        return;
    }
    for (uint32_t i = 0; i < takt_program_count(program, TAKT_LANE_COMPUTE); i++) {
        const takt_bound_job *bound = takt_program_job(program, TAKT_LANE_COMPUTE, i);
        const takt_interval *interval = &program->intervals[bound - program->jobs];
        takt_site site = takt_executor_site(executor);
        takt_board_job job = takt_translate(&site, program, bound);
        takt_words shape = takt_kernel_shape(&job.kernel);
        takt_timed_kernel timed = {
            .kernel = &job.kernel,
            .shape = shape.text,
            .ns = takt_excess(interval->end_ns, interval->start_ns),
            .updates = bound->job.kind != TAKT_JOB_OPERATION,
            .rebuilds = bound->job.flags & TAKT_JOB_REBUILDS,
        };
        visit(context, &timed);
    }
}
