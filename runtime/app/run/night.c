#include "runtime/app/run/night.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/supervisor.h"

/* A log that nobody reads ends nothing. */
static void print(void *context, const char *bytes, size_t count)
{
    (void)context;
    (void)write_all(STDOUT_FILENO, bytes, count);
}

/* A rank asks also while it waits. The other phases ask between pieces of their work. */
static bool should_stop(void *context)
{
    const night_run *self = context;
    if (self->pulse && !self->is_working) {
        self->pulse();
    }
    return stop_is_asked();
}

static takt_status observe(void *context, takt_tune_event event, takt_runtime *runtime,
                           const takt_statistics *statistics, takt_error *error)
{
    night_run *self = context;
    if (self->pulse && statistics->progress != self->progress) {
        self->progress = statistics->progress;
        self->pulse();
    }
    if (event == TAKT_TUNE_TRAINING) {
        progress_start(&self->lines, takt_tune_config(self->night), statistics->steps,
                       statistics->last_step);
    }
    if (self->rank == 0 && (event == TAKT_TUNE_STEPPED || event == TAKT_TUNE_VALIDATED)) {
        progress_pause(&self->lines, 0, event == TAKT_TUNE_VALIDATED);
        progress_line line = progress_step(&self->lines, statistics);
        print(NULL, line.text, line.length);
    }
    return self->observe ? self->observe(self, event, runtime, statistics, error) : TAKT_OK;
}

takt_status night_open(night_run *self, takt_error *error)
{
    self->settings.hooks = (takt_tune_hooks){self, should_stop, observe};
    return (self->follows ? takt_tune_follow : takt_tune_open)(&self->night, &self->settings,
                                                               self->memory, self->bytes, error);
}

takt_status night_work_as(night_run *self, uint32_t rank, takt_error *error)
{
    takt_place place = takt_tune_place(self->night, rank);
    place.world_memory = self->world;
    self->rank = rank;
    advise_arena(place.memory, place.memory_bytes);
    takt_status status = self->prepare ? self->prepare(self, rank, error) : TAKT_OK;
    if (self->place) {
        self->place(self, &place);
    }
    self->is_working = true;
    status = status == TAKT_OK ? takt_tune_work(self->night, &place, error) : status;
    self->is_working = false;
    if (self->lines.line_open) {
        print(NULL, "\n", 1);
    }
    return status;
}

static takt_status run_child(void *context, uint32_t rank, takt_error *error)
{
    return night_work_as(context, rank, error);
}

takt_status night_work(night_run *self, takt_error *error)
{
    const takt_plan *plan = takt_tune_plan(self->night);
    uint32_t count = plan ? takt_rank_count(plan) : 0;
    if (count <= 1) {
        return plan ? night_work_as(self, 0, error) : TAKT_OK;
    }
    size_t bytes = takt_world_bytes(plan);
    takt_status status = map_shared(&self->world, bytes, error);
    if (status != TAKT_OK) {
        return status;
    }
    status = supervisor_open(count, self->settings.config.timeout_ms, error);
    if (status == TAKT_OK) {
        status = supervise(&(supervision){CHILD_RANK, count, run_child, .context = self}, error);
    }
    (void)munmap(self->world, bytes);
    return status;
}

takt_status night_conclude(night_run *self, takt_tune_result *result, takt_error *error)
{
    takt_status status = takt_tune_conclude(self->night, result, error);
    if (status == TAKT_OK) {
        (self->lines.json ? takt_tune_write_json : takt_tune_write_text)(result,
                                                                         &(takt_sink){print, NULL});
    }
    return status;
}
