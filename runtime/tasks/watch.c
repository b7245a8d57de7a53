#include "runtime/tasks/watch.h"

#include "runtime/model/config.h"

enum {
    DISK_GRACE_NS = 500000000
};

static takt_status watch_ranks(takt_rank *rank, takt_error *error)
{
    bool own = false;
    takt_status status = takt_board_poll(rank->board, rank->task != TAKT_TASK_NONE, &own, error);
    if (status == TAKT_OK || !own) {
        return status;
    }
    const takt_job *job =
        rank->phase == TAKT_PHASE_RUNNING ? takt_executor_awaited(&rank->executor) : NULL;
    if (job && rank->task == TAKT_TASK_EVALUATE) {
        takt_error_append(error, " while rank %u waited for the job \"%s\" of an evaluation",
                          rank->world.place, takt_job_describe(job).text);
    } else if (job) {
        takt_error_append(error, " while rank %u waited for the job \"%s\" of step %llu",
                          rank->world.place, takt_job_describe(job).text,
                          (unsigned long long)rank->executor.step);
    } else {
        takt_error_append(error, " while rank %u waited for the job \"vote\" after step %llu",
                          rank->world.place, (unsigned long long)rank->position.steps);
    }
    takt_error_append(error, "; find out why, and start again with --resume");
    return status;
}

/* A disk is overdue by the clock after the whole process was suspended too, so it must still be so
 * a little later. */
static takt_status watch_silence(takt_rank *rank, uint64_t *overdue_since_ns, takt_error *error)
{
    const takt_config *config = &rank->config;
    takt_error overdue;
    takt_status status = TAKT_OK;
    if (rank->disk_lane.used) {
        status =
            takt_disk_watch(&rank->disk_lane.swap.disk, takt_config_swap_place(config), &overdue);
    }
    if (TAKT_WITH_MODEL_FOLDERS && status == TAKT_OK && rank->files) {
        const takt_weight_reader *reader = &rank->files->reader;
        status = takt_disk_watch(&reader->disk, reader->files->file.name, &overdue);
    }
    const char *folder =
        config->checkpoint_folder ? config->checkpoint_folder : config->tensorboard_folder;
    if (status == TAKT_OK && folder) {
        status = takt_disk_watch(&rank->checkpointer.folders.disk, folder, &overdue);
    }
    if (status == TAKT_OK && rank->checkpointer.folders.start.model_folder) {
        status = takt_disk_watch(&rank->checkpointer.folders.model_disk,
                                 rank->checkpointer.folders.start.model_folder, &overdue);
    }
    uint64_t now = takt_clock_ns();
    if (status == TAKT_OK || *overdue_since_ns == 0) {
        *overdue_since_ns = status == TAKT_OK ? 0 : now;
    }
    if (status == TAKT_OK || now - *overdue_since_ns < DISK_GRACE_NS) {
        return TAKT_OK;
    }
    *error = overdue;
    return status;
}

takt_status takt_watch(takt_rank *rank, uint64_t *overdue_since_ns, takt_error *error)
{
    takt_status status = takt_fault_check(&rank->disk_lane.fault, error);
    if (status == TAKT_OK) {
        status = takt_fault_check(&rank->checkpointer.fault, error);
    }
    if (status == TAKT_OK) {
        status = watch_silence(rank, overdue_since_ns, error);
    }
    if (status != TAKT_OK && status != TAKT_INVALID && rank->world.size > 1) {
        takt_error_prefix(error, "rank %u: ", rank->world.place);
    }
    return status == TAKT_OK ? watch_ranks(rank, error) : status;
}
