#include "runtime/app/run/loop.h"

#include <math.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/supervisor.h"

enum {
    POLL_MS = 1000 /* a safety net: the runtime's descriptor is readable ten times a second */
};

/* Ticks until the task that was begun ends. `times` may be null. */
static takt_status await_task(rank_loop *self, tick_times *times, takt_error *error)
{
    struct pollfd wake = {.fd = takt_descriptor(self->runtime), .events = POLLIN};
    takt_statistics *statistics = &self->report.statistics;
    _Atomic uint64_t *shared = self->plan->progress;
    for (uint64_t seen = 0;; (void)poll(&wake, 1, POLL_MS)) {
        if (!self->has_passed_stop_on && stop_is_asked()) {
            self->has_passed_stop_on = true;
            takt_stop(self->runtime);
        }
        uint64_t start_ns = clock_ns();
        takt_status status = takt_tick(self->runtime, error);
        if (times) {
            tick_times_add(times, clock_ns() - start_ns);
        }
        uint64_t before = statistics->progress;
        takt_statistics_read(self->runtime, statistics);
        if (shared && statistics->progress != before) {
            ++*shared;
        }
        /* A rank that waits for a busy one is not stuck. */
        if (shared && *shared != seen) {
            seen = *shared;
            child_note_progress();
        }
        if (self->after_tick) {
            self->after_tick(self);
        }
        if (status != TAKT_PENDING) {
            return status;
        }
    }
}

takt_status loop_run_task(rank_loop *self, void (*begin)(takt_runtime *), takt_error *error)
{
    begin(self->runtime);
    return await_task(self, NULL, error);
}

takt_status loop_open(rank_loop *self, takt_place place, takt_start start, takt_error *error)
{
    run_plan *plan = self->plan;
    takt_status status = swap_folders_name(place.rank, place.local_rank, error);
    if (status == TAKT_OK && !place.memory) {
        takt_usage usage;
        takt_measure(plan->plan, place.rank, &usage);
        place.memory_bytes = usage.arena_bytes;
        status = map_arena(&place.memory, place.memory_bytes, error);
    }
    place.world_memory = plan->world;
    if (status == TAKT_OK) {
        status = takt_init(&self->runtime, plan->plan, &place, error);
    }
    if (place.world_descriptor >= 0) {
        (void)close(place.world_descriptor);
    }
    plan_empty_scratch(plan);
    if (status == TAKT_OK) {
        start.scratch = plan->scratch;
        start.scratch_bytes = plan->scratch_bytes;
        takt_load_begin(self->runtime, &start);
        status = await_task(self, NULL, error);
        plan_empty_scratch(plan);
    }
    return status;
}

takt_status loop_seal(rank_loop *self, const takt_seal_settings *settings, takt_error *error)
{
    plan_unmap_scratch(self->plan);
    return TAKT_WITH_SEAL ? takt_seal(self->runtime, settings, &self->report.seal, error) : TAKT_OK;
}

takt_status loop_evaluate(rank_loop *self, takt_error *error)
{
    if (!TAKT_WITH_EVALUATION || !self->config->evaluation.read) {
        return TAKT_OK;
    }
    rank_report *report = &self->report;
    uint64_t start_ns = clock_ns();
    takt_evaluate_begin(self->runtime, self->evaluation_sequences);
    takt_status status = await_task(self, &report->ticks, error);
    uint64_t spent_ns = clock_ns() - start_ns;
    report->evaluation_ns += spent_ns;
    report->evaluated = status == TAKT_OK;
    progress_pause(&self->lines, spent_ns, report->evaluated);
    return status;
}

static takt_status take_step(rank_loop *self, takt_error *error)
{
    const takt_statistics *statistics = &self->report.statistics;
    takt_step_begin(self->runtime);
    takt_status status = await_task(self, &self->report.ticks, error);
    if (status != TAKT_OK) {
        return status;
    }
    self->report.learnt_tokens += statistics->learnt_tokens;
    if (self->after_step) {
        self->after_step(self);
    }
    uint64_t every = self->config->evaluation_every_steps;
    if (statistics->steps >= self->lines.last_step ||
        (every > 0 && statistics->steps % every == 0)) {
        status = loop_evaluate(self, error);
    }
    if (!self->print) {
        return status;
    }
    /* A step's line waits for its evaluation, and is printed however that ends. */
    progress_line line = progress_step(&self->lines, statistics);
    takt_status printed = line.length > 0 ? self->print(self, &line, error) : TAKT_OK;
    return printed == TAKT_OK ? status : printed;
}

takt_status loop_train(rank_loop *self, takt_error *error)
{
    const takt_config *config = self->config;
    rank_report *report = &self->report;
    uint64_t first = report->statistics.steps;
    uint64_t last = report->statistics.last_step;
    uint64_t start_ns = clock_ns();
    takt_status status = loop_evaluate(self, error);
    report->loss_before = report->evaluated ? report->statistics.evaluation.loss : NAN;
    progress_start(&self->lines, config, first, last);
    while (status == TAKT_OK && report->statistics.steps < last) {
        status = take_step(self, error);
    }
    report->training_ns = clock_ns() - start_ns - report->evaluation_ns;
    report->stopped = status == TAKT_STOPPED && report->statistics.steps < last;
    if (self->lines.line_open) {
        (void)write_all(STDOUT_FILENO, "\n", 1);
    }
    return status == TAKT_STOPPED || status == TAKT_END ? TAKT_OK : status;
}

takt_status loop_finish(rank_loop *self, takt_error *error)
{
    const takt_config *config = self->config;
    bool saves = config->checkpoint_folder && !config->replays && self->report.statistics.steps > 0;
    uint64_t start_ns = clock_ns();
    takt_status status = loop_run_task(self, saves ? takt_save_begin : takt_digest_begin, error);
    self->report.last_save_ns = saves ? clock_ns() - start_ns : 0;
    return status;
}

static void move_text(char *to, size_t bytes, const char **from)
{
    (void)snprintf(to, bytes, "%s", *from ? *from : "");
    *from = NULL;
}

static int stuck_exit_status;

/* A GPU library's exit handler would wait for the thread that is stuck in it. */
static void end_at_once(void)
{
    (void)fflush(stdout);
    _exit(stuck_exit_status);
}

takt_status loop_close(rank_loop *self, takt_status status, takt_error *error)
{
    rank_report *report = &self->report;
    move_text(report->isa, sizeof report->isa, &report->statistics.isa);
    move_text(report->disk_engine, sizeof report->disk_engine, &report->statistics.swap.engine);
    move_text(report->checkpoint_folder, sizeof report->checkpoint_folder,
              &report->statistics.checkpoint_folder);
    if (status != TAKT_OK) {
        error->status = status;
        child_note_failure(error);
    }
    if (!takt_close(self->runtime)) {
        stuck_exit_status = status != TAKT_OK;
        (void)atexit(end_at_once);
    }
    return status;
}

uint64_t evaluation_sequences_of(const takt_config *config, uint64_t batches, uint64_t windows)
{
    uint64_t batch = (uint64_t)config->microbatch_size * config->microbatch_count;
    return batches > 0 && batches <= windows / batch ? batches * batch : windows;
}
