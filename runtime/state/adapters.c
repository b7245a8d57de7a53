#include "runtime/state/adapters.h"

static takt_status refuse_setting(const takt_source *source, const char *flag, double was,
                                  double is, takt_error *error)
{
    takt_error_set(error, TAKT_INVALID, "%s was trained with %s %s, and it is now %s; ",
                   source->folder, takt_named(flag).text, takt_setting_of("", was).value,
                   takt_setting_of("", is).value);
    takt_error_append(error, "go back to that");
    return TAKT_INVALID;
}

static takt_status check_settings(const takt_source *source, const takt_lora_record *saved,
                                  const takt_lora *lora, takt_error *error)
{
    if (saved->rank == 0 && lora->rank > 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s was trained without --lora; to add adapters, export it and start "
                         "from that model",
                         source->folder);
    }
    if (saved->rank != lora->rank) {
        return refuse_setting(source, "--lora", saved->rank, lora->rank, error);
    }
    if (saved->alpha != lora->alpha) {
        return refuse_setting(source, "--lora-alpha", saved->alpha, lora->alpha, error);
    }
    return saved->is_rslora == lora->is_rslora
               ? TAKT_OK
               : refuse_setting(source, "--rslora", saved->is_rslora, lora->is_rslora, error);
}

static bool is_any(const char *name)
{
    (void)name;
    return true;
}

takt_status takt_adapters_check(takt_source *source, const takt_lora_record *saved,
                                const takt_lora *lora, const takt_program *program,
                                takt_error *error)
{
    takt_status status = check_settings(source, saved, lora, error);
    if (status != TAKT_OK || lora->rank == 0) {
        return status;
    }
    const char *name = NULL;
    for (uint32_t i = 0; status == TAKT_OK && !name && i < program->weight_count; i++) {
        const takt_weight_entry *weight = &program->weights[i];
        if (!weight->frozen && !takt_source_has(source, weight->name)) {
            name = weight->name;
        } else if (!weight->frozen) {
            status = takt_source_claim(source, weight->name, weight->shape.rows,
                                       weight->shape.columns, error);
        }
    }
    bool lacks = name != NULL;
    name = lacks ? name : takt_source_unclaimed(source, is_any);
    if (status != TAKT_OK || !name) {
        return status;
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s %s tensor %s, which is %s adapter of a linear map of this run; use the "
                     "model that it was made for, with --lora-targets %s",
                     source->folder, lacks ? "lacks" : "has", name, lacks ? "an" : "no",
                     saved->targets);
}
