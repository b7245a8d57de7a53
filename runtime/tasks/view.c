#include "runtime/tasks/view.h"

#include "runtime/tasks/runtime.h"

takt_runtime_view takt_runtime_look(const takt_runtime *runtime)
{
    const takt_rank *rank = &runtime->rank;
    return (takt_runtime_view){
        .config = &rank->config,
        .rank = rank->world.place,
        .is_idle = rank->task == TAKT_TASK_NONE,
        .has_network = runtime->settings.network != NULL,
        .arena = &runtime->arena,
        .disks = {&rank->disk_lane.swap.disk, &rank->checkpointer.folders.disk,
                  rank->files ? &rank->files->reader.disk : NULL},
        .program = rank->programs,
        .intervals = rank->executor.step > 0 ? rank->programs->intervals : NULL,
        .meter = runtime->stepper.meter,
    };
}

void takt_runtime_fail(takt_runtime *runtime, const takt_error *error)
{
    if (runtime->failure->status == TAKT_OK) {
        *runtime->failure = *error;
        takt_board_announce(runtime->rank.board, &runtime->settings, error);
    }
}
