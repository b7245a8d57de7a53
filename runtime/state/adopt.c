#include "runtime/state/adopt.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/format/json.h"
#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/model/recipe.h"
#include "runtime/model/settings.h"

static_assert(TAKT_MODEL_SETTINGS <= TAKT_CHECKPOINT_MAX_SETTINGS, "a manifest holds them all");
static_assert(TAKT_CURSOR_BYTES == TAKT_CHECKPOINT_CURSOR_BYTES, "a manifest holds the cursor");

static void copy_settings(takt_checkpoint_settings *to, const takt_setting *from, uint32_t count)
{
    to->count = count;
    for (uint32_t i = 0; i < count; i++) {
        (void)snprintf(to->items[i].name, sizeof to->items[i].name, "%.31s", from[i].name);
        (void)snprintf(to->items[i].value, sizeof to->items[i].value, "%.31s", from[i].value);
    }
}

static void copy_text(char *to, size_t bytes, const char *from)
{
    (void)snprintf(to, bytes, "%s", from ? from : "");
}

void takt_describe_run(const takt_config *config, takt_checkpoint_info *info)
{
    takt_setting listed[TAKT_LISTED_SETTINGS];
    copy_settings(&info->recipe, listed, takt_settings_list(config, TAKT_USE_RECIPE, listed));
    copy_settings(&info->options, listed, takt_settings_list(config, TAKT_USE_SAVED, listed));
    copy_settings(&info->model, config->model.settings, config->model.setting_count);
    copy_text(info->data_identity, sizeof info->data_identity, config->data.identity);
    copy_text(info->data_name, sizeof info->data_name, config->data.name);
    copy_text(info->config, sizeof info->config, config->model.config_json);
    info->lora.rank = config->lora.rank;
    info->lora.alpha = config->lora.alpha;
    info->lora.is_rslora = config->lora.is_rslora;
    copy_text(info->lora.targets, sizeof info->lora.targets, config->lora.targets);
    copy_text(info->arguments, sizeof info->arguments, config->arguments);
    info->dp = config->dp;
    info->pp = config->pp;
    info->sp = config->sp;
    info->tp = config->tp;
}

static const char *value_of(const takt_checkpoint_settings *settings, const char *name)
{
    for (uint32_t i = 0; i < settings->count; i++) {
        if (strcmp(settings->items[i].name, name) == 0) {
            return settings->items[i].value;
        }
    }
    return "not set";
}

void takt_inherit_recipe(const takt_checkpoint_info *info, takt_recipe *recipe)
{
    const takt_checkpoint_settings *saved = &info->recipe;
    char text[128];
    _Alignas(max_align_t) unsigned char memory[512];
    takt_arena scratch = takt_arena_over(memory, sizeof memory);
    takt_json object;
    takt_error ignored;
    /* Unlike strtod, the JSON reader heeds no locale. */
    (void)snprintf(text, sizeof text, "{\"rate\": %s}", value_of(saved, "--lr"));
    if (recipe->learning_rate == TAKT_AUTO_RATE &&
        takt_json_parse(text, strlen(text), &scratch, &object, &ignored) == TAKT_OK) {
        (void)takt_json_double(takt_json_member(object, "rate"), &recipe->learning_rate);
    }
    if (recipe->warmup_steps == TAKT_AUTO_WARMUP) {
        recipe->warmup_steps = strtoull(value_of(saved, "--warmup"), NULL, 10);
    }
    if (recipe->decay_steps == TAKT_DECAY_TO_END) {
        recipe->decay_steps = strtoull(value_of(saved, "--decay-steps"), NULL, 10);
    }
}

/* Makes the message a list of the settings that differ, and returns whether any does. */
static bool list_differences(const takt_checkpoint_settings *saved,
                             const takt_checkpoint_settings *now, takt_error *error)
{
    error->message[0] = '\0';
    for (uint32_t i = 0; i < saved->count + now->count; i++) {
        bool is_saved = i < saved->count;
        const char *name = is_saved ? saved->items[i].name : now->items[i - saved->count].name;
        const char *was = value_of(saved, name);
        if (strcmp(was, value_of(now, name)) != 0 && (is_saved || strcmp(was, "not set") == 0)) {
            takt_error_append(error, "%s %s was %s and is now %s", error->message[0] ? "," : "",
                              takt_named(name).text, was, value_of(now, name));
        }
    }
    return error->message[0] != '\0';
}

/* Refuses a change, or if the user has said that it is meant, gives notice of it. */
static takt_status judge_change(const takt_adoption *adoption, uint32_t change, const char *word,
                                takt_error *error)
{
    takt_error_prefix(error, "the checkpoint of step %" PRIu64 " in %s was trained with %s %s:",
                      adoption->saved->steps, adoption->folder,
                      change == TAKT_CHANGE_DATA ? "other" : "another", word);
    if (adoption->changes & change) {
        takt_log_format(adoption->log, TAKT_LOG_NOTICE, "%s", error->message);
        return TAKT_OK;
    }
    if (adoption->config->replays) {
        takt_error_append(error, "; a replay needs the same");
        return TAKT_INVALID;
    }
    takt_error_append(error, "; go back to that, or add --allow-change %s if it is meant", word);
    return TAKT_INVALID;
}

/* Moves adoption->now's cursor to where this run's data goes on, and says why if that is a
 * change.
 */
static takt_data_fit fit_data(const takt_adoption *adoption, const takt_checkpoint_info *saved,
                              takt_error *error)
{
    const takt_data *data = &adoption->config->data;
    takt_checkpoint_info *now = adoption->now;
    takt_data_past past = {
        .identity = saved->data_identity,
        .length = (uint32_t)strtoul(value_of(&saved->recipe, "--seq"), NULL, 10),
        .has_other_seed =
            strcmp(value_of(&saved->recipe, "--seed"), value_of(&now->recipe, "--seed")) != 0,
        .cursor = now->cursor,
    };
    takt_data_fit fit = data->resume ? data->resume(data->resume_context, &past)
                        : strcmp(past.identity, now->data_identity) == 0 ? TAKT_DATA_SAME
                                                                         : TAKT_DATA_OTHER;
    if (fit == TAKT_DATA_REORDERED) {
        takt_error_set(error, TAKT_INVALID,
                       " this --seq and --seed put %s into another order, which can only start "
                       "a new epoch",
                       now->data_name);
    } else if (fit != TAKT_DATA_SAME) {
        takt_error_set(error, TAKT_INVALID, " --data was %s (%s) and is now %s (%s)",
                       saved->data_name, saved->data_identity, now->data_name, now->data_identity);
        memset(now->cursor, 0, sizeof now->cursor);
    }
    return fit;
}

/* A run that was cut short may always be finished as it was meant. */
static bool finishes(const takt_config *config, const takt_checkpoint_info *saved, uint64_t last)
{
    uint64_t decay = config->recipe.decay_steps;
    if (last == UINT64_MAX) {
        return saved->steps < decay;
    }
    if (saved->last_step != 0 && saved->last_step != UINT64_MAX) {
        return last <= saved->last_step;
    }
    /* It did not say where it meant to end. */
    return config->more_steps > 0 ? saved->steps + 1 < decay : saved->steps != decay;
}

static takt_status check_length(const takt_adoption *adoption, const takt_checkpoint_info *saved,
                                bool has_changed, takt_error *error)
{
    const takt_recipe *recipe = &adoption->config->recipe;
    uint64_t last = takt_config_last_step(adoption->config, saved->steps, adoption->now->cursor);
    if (last <= saved->steps && has_changed && adoption->config->data.steps_left) {
        return takt_fail(error, TAKT_INVALID,
                         "the checkpoint in %s has had all of its --epochs, which count from the "
                         "start of training on this data, so nothing would be trained with what "
                         "has changed; give more",
                         adoption->folder);
    }
    if (last <= saved->steps && has_changed) {
        return takt_fail(error, TAKT_INVALID,
                         "the checkpoint in %s is at step %" PRIu64 " and --steps %" PRIu64
                         " counts from the start of training, so nothing would be trained with "
                         "what has changed; give --more-steps",
                         adoption->folder, saved->steps, last);
    }
    if (last > saved->steps && takt_recipe_ends_before(recipe, last) &&
        !finishes(adoption->config, saved, last)) {
        return takt_fail(
            error, TAKT_INVALID,
            "the checkpoint in %s is at step %" PRIu64 ", and from --decay-steps %" PRIu64
            " on the rate is 0, so later steps would learn nothing; stop there, or give "
            "a later --decay-steps or a --min-lr, with --allow-change recipe",
            adoption->folder, saved->steps, recipe->decay_steps);
    }
    return TAKT_OK;
}

takt_status takt_adopt(const takt_adoption *adoption, takt_error *error)
{
    const takt_checkpoint_info *saved = adoption->saved;
    takt_checkpoint_info *now = adoption->now;
    *now = *saved;
    takt_describe_run(adoption->config, now);
    takt_status status = list_differences(&saved->model, &now->model, error)
                             ? judge_change(adoption, TAKT_CHANGE_MODEL, "model", error)
                             : TAKT_OK;
    if (status != TAKT_OK || adoption->config->evaluates_only) {
        return status;
    }
    takt_data_fit fit = fit_data(adoption, saved, error);
    if (fit != TAKT_DATA_SAME) {
        status = judge_change(adoption, TAKT_CHANGE_DATA, "data", error);
    }
    bool has_other_recipe =
        status == TAKT_OK && list_differences(&saved->recipe, &now->recipe, error);
    if (has_other_recipe) {
        status = judge_change(adoption, TAKT_CHANGE_RECIPE, "recipe", error);
    }
    return status == TAKT_OK && !adoption->config->replays
               ? check_length(adoption, saved, fit != TAKT_DATA_SAME || has_other_recipe, error)
               : status;
}
