#include "io/tensors/peft_experts.h"

#include <stdio.h>
#include <string.h>

#define INNER "base_layer"

enum {
    SUFFIX_BYTES = sizeof TAKT_LORA_A - 1
};

/* A factor's name without its suffix. */
static takt_lora_name stem_of(const char *name)
{
    size_t length = strlen(name);
    const char *suffix = name + takt_excess(length, SUFFIX_BYTES);
    bool is_factor = strcmp(suffix, TAKT_LORA_A) == 0 || strcmp(suffix, TAKT_LORA_B) == 0;
    return (takt_lora_name){name, is_factor ? length - SUFFIX_BYTES : 0};
}

/* `leaf` may be empty. */
static takt_peft_name join(takt_lora_name start, const char *leaf, const char *suffix)
{
    takt_peft_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s%s%s", (int)start.length, start.text,
                   leaf[0] ? "." : "", leaf, suffix);
    return name;
}

static bool add_target(char *targets, takt_lora_name start, const char *leaf)
{
    takt_peft_name name = join(start, leaf, "");
    return takt_lora_add(targets, TAKT_LORA_TARGETS_BYTES, takt_lora_name_of(name.text));
}

bool takt_peft_adopt_parameters(takt_source *source, takt_json config,
                                char targets[TAKT_LORA_TARGETS_BYTES])
{
    const bool doubles = takt_json_member(config, "rank_pattern").count > 0;
    const char *gate = doubles ? TAKT_LORA_GATE : TAKT_LORA_GATE_UP;
    bool has_gate = false;
    bool fits = true;
    takt_json given = takt_json_member(config, "target_parameters");
    for (takt_json at = takt_json_first(given); at.kind; at = takt_json_next(at)) {
        char text[TAKT_TENSOR_NAME_BYTES] = "";
        (void)takt_json_string(at, text, sizeof text);
        takt_lora_name target = takt_lora_module_of(text);
        takt_lora_name start = takt_lora_parent(target);
        start = start.length > 0 ? start : takt_lora_name_of(TAKT_LORA_EXPERTS);
        if (target.length < strlen(text)) {
            fits &= add_target(targets, target, "");
        } else if (takt_lora_is(takt_lora_last(target), TAKT_LORA_GATE_UP)) {
            has_gate = true;
            fits &= add_target(targets, start, gate) &&
                    (!doubles || add_target(targets, start, TAKT_LORA_UP));
        } else {
            fits &= add_target(targets, start, takt_lora_last(target).text);
        }
    }
    /* The inner ones keep their names until the outer ones have seen them. */
    for (int inner = 0; inner < 2; inner++) {
        for (takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
            takt_lora_name stem = stem_of(tensor->name);
            takt_lora_name module = inner ? takt_lora_parent(stem) : stem;
            const char *suffix = tensor->name + stem.length;
            if (!takt_lora_matches(
                    takt_lora_name_of(inner ? TAKT_LORA_EXPERTS "." INNER : TAKT_LORA_EXPERTS),
                    stem)) {
                continue;
            }
            bool is_gate =
                inner || (has_gate && !takt_source_has(source, join(module, INNER, suffix).text));
            takt_peft_name name = join(module, is_gate ? gate : TAKT_LORA_DOWN, suffix);
            if (strlen(name.text) < TAKT_RENAMED_BYTES && !takt_source_has(source, name.text)) {
                takt_catalog_rename(&source->catalog, tensor, name.text);
            }
        }
    }
    return fits;
}

takt_peft_name takt_peft_name_of(const takt_source *source, const char *name)
{
    takt_lora_name stem = stem_of(name);
    if (!takt_lora_is_of_experts(stem)) {
        return join(takt_lora_name_of(name), "", "");
    }
    takt_lora_name module = takt_lora_parent(stem);
    const char *suffix = name + stem.length;
    bool is_inner = !takt_lora_is(takt_lora_last(stem), TAKT_LORA_DOWN) &&
                    takt_source_has(source, join(module, TAKT_LORA_DOWN, suffix).text);
    return join(module, is_inner ? INNER : "", suffix);
}
