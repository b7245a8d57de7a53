#include "runtime/tasks/load.h"

#include <inttypes.h>
#include <string.h>

#include "arena/mix.h"
#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/model/recipe.h"
#include "runtime/model/settings.h"
#include "runtime/state/adopt.h"

/* What the votes of each round report. A choice and a verdict repeat for each checkpoint tried. */
enum {
    SETTINGS,
    CHOICE,
    CHOICE_AFTER_DAMAGE,
    VERDICT,
    FILLED,
    MODEL_DIGESTED,
    SETTLED
};

enum {
    JOB_SETTINGS = 11,
    MAX_SETTINGS = TAKT_MODEL_SETTINGS + TAKT_LISTED_SETTINGS + JOB_SETTINGS
};

static_assert(MAX_SETTINGS * sizeof(uint32_t) <= TAKT_NOTICE_BYTES, "a vote holds their hashes");

takt_fingerprint takt_fingerprint_of(const takt_plan *plan)
{
    const takt_strategy *strategy = &plan->step.strategy;
    const takt_schedule *schedule = &strategy->schedule;
    const takt_graph *graph = &plan->description.graph;
    takt_fingerprint print = {.swap = strategy->swap_lead};
    for (uint32_t i = 0; i < takt_schedule_action_count(schedule); i++) {
        takt_action action = schedule->actions[i];
        print.schedule = takt_mix_at(print.schedule + action.rank, action.kind);
        print.schedule =
            takt_mix_at(print.schedule + action.microbatch, strategy->stage_start[action.stage]);
    }
    size_t cells = (size_t)graph->layer_count * schedule->microbatch_count;
    for (size_t i = 0; strategy->dropped && i < cells; i++) {
        print.recompute += strategy->dropped[i] ? takt_mix_at(0, i) : 0;
    }
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        print.swap = takt_mix_at(print.swap, strategy->swap_share[kind]);
    }
    print.swap = takt_mix_at(print.swap, strategy->stream_share);
    print.costs = takt_mix_at(plan->step.rates.link, plan->step.rates.link_latency);
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        print.costs = takt_mix_at(print.costs, graph->operations[i].cost);
    }
    return print;
}

static takt_setting hash_setting(const char *name, uint64_t hash)
{
    return takt_setting_of(name, (double)(hash >> 32 ^ (uint32_t)hash));
}

static uint64_t evaluation_hash(const takt_config *config)
{
    const takt_data *data = &config->evaluation;
    return takt_mix_text((data->read != NULL) + 2U * config->evaluates_only,
                         data->identity ? data->identity : "");
}

/* Causes come before their effects, so that the first to differ is the one to name. */
static uint32_t list_settings(const takt_loading *self, takt_setting settings[MAX_SETTINGS])
{
    const takt_rank *rank = self->rank;
    const takt_config *config = &rank->config;
    const takt_start *start = &rank->checkpointer.folders.start;
    const takt_setting job[JOB_SETTINGS] = {
        takt_setting_of("--checkpoint-dir",
                        (config->checkpoint_folder != NULL) + config->numbers_runs),
        takt_setting_of("--model", start->model_folder != NULL),
        takt_setting_of("--adapter", start->adapter_folder != NULL),
        hash_setting("--resume", takt_mix_at(start->resume, start->resume_step)),
        hash_setting("--data",
                     takt_mix_text(0, config->data.identity ? config->data.identity : "")),
        hash_setting("--epochs",
                     config->data.steps_left ? takt_config_last_step(config, 0, NULL) : 0),
        hash_setting("--eval-data", evaluation_hash(config)),
        hash_setting("--threads or --costs", self->fingerprint.costs),
        hash_setting("--recompute", self->fingerprint.recompute),
        hash_setting("--swap", self->fingerprint.swap),
        hash_setting("--schedule or --chunks", self->fingerprint.schedule),
    };
    uint32_t count = takt_settings_list(config, TAKT_USE_SHARED, settings);
    for (uint32_t i = 0; i < config->model.setting_count; i++) {
        settings[count++] = config->model.settings[i];
    }
    memcpy(settings + count, job, sizeof job);
    return count + JOB_SETTINGS;
}

takt_status takt_load_prepare(takt_loading *self, takt_vote *vote)
{
    takt_rank *rank = self->rank;
    if (!takt_load_introduces(rank)) {
        return TAKT_OK;
    }
    if (self->runs_dry && !takt_dry_run_advance(&self->dry_run, &rank->executor, rank->programs,
                                                rank->program_count)) {
        return TAKT_PENDING;
    }
    takt_setting settings[MAX_SETTINGS];
    uint32_t count = list_settings(self, settings);
    for (uint32_t i = 0; i < count; i++) {
        vote->settings[i] = (uint32_t)takt_mix_text(i, settings[i].value);
    }
    return TAKT_OK;
}

static takt_status compare_settings(const takt_loading *self, takt_error *error)
{
    const takt_rank *rank = self->rank;
    const takt_vote *votes = rank->ballot.votes;
    takt_setting settings[MAX_SETTINGS];
    uint32_t count = list_settings(self, settings);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t other = 1; other < rank->world.size; other++) {
            if (votes[other].settings[i] != votes[0].settings[i]) {
                return takt_fail(error, TAKT_INVALID,
                                 "ranks 0 and %u differ in %s; give all ranks the same settings",
                                 other, takt_named(settings[i].name).text);
            }
        }
    }
    if (rank->checkpointer.folders.start.resume &&
        (!rank->config.checkpoint_folder || rank->config.numbers_runs)) {
        return takt_fail(error, TAKT_INVALID, "--resume needs a folder; add --checkpoint-dir");
    }
    return TAKT_OK;
}

static takt_status go_on(takt_loading *self, unsigned round, takt_request request)
{
    takt_rank *rank = self->rank;
    rank->round = round;
    takt_checkpointer_send(&rank->checkpointer, request);
    return TAKT_PENDING;
}

/* The warmup goes by one epoch and not by all, so that a run can be given more of them later. */
static void complete_recipe(takt_config *config, bool is_trained)
{
    takt_recipe *recipe = &config->recipe;
    if (recipe->decay_steps == TAKT_DECAY_TO_END) {
        recipe->decay_steps = takt_config_last_step(config, 0, NULL);
    }
    bool is_fitted = recipe->warmup_steps == TAKT_AUTO_WARMUP && config->data.epoch_sequences > 0;
    takt_config_complete_recipe(config, is_trained);
    if (is_fitted) {
        uint64_t steps =
            takt_divide_up(config->data.epoch_sequences, takt_config_step_sequences(config));
        recipe->warmup_steps = takt_min(recipe->warmup_steps, steps / 2);
    }
}

/* Of a run from step 0; runtime/state/adopt.c judges one that resumes. */
static takt_status check_decay(const takt_config *config, takt_error *error)
{
    const takt_recipe *recipe = &config->recipe;
    uint64_t last = takt_config_last_step(config, 0, NULL);
    if (config->evaluates_only || last == UINT64_MAX || !takt_recipe_ends_before(recipe, last)) {
        return TAKT_OK;
    }
    return takt_fail(error, TAKT_INVALID,
                     "this run takes %" PRIu64 " steps, and from --decay-steps %" PRIu64
                     " on the rate is 0, so later steps would learn nothing; give --decay-steps "
                     "%" PRIu64 ", or a --min-lr above 0",
                     last, recipe->decay_steps, last);
}

static takt_status begin_filling(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_checkpointer *checkpointer = &rank->checkpointer;
    takt_recipe *recipe = &rank->config.recipe;
    if (TAKT_WITH_CHECKPOINTS && checkpointer->folders.has_chosen && !rank->config.evaluates_only) {
        takt_inherit_recipe(checkpointer->loader.source->info, recipe);
    }
    complete_recipe(&rank->config, checkpointer->folders.start.model_folder != NULL);
    takt_status status = takt_recipe_check(recipe, error);
    if (status == TAKT_OK && !checkpointer->folders.has_chosen) {
        status = check_decay(&rank->config, error);
    }
    return status == TAKT_OK ? go_on(self, FILLED, TAKT_REQUEST_LOAD) : status;
}

static takt_status follow_choice(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const char *folder = rank->config.checkpoint_folder;
    takt_checkpointer *checkpointer = &rank->checkpointer;
    checkpointer->folders.has_chosen = rank->ballot.votes[0].reply.has_chosen;
    checkpointer->folders.chosen = rank->ballot.votes[0].reply.chosen;
    checkpointer->folders.store_name = rank->ballot.votes[0].reply.store_name;
    if (rank->round == CHOICE_AFTER_DAMAGE) {
        /* The message still names the damage that was found last. */
        if (!checkpointer->folders.has_chosen) {
            takt_error_append(error, "; no checkpoint in %s is whole, and nothing was changed",
                              folder);
            return TAKT_DAMAGED;
        }
        takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE, "%s; trying step %" PRIu64 " instead",
                        error->message, checkpointer->folders.chosen.step);
    }
    if (checkpointer->folders.has_chosen) {
        return go_on(self, VERDICT, TAKT_REQUEST_VERIFY);
    }
    if (checkpointer->folders.start.resume) {
        takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE,
                        "there is no checkpoint in %s yet, so training starts at step 1", folder);
    }
    return begin_filling(self, error);
}

static takt_status follow_verdict(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_vote *damage = takt_ballot_setback(&rank->ballot);
    if (!damage) {
        return begin_filling(self, error);
    }
    takt_error_set(error, TAKT_DAMAGED, "%s", damage->notice);
    return rank->checkpointer.folders.start.resume_step > 0
               ? TAKT_DAMAGED
               : go_on(self, CHOICE_AFTER_DAMAGE, TAKT_REQUEST_CHOOSE);
}

static takt_status adopt_position(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_checkpoint_info *info = rank->checkpointer.info;
    /* The files were verified before they were read; this covers the reading. */
    takt_digests read = takt_ballot_digests(&rank->ballot);
    bool differs = rank->config.evaluates_only ? read.weights != info->weights_digest
                                               : read.state != info->state_digest;
    if (differs && rank->checkpointer.folders.start.changes & TAKT_CHANGE_MODEL) {
        return takt_fail(error, TAKT_INVALID,
                         "step %" PRIu64 " in %s has weights that this model lacks; --allow-change "
                         "model covers its settings, not its tensors, so go back to its shape",
                         info->steps, rank->config.checkpoint_folder);
    }
    if (differs) {
        return takt_fail(error, TAKT_DAMAGED,
                         "the state read from step %" PRIu64 " in %s is not the state that was "
                         "saved; check the disk, or choose another --resume-step",
                         info->steps, rank->config.checkpoint_folder);
    }
    takt_position *position = &rank->position;
    *position = (takt_position){
        .steps = info->steps,
        .tokens = info->tokens,
        .sequences = info->sequences,
        .skipped_steps = info->skipped_steps,
        .recent_skip_count = info->recent_skip_count,
        .loss = info->loss,
        .origin_digest = info->origin_digest,
        .validation = info->validation,
    };
    memcpy(position->recent_skips, info->recent_skips, sizeof position->recent_skips);
    memcpy(position->cursor, info->cursor, info->cursor_bytes);
    takt_saver *saver = self->stepper->saver;
    saver->has_begun = true;
    saver->resumed_step = saver->step = saver->durable_step = info->steps;
    return TAKT_OK;
}

static takt_status finish_load(takt_loading *self)
{
    const takt_position *position = &self->rank->position;
    self->is_done = true;
    self->stepper->saver->last_step =
        takt_config_last_step(&self->rank->config, position->steps, position->cursor);
    self->stepper->saver->began_ns = takt_clock_ns();
    takt_step_request_data(self->stepper);
    return TAKT_OK;
}

/* Only now that nothing else can refuse the run is its folder changed. */
static takt_status settle(takt_loading *self)
{
    takt_rank *rank = self->rank;
    return rank->checkpointer.folders.store.open ? go_on(self, SETTLED, TAKT_REQUEST_SETTLE)
                                                 : finish_load(self);
}

static takt_status follow_filling(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_checkpointer *checkpointer = &rank->checkpointer;
    self->stepper->saver->digest = rank->position.origin_digest =
        takt_ballot_digests(&rank->ballot).weights;
    takt_status status = checkpointer->folders.has_chosen ? adopt_position(self, error) : TAKT_OK;
    /* A load does not go over the weights that stay in files, which only adapters' digests omit,
     * and a replay's digest is of the moments too. */
    bool is_partial = (rank->files && rank->config.lora.rank == 0) || rank->config.replays;
    self->stepper->saver->digest_step = is_partial ? UINT64_MAX : rank->position.steps;
    if (status != TAKT_OK) {
        return status;
    }
    bool compares = checkpointer->folders.has_chosen && takt_loader_origin(&checkpointer->loader) &&
                    rank->position.origin_digest != 0 && !rank->config.evaluates_only;
    return compares ? go_on(self, MODEL_DIGESTED, TAKT_REQUEST_DIGEST_MODEL) : settle(self);
}

/* A model that is gone is no other model, and an export of the checkpoint is none either. */
static takt_status compare_model(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    uint64_t digest = takt_ballot_digests(&rank->ballot).weights;
    if (takt_ballot_setback(&rank->ballot) || digest == rank->position.origin_digest ||
        digest == self->stepper->saver->digest) {
        return settle(self);
    }
    const char *kind = rank->config.lora.rank > 0 ? "adapter" : "model";
    const char *flag = rank->config.lora.rank > 0 ? "--adapter" : "--model";
    takt_error_set(error, TAKT_INVALID,
                   "the checkpoint of step %" PRIu64 " in %s was trained from another %s: its "
                   "weights were not those of %s %s",
                   rank->position.steps, rank->config.checkpoint_folder, kind,
                   takt_named(flag).text, takt_loader_origin(&rank->checkpointer.loader));
    if (rank->checkpointer.folders.start.changes & TAKT_CHANGE_MODEL) {
        takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE,
                        "%s; training goes on from the checkpoint's", error->message);
        return settle(self);
    }
    takt_error_append(error,
                      "; to start from that %s choose another --checkpoint-dir, and to go "
                      "on from the checkpoint leave %s out",
                      kind, takt_named(flag).text);
    return TAKT_INVALID;
}

takt_status takt_load_conclude(takt_loading *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    switch (rank->round) {
    case SETTINGS: {
        takt_status status = compare_settings(self, error);
        if (status != TAKT_OK) {
            return status;
        }
        if (takt_board_has_device() && !self->runs_dry) {
            self->runs_dry = true;
            return TAKT_PENDING;
        }
        return rank->config.checkpoint_folder ? go_on(self, CHOICE, TAKT_REQUEST_CHOOSE)
                                              : begin_filling(self, error);
    }
    case VERDICT:
        return follow_verdict(self, error);
    case FILLED:
        return follow_filling(self, error);
    case MODEL_DIGESTED:
        return compare_model(self, error);
    case SETTLED:
        if (rank->checkpointer.folders.has_chosen) {
            rank->position.validation = rank->ballot.votes[0].reply.validation;
        }
        if (TAKT_WITH_CHECKPOINTS) {
            takt_saver_note_folder(self->stepper->saver);
        }
        return finish_load(self);
    default:
        return follow_choice(self, error);
    }
}
