/* One rank's night: judge what is served, train, and judge the outcome. Ranks decide only by the
 * outcomes of tasks, which are the same on all. Rank 0 keeps the work's file. */
#include <math.h>
#include <poll.h>

#include "board/thread.h"
#include "runtime/tune/trials.h"

#define NOTING_PERIOD_NS 60000000000U

enum {
    POLL_MS = 20
};

typedef struct worker {
    takt_night *night;
    takt_runtime *runtime;
    takt_statistics statistics;
    bool leads;
    bool has_stopped, is_abandoned;
    uint64_t step_ns; /* the longest so far */
    uint64_t noted_ns;
} worker;

static takt_status observe(const worker *self, takt_tune_event event,
                           const takt_statistics *statistics, takt_error *error)
{
    const takt_tune_hooks *hooks = &self->night->settings.hooks;
    return hooks->observe ? hooks->observe(hooks->context, event, self->runtime, statistics, error)
                          : TAKT_OK;
}

static void stop_if_due(worker *self, uint64_t work_ns)
{
    if (!self->has_stopped && takt_night_stops(self->night, work_ns)) {
        self->has_stopped = true;
        takt_stop(self->runtime);
    }
}

/* Ticks until the task ends. When the time is up it is left as it is, unless it `saves`; and a rank
 * that leaves then is no failure. */
static takt_status await(worker *self, bool saves, takt_error *error)
{
    struct pollfd wake = {.fd = takt_descriptor(self->runtime), .events = POLLIN};
    for (;; (void)poll(&wake, 1, POLL_MS)) {
        stop_if_due(self, 0);
        takt_status status = takt_tick(self->runtime, error);
        takt_statistics_read(self->runtime, &self->statistics);
        bool is_cut_short = status == TAKT_PEER || (status == TAKT_PENDING && !saves);
        if (is_cut_short && takt_night_is_late(self->night)) {
            self->is_abandoned = true;
            return TAKT_STOPPED;
        }
        takt_status seen = takt_is_failure(status)
                               ? status
                               : observe(self, TAKT_TUNE_TICKED, &self->statistics, error);
        if (seen != TAKT_OK || status != TAKT_PENDING) {
            return seen != TAKT_OK ? seen : status;
        }
    }
}

static takt_status note(worker *self, takt_error *error)
{
    self->noted_ns = takt_clock_ns();
    return self->leads ? takt_night_save_work(self->night, error) : TAKT_OK;
}

/* The sums of the losses are then in the statistics' tallies. */
static takt_status measure(worker *self, uint32_t first, takt_error *error)
{
    self->night->first_trial = first;
    takt_evaluate_begin(self->runtime, UINT64_MAX);
    return await(self, false, error);
}

/* For the run's history and TensorBoard. */
static void note_held_out(worker *self, bool is_trained)
{
    const takt_work *work = &self->night->work;
    double sum = 0;
    uint64_t tokens = 0;
    for (const takt_trial *trial = work->trials; trial < work->trials + work->trial_count;
         trial++) {
        if (trial->kind != TAKT_TRIAL_GUARD) {
            sum += trial->tokens * (is_trained ? trial->after : trial->before);
            tokens += trial->tokens;
        }
    }
    takt_note_loss(self->runtime, sum / (double)tokens, tokens);
}

static takt_status judge(worker *self, bool is_trained, takt_error *error)
{
    takt_work *work = &self->night->work;
    uint32_t *done = is_trained ? &work->after_count : &work->before_count;
    takt_status status = TAKT_OK;
    while (status == TAKT_OK && *done < work->trial_count) {
        uint32_t first = *done;
        status = measure(self, first, error);
        for (; status == TAKT_OK && *done < takt_trials_end(work, first); ++*done) {
            takt_trial *trial = &work->trials[*done];
            *(is_trained ? &trial->after : &trial->before) =
                self->statistics.tallies[*done - first] / trial->tokens;
            if (trial->kind == TAKT_TRIAL_GUARD && isnan(trial->frozen)) {
                trial->frozen = trial->before;
            }
        }
        if (status == TAKT_OK &&
            (*done == work->trial_count || takt_clock_ns() - self->noted_ns > NOTING_PERIOD_NS)) {
            status = note(self, error);
        }
    }
    if (status == TAKT_OK && (is_trained || self->statistics.steps == 0)) {
        note_held_out(self, is_trained);
    }
    return status;
}

/* For --eval-every. The guard's trials come last. */
static takt_status validate(worker *self, takt_statistics *shown, takt_error *error)
{
    const takt_work *work = &self->night->work;
    double sum = 0;
    takt_status status = TAKT_OK;
    shown->evaluation.tokens = 0;
    for (uint32_t i = 0;
         status == TAKT_OK && i < work->trial_count && work->trials[i].kind != TAKT_TRIAL_GUARD;
         i++) {
        status = i % TAKT_TALLIES == 0 ? measure(self, i, error) : TAKT_OK;
        sum += self->statistics.tallies[i % TAKT_TALLIES];
        shown->evaluation.tokens += work->trials[i].tokens;
    }
    shown->evaluation.loss = sum / (double)shown->evaluation.tokens;
    if (status == TAKT_OK) {
        takt_note_loss(self->runtime, shown->evaluation.loss, shown->evaluation.tokens);
    }
    return status;
}

static takt_status step(worker *self, takt_error *error)
{
    uint64_t began_ns = takt_clock_ns();
    stop_if_due(self, self->step_ns);
    takt_step_begin(self->runtime);
    takt_status status = await(self, false, error);
    self->step_ns = takt_max(self->step_ns, takt_clock_ns() - began_ns);
    if (status != TAKT_OK) {
        return status;
    }
    takt_statistics shown = self->statistics;
    uint64_t every = self->night->config.evaluation_every_steps;
    bool validates = every > 0 && shown.steps % every == 0;
    status = validates ? validate(self, &shown, error) : TAKT_OK;
    if (takt_is_failure(status)) {
        return status;
    }
    takt_tune_event event =
        validates && status == TAKT_OK ? TAKT_TUNE_VALIDATED : TAKT_TUNE_STEPPED;
    takt_status seen = observe(self, event, &shown, error);
    return seen == TAKT_OK ? status : seen;
}

static takt_status train(worker *self, takt_error *error)
{
    takt_tune_result *result = &self->night->work.result;
    const takt_statistics *statistics = &self->statistics;
    takt_status status = observe(self, TAKT_TUNE_TRAINING, statistics, error);
    while (status == TAKT_OK && statistics->steps < result->last_step) {
        status = step(self, error);
    }
    if (!takt_is_failure(status) && !self->is_abandoned && statistics->steps > 0) {
        takt_save_begin(self->runtime);
        takt_status saved = await(self, true, error);
        status = saved == TAKT_OK ? status : saved;
    }
    status = status == TAKT_END ? TAKT_OK : status;
    result->steps = status == TAKT_STOPPED ? statistics->saved_step : statistics->steps;
    result->digest = status == TAKT_OK ? statistics->digest : 0;
    return status;
}

static takt_status load(worker *self, takt_error *error)
{
    const takt_night *night = self->night;
    takt_start start = {
        .model_folder = night->settings.model,
        .adapter_folder = takt_night_origin(night),
        .resume = night->resumes,
        .scratch = night->planning.base,
        .scratch_bytes = night->planning.capacity,
    };
    takt_night_release(&night->planning);
    takt_load_begin(self->runtime, &start);
    takt_status status = await(self, false, error);
    if (status == TAKT_DAMAGED && self->leads) {
        takt_error ignored;
        (void)takt_folder_remove(&night->run, TAKT_WORK_NAME, &ignored);
        takt_error_append(error, "; the next night starts anew");
    }
    if (status != TAKT_OK) {
        return status;
    }
    takt_night_release(&night->planning);
    return observe(self, TAKT_TUNE_LOADED, &self->statistics, error);
}

takt_status takt_tune_work(takt_night *night, const takt_place *place, takt_error *error)
{
    worker self = {night, .leads = place->rank == 0, .noted_ns = takt_clock_ns()};
    takt_status status = takt_init(&self.runtime, night->plan, place, error);
    night->plan = NULL;
    status = status == TAKT_OK ? load(&self, error) : status;
    bool is_loaded = status == TAKT_OK;
    status = status == TAKT_OK ? judge(&self, false, error) : status;
    status = status == TAKT_OK ? train(&self, error) : status;
    status = status == TAKT_OK ? judge(&self, true, error) : status;
    if (!takt_close(self.runtime)) {
        if (!takt_is_failure(status)) {
            takt_error_set(error, TAKT_TIMEOUT, "a disk no longer answers; check it");
        }
        return error->status = TAKT_TIMEOUT;
    }
    takt_night_release(&night->scratch);
    /* A ruinous rate is a verdict, and no failure of the night. */
    if (is_loaded && status == TAKT_NOT_FINITE) {
        night->work.has_diverged = true;
        takt_log_format(self.leads ? &night->config.log : NULL, TAKT_LOG_NOTICE, "%s",
                        error->message);
        return note(&self, error);
    }
    return status == TAKT_STOPPED ? note(&self, error) : status;
}
