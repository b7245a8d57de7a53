#include "io/checkpoint/export_peft.h"

#include <stdio.h>

/* PEFT's own "all-linear" would depend on the model's class, so the modules are named. */
static void write_targets(const takt_adapted *self, takt_text *text)
{
    char modules[TAKT_LORA_TARGETS_BYTES];
    const char *list = self->lora.targets;
    takt_lora_name all = {TAKT_LORA_ALL, sizeof TAKT_LORA_ALL - 1};
    if (takt_lora_lists(list, all) && takt_peft_list_modules(self->adapter, modules)) {
        list = modules;
    }
    const char *separator = "";
    for (takt_lora_name target = {0}; takt_lora_next(list, &target); separator = ", ") {
        char name[TAKT_TENSOR_NAME_BYTES];
        (void)snprintf(name, sizeof name, "%.*s", (int)target.length, target.text);
        takt_text_format(text, "%s", separator);
        takt_text_json(text, name);
    }
}

/* Only keys that every release of PEFT since 0.8 knows. */
void takt_export_peft_write(const void *context, takt_text *text)
{
    const takt_adapted *self = context;
    const takt_lora *lora = &self->lora;
    takt_words alpha = takt_json_number(lora->alpha);
    if (lora->alpha >= 1 && lora->alpha < UINT32_MAX && lora->alpha == (uint32_t)lora->alpha) {
        (void)snprintf(alpha.text, sizeof alpha.text, "%u", (uint32_t)lora->alpha);
    }
    takt_text_format(text, "{\n  \"peft_type\": \"LORA\",\n  \"task_type\": %s,\n",
                     self->adapter->info->config[0] ? "\"CAUSAL_LM\"" : "null");
    takt_text_format(text, "  \"base_model_name_or_path\": ");
    takt_text_json(text, self->model->path);
    takt_text_format(text,
                     ",\n  \"r\": %u,\n  \"lora_alpha\": %s,\n  \"use_rslora\": %s,\n"
                     "  \"target_modules\": [",
                     lora->rank, alpha.text, lora->is_rslora ? "true" : "false");
    write_targets(self, text);
    takt_text_format(text, "],\n  \"lora_dropout\": 0.0,\n  \"bias\": \"none\",\n"
                           "  \"inference_mode\": true\n}\n");
}
