#include "io/tensors/peft_config.h"

#include "arena/size.h"
#include "io/format/lora.h"

/* These are read below, or say nothing about the result once the adapter has its weights, or count
 * only with another key that is refused. Any other must be unset. */
static const char known_keys[][24] = {
    "peft_type",         "r",
    "lora_alpha",        "use_rslora",
    "target_modules",    "target_parameters",
    "rank_pattern",      "alpha_pattern",
    "task_type",         "lora_dropout",
    "init_lora_weights", "base_model_name_or_path",
    "revision",          "auto_mapping",
    "peft_version",      "inference_mode",
    "runtime_config",    "fan_in_fan_out",
    "megatron_core",     "qalora_group_size",
    "layers_pattern",    "loftq_config",
    "eva_config",        "corda_config",
};

/* The others, such as PiSSA's, also change the model's own weights. */
static const char plain_starts[][24] = {"gaussian", "orthogonal", "eva"};

static bool is_among(takt_json value, const char (*words)[24], size_t count)
{
    while (count > 0 && !takt_json_equals(value, words[count - 1])) {
        count--;
    }
    return count > 0;
}

static bool is_unset(takt_json value)
{
    bool flag = true;
    return !takt_json_is_set(value) || (value.kind >= TAKT_JSON_ARRAY && value.count == 0) ||
           (takt_json_boolean(value, &flag) && !flag) || takt_json_equals(value, "none");
}

static takt_status refuse(takt_json config, const char *key, const char *remedy, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID, "\"%s\" is %s; %s", key,
                     takt_json_words(takt_json_member(config, key)).text, remedy);
}

#define NOT_BUILT "takt builds only plain LoRA, so merge it with PEFT's merge_and_unload"

static takt_status check_kind(takt_json config, bool trains, takt_error *error)
{
    takt_json task = takt_json_member(config, "task_type");
    takt_json start = takt_json_member(config, "init_lora_weights");
    if (!takt_json_equals(takt_json_member(config, "peft_type"), "LORA")) {
        return refuse(config, "peft_type", NOT_BUILT, error);
    }
    if (takt_json_is_set(task) && !takt_json_equals(task, "CAUSAL_LM")) {
        return refuse(config, "task_type", "use an adapter for \"CAUSAL_LM\"", error);
    }
    if (start.kind > TAKT_JSON_BOOLEAN &&
        !is_among(start, plain_starts, TAKT_COUNT_OF(plain_starts))) {
        return refuse(config, "init_lora_weights",
                      "that changes the model's own weights too, so have PEFT convert the adapter "
                      "to plain LoRA, or merge it",
                      error);
    }
    for (takt_json key = takt_json_first(config); key.kind; key = takt_json_next(key)) {
        bool spares_tower = takt_json_equals(key, "exclude_modules") &&
                            takt_json_equals(takt_json_value(key), TAKT_PEFT_TOWER);
        if (!is_unset(takt_json_value(key)) && !spares_tower &&
            !is_among(key, known_keys, TAKT_COUNT_OF(known_keys))) {
            return takt_fail(error, TAKT_INVALID, "%s is %s; " NOT_BUILT, takt_json_words(key).text,
                             takt_json_words(takt_json_value(key)).text);
        }
    }
    takt_json dropout = takt_json_member(config, "lora_dropout");
    double rate = 1;
    if (trains && takt_json_is_set(dropout) && !(takt_json_double(dropout, &rate) && rate == 0)) {
        return refuse(config, "lora_dropout",
                      "takt trains adapters without dropout, so set it to 0 to go on", error);
    }
    return TAKT_OK;
}

static bool names_modules(takt_json targets)
{
    bool good = targets.kind == TAKT_JSON_ARRAY;
    for (takt_json at = takt_json_first(targets); good && at.kind; at = takt_json_next(at)) {
        good = at.kind == TAKT_JSON_STRING;
    }
    return good || !takt_json_is_set(targets) || takt_json_equals(targets, TAKT_LORA_ALL);
}

/* PEFT doubles both for the adapter that the experts' gate and up share. */
static bool only_doubles(takt_json pattern, double usual)
{
    takt_json key = takt_json_first(pattern);
    double value = 0;
    return is_unset(pattern) ||
           (pattern.kind == TAKT_JSON_OBJECT && pattern.count == 1 &&
            (takt_json_equals(key, TAKT_PEFT_DOUBLED) ||
             takt_json_equals(key, TAKT_LORA_GATE_UP)) &&
            takt_json_double(takt_json_value(key), &value) && value == 2 * usual);
}

static takt_status check_patterns(takt_json config, const takt_lora_record *record,
                                  takt_error *error)
{
    takt_json ranks = takt_json_member(config, "rank_pattern");
    takt_json alphas = takt_json_member(config, "alpha_pattern");
    takt_json parameters = takt_json_member(config, "target_parameters");
    if (!is_unset(parameters) &&
        (parameters.kind != TAKT_JSON_ARRAY || !names_modules(parameters))) {
        return refuse(config, "target_parameters", "list the names, as in [\"down_proj\"]", error);
    }
    if (!only_doubles(ranks, record->rank) ||
        (!is_unset(ranks) && (is_unset(alphas) || is_unset(parameters)))) {
        return refuse(config, "rank_pattern", NOT_BUILT, error);
    }
    if (!only_doubles(alphas, record->alpha) || is_unset(ranks) != is_unset(alphas)) {
        return refuse(config, "alpha_pattern", NOT_BUILT, error);
    }
    return TAKT_OK;
}

takt_status takt_peft_config_read(takt_json config, bool trains, takt_lora_record *record,
                                  takt_error *error)
{
    _Static_assert(TAKT_LORA_MAX_RANK == 4096, "see the message");
    takt_status status = check_kind(config, trains, error);
    if (status != TAKT_OK) {
        return status;
    }
    /* PEFT's defaults. */
    *record = (takt_lora_record){.rank = 8, .alpha = 8};
    takt_json rank = takt_json_member(config, "r");
    takt_json alpha = takt_json_member(config, "lora_alpha");
    takt_json rslora = takt_json_member(config, "use_rslora");
    if (rank.kind && (!takt_json_unsigned32(rank, &record->rank) || record->rank == 0 ||
                      record->rank > TAKT_LORA_MAX_RANK)) {
        return refuse(config, "r", "use a rank of 1 to 4096", error);
    }
    if (alpha.kind && (!takt_json_double(alpha, &record->alpha) || record->alpha < 1e-30 ||
                       record->alpha >= 3.4e38)) {
        return refuse(config, "lora_alpha", "use a number above 0 that fp32 holds", error);
    }
    if (takt_json_is_set(rslora) && !takt_json_boolean(rslora, &record->is_rslora)) {
        return refuse(config, "use_rslora", "use true or false", error);
    }
    if (!names_modules(takt_json_member(config, "target_modules"))) {
        return refuse(config, "target_modules",
                      "takt runs no regular expression there, so list the names, as in "
                      "[\"q_proj\", \"v_proj\"]",
                      error);
    }
    return check_patterns(config, record, error);
}
