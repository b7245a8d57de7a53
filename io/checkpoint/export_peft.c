#include "io/checkpoint/export_peft.h"

#include <stdio.h>
#include <string.h>

#include "io/tensors/peft_config.h"

/* Without a fraction if it is whole. */
static takt_words number_of(double value)
{
    takt_words number = takt_json_number(value);
    if (value >= 1 && value < UINT32_MAX && value == (uint32_t)value) {
        (void)snprintf(number.text, sizeof number.text, "%u", (uint32_t)value);
    }
    return number;
}

static void write_name(takt_text *text, const char **separator, takt_lora_name target)
{
    char name[TAKT_TENSOR_NAME_BYTES];
    (void)snprintf(name, sizeof name, "%.*s", (int)target.length, target.text);
    takt_text_format(text, "%s", *separator);
    takt_text_json(text, name);
    *separator = ", ";
}

/* PEFT's own "all-linear" would depend on the model's class, so the modules are named. */
static void write_targets(const takt_adapted *self, takt_text *text)
{
    char modules[TAKT_LORA_TARGETS_BYTES];
    const char *list = self->lora.targets;
    if (takt_lora_lists(list, takt_lora_name_of(TAKT_LORA_ALL)) &&
        takt_peft_list_modules(self->adapter, modules)) {
        list = modules;
    }
    const char *separator = "";
    for (takt_lora_name target = {0}; takt_lora_next(list, &target);) {
        if (takt_peft_has_target(self->adapter, target) || takt_lora_is(target, TAKT_LORA_ALL)) {
            write_name(text, &separator, target);
        }
    }
}

/* As much of the experts' name as the most exact of the targets spells. */
static takt_lora_name spelt_part(const char *targets, takt_lora_name experts)
{
    takt_lora_name longest = takt_lora_last(experts);
    for (takt_lora_name target = {0}; takt_lora_next(targets, &target);) {
        takt_lora_name start = takt_lora_parent(target);
        longest =
            start.length > longest.length && takt_lora_matches(start, experts) ? start : longest;
    }
    return longest;
}

/* To PEFT the experts are parameters, not modules. */
static void write_experts(const takt_adapted *self, takt_text *text)
{
    char listed[2 * TAKT_LORA_TARGETS_BYTES + 64] = "";
    takt_lora widest = self->lora;
    for (takt_peft_pair pair = {0}; takt_peft_next(self->adapter, &pair);) {
        if (!takt_lora_is_of_experts(pair.module)) {
            continue;
        }
        takt_lora own = takt_lora_of_module(self->lora, pair.module);
        widest = own.rank > widest.rank ? own : widest;
        takt_lora_name start = spelt_part(self->lora.targets, takt_lora_parent(pair.module));
        bool is_down = takt_lora_is(takt_lora_last(pair.module), TAKT_LORA_DOWN);
        char name[TAKT_TENSOR_NAME_BYTES];
        (void)snprintf(name, sizeof name, "%.*s.%s", (int)start.length, start.text,
                       is_down ? TAKT_LORA_DOWN : TAKT_LORA_GATE_UP);
        (void)takt_lora_add(listed, sizeof listed, takt_lora_name_of(name));
    }
    const char *separator = "  \"target_parameters\": [";
    for (takt_lora_name target = {0}; takt_lora_next(listed, &target);) {
        write_name(text, &separator, target);
    }
    takt_text_format(text, "%s", listed[0] ? "],\n" : "");
    for (int i = 0; widest.rank > self->lora.rank && i < 2; i++) {
        takt_text_format(text, "  \"%s_pattern\": {", i ? "alpha" : "rank");
        takt_text_json(text, TAKT_PEFT_DOUBLED);
        takt_text_format(text, ": %s},\n", number_of(i ? widest.alpha : widest.rank).text);
    }
}

static bool is_nested(const takt_adapted *self)
{
    takt_peft_pair pair = {0};
    while (takt_peft_next(self->adapter, &pair)) {
        if (strncmp(pair.module.text, TAKT_NESTED_PREFIX, strlen(TAKT_NESTED_PREFIX)) == 0) {
            return true;
        }
    }
    return false;
}

/* But for those of experts and of nested models, only keys that every release of PEFT since 0.8
 * knows. */
void takt_export_peft_write(const void *context, takt_text *text)
{
    const takt_adapted *self = context;
    const takt_lora *lora = &self->lora;
    takt_text_format(text, "{\n  \"peft_type\": \"LORA\",\n  \"task_type\": %s,\n",
                     self->adapter->info->config[0] ? "\"CAUSAL_LM\"" : "null");
    takt_text_format(text, "  \"base_model_name_or_path\": ");
    takt_text_json(text, self->model->path);
    takt_text_format(text,
                     ",\n  \"r\": %u,\n  \"lora_alpha\": %s,\n  \"use_rslora\": %s,\n"
                     "  \"target_modules\": [",
                     lora->rank, number_of(lora->alpha).text, lora->is_rslora ? "true" : "false");
    write_targets(self, text);
    takt_text_format(text, "],\n");
    write_experts(self, text);
    if (is_nested(self)) {
        takt_text_format(text, "  \"exclude_modules\": \"" TAKT_PEFT_TOWER "\",\n");
    }
    takt_text_format(text, "  \"lora_dropout\": 0.0,\n  \"bias\": \"none\",\n"
                           "  \"inference_mode\": true\n}\n");
}
