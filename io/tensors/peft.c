#include "io/tensors/peft.h"

#include <stdio.h>
#include <string.h>

#include "io/format/json_file.h"
#include "io/tensors/peft_config.h"
#include "io/tensors/peft_experts.h"

enum {
    PREFIX_BYTES = sizeof TAKT_LORA_PREFIX - 1,
    SUFFIX_BYTES = sizeof TAKT_LORA_A - 1,
    KEY_BYTES = TAKT_TENSOR_NAME_BYTES + PREFIX_BYTES + SUFFIX_BYTES
};

static const takt_stored_tensor *find_factor(const takt_source *source, takt_lora_name module,
                                             const char *suffix)
{
    char name[KEY_BYTES];
    (void)snprintf(name, sizeof name, TAKT_LORA_PREFIX "%.*s%s", (int)module.length, module.text,
                   suffix);
    return takt_catalog_find(&source->catalog, name);
}

static takt_peft_pair pair_of(const takt_source *source, takt_lora_name module)
{
    takt_peft_pair pair = {module, find_factor(source, module, TAKT_LORA_A),
                           .b = find_factor(source, module, TAKT_LORA_B)};
    pair.module.text = pair.a ? pair.a->name + PREFIX_BYTES : NULL;
    pair.outputs = pair.b ? pair.b->shape.rows : 0;
    return pair.a && pair.b ? pair : (takt_peft_pair){0};
}

/* If its name were a factor's. */
static takt_peft_pair pair_around(const takt_source *source, const takt_stored_tensor *tensor)
{
    size_t length = strlen(tensor->name);
    return length > PREFIX_BYTES + SUFFIX_BYTES
               ? pair_of(source, (takt_lora_name){tensor->name + PREFIX_BYTES,
                                                  length - PREFIX_BYTES - SUFFIX_BYTES})
               : (takt_peft_pair){0};
}

bool takt_peft_is_paired(const takt_source *source, const takt_stored_tensor *tensor)
{
    takt_peft_pair pair = pair_around(source, tensor);
    return pair.a == tensor || pair.b == tensor;
}

bool takt_peft_next(const takt_source *source, takt_peft_pair *pair)
{
    const takt_stored_tensor *tensor = pair->a ? pair->a->next : source->catalog.first;
    for (; tensor; tensor = tensor->next) {
        *pair = pair_around(source, tensor);
        if (pair->a == tensor) {
            return true;
        }
    }
    return false;
}

/* transformers renames these as it loads them, and PEFT sees only the new names. */
static const char *name_in_memory(const takt_source *source, const char *weight,
                                  char renamed[KEY_BYTES])
{
    const size_t old = strlen(TAKT_OLD_NESTED_PREFIX);
    if (strncmp(weight, TAKT_OLD_NESTED_PREFIX, old) == 0) {
        (void)snprintf(renamed, KEY_BYTES, TAKT_NESTED_PREFIX "%s", weight + old);
        return renamed;
    }
    /* A text model that was saved without its tower is loaded as a plain one. */
    if (strncmp(weight, TAKT_NESTED_PREFIX, strlen(TAKT_NESTED_PREFIX)) == 0) {
        (void)snprintf(renamed, KEY_BYTES, "model.%s", weight + strlen(TAKT_NESTED_PREFIX));
        return pair_of(source, takt_lora_module_of(renamed)).a ? renamed : weight;
    }
    return strcmp(weight, "language_model." TAKT_HEAD_NAME) == 0 ? TAKT_HEAD_NAME : weight;
}

takt_peft_pair takt_peft_find(const takt_source *source, const char *weight)
{
    char renamed[KEY_BYTES];
    weight = name_in_memory(source, weight, renamed);
    takt_lora_name module = takt_lora_module_of(weight);
    if (!takt_lora_is_of_experts(module) || takt_lora_is(takt_lora_last(module), TAKT_LORA_DOWN)) {
        return pair_of(source, module);
    }
    takt_lora_name experts = takt_lora_parent(module);
    takt_peft_pair pair = {0};
    for (int i = 0; i < 2 && !pair.a; i++) {
        char name[KEY_BYTES];
        (void)snprintf(name, sizeof name, "%.*s.%s", (int)experts.length, experts.text,
                       i ? TAKT_LORA_GATE_UP : TAKT_LORA_GATE);
        pair = pair_of(source, takt_lora_name_of(name));
    }
    pair.outputs /= 2;
    pair.first_output = takt_lora_is(takt_lora_last(module), TAKT_LORA_UP) ? pair.outputs : 0;
    return pair;
}

takt_status takt_peft_read_b(takt_source *source, takt_peft_pair pair, uint32_t experts,
                             uint32_t expert, takt_rectangle part, float *values, takt_error *error)
{
    enum {
        RUN_VALUES = 4096
    };
    takt_rectangle all = {pair.first_output + part.row, part.rows, part.column * experts,
                          part.columns * experts};
    uint64_t total = takt_rectangle_elements(all);
    takt_status status = TAKT_OK;
    for (uint64_t at = expert; status == TAKT_OK && at < total;) {
        float run[RUN_VALUES];
        uint64_t count = takt_min(RUN_VALUES, total - at);
        status = takt_source_read(source, pair.b, TAKT_PLANE_WEIGHT, all, at, count, run, error);
        for (uint64_t i = 0; status == TAKT_OK && i < count; i += experts, at += experts) {
            *values++ = run[i];
        }
    }
    return status;
}

bool takt_peft_has_target(const takt_source *source, takt_lora_name target)
{
    for (takt_peft_pair pair = {0}; takt_peft_next(source, &pair);) {
        if (takt_lora_matches(target, pair.module) && !takt_lora_is_of_experts(pair.module)) {
            return true;
        }
    }
    return false;
}

bool takt_peft_list_modules(const takt_source *source, char targets[TAKT_LORA_TARGETS_BYTES])
{
    bool fits = true;
    targets[0] = '\0';
    for (takt_peft_pair pair = {0}; fits && takt_peft_next(source, &pair);) {
        fits = takt_lora_is_of_experts(pair.module) ||
               takt_lora_add(targets, TAKT_LORA_TARGETS_BYTES, takt_lora_last(pair.module));
    }
    return fits;
}

/* PEFT lets a target match nothing, and some of its releases list every module by its whole name.
 * Whatever is chosen here, a load checks that it gives the model exactly the file's adapters. */
static bool list_targets(takt_source *source, takt_json config, char *targets)
{
    char parameters[TAKT_LORA_TARGETS_BYTES] = "";
    bool has_room = takt_peft_adopt_parameters(source, config, parameters);
    takt_json given = takt_json_member(config, "target_modules");
    bool fits = given.kind == TAKT_JSON_ARRAY && given.count < TAKT_LORA_TARGETS_BYTES / 2;
    for (takt_json at = takt_json_first(given); fits && at.kind; at = takt_json_next(at)) {
        char text[TAKT_TENSOR_NAME_BYTES];
        if (takt_json_string(at, text, sizeof text)) {
            takt_lora_name target = {text, strlen(text)};
            fits = !takt_peft_has_target(source, target) ||
                   takt_lora_add(targets, TAKT_LORA_TARGETS_BYTES, target);
        }
    }
    has_room &= fits || takt_peft_list_modules(source, targets);
    for (takt_lora_name target = {0}; takt_lora_next(parameters, &target);) {
        has_room &= takt_lora_add(targets, TAKT_LORA_TARGETS_BYTES, target);
    }
    return has_room && takt_lora_next(targets, &(takt_lora_name){0});
}

static takt_status require_file(const takt_source *source, const char *name, takt_error *error)
{
    bool exists = false;
    takt_status status = takt_access_exists(source->disk, source->folder, name, &exists, error);
    if (status != TAKT_OK || exists) {
        return status;
    }
    (void)takt_access_exists(source->disk, source->folder, "adapter_model.bin", &exists, error);
    return takt_fail(error, TAKT_INVALID, "%s %s holds no %s; %s", takt_named("--adapter").text,
                     source->folder, name,
                     exists ? "takt reads only safetensors, so have PEFT save it again"
                            : "name a folder that PEFT or `takt export` wrote");
}

static takt_status open_peft(takt_source *source, bool trains, takt_lora_record *record,
                             takt_arena *scratch, takt_error *error)
{
    takt_input input = {source->disk, source->folder, .name = TAKT_ADAPTER_NAME};
    takt_json config = {0};
    takt_status status = require_file(source, TAKT_ADAPTER_NAME, error);
    status = status == TAKT_OK ? takt_json_read_file(&input, scratch, &config, error) : status;
    if (status == TAKT_OK) {
        status =
            takt_input_blame(&input, takt_peft_config_read(config, trains, record, error), error);
    }
    status = status == TAKT_OK ? require_file(source, TAKT_ADAPTER_WEIGHTS_NAME, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    source->files = TAKT_SCRATCH(scratch, takt_input, 1);
    if (!source->files) {
        return takt_scratch_exhausted(scratch, error);
    }
    source->catalog.name_bytes = TAKT_RENAMED_BYTES;
    status = takt_source_add_file(source, TAKT_ADAPTER_WEIGHTS_NAME, error);
    if (status == TAKT_OK) {
        status = takt_source_read_headers(source, takt_source_add_whole, error);
    }
    if (status == TAKT_OK && !list_targets(source, config, record->targets)) {
        return takt_fail(error, TAKT_INVALID,
                         "%s: \"target_modules\" names no linear map that has lora_A and lora_B "
                         "in " TAKT_ADAPTER_WEIGHTS_NAME "; check that the two belong together",
                         source->folder);
    }
    return status;
}

takt_status takt_source_open_peft(takt_source **source, takt_disk *disk, const char *folder,
                                  bool trains, takt_lora_record *record, takt_arena *scratch,
                                  takt_error *error)
{
    takt_status status = takt_source_create(source, disk, folder, scratch, error);
    status = status == TAKT_OK ? open_peft(*source, trains, record, scratch, error) : status;
    return takt_source_conclude(source, status);
}

takt_status takt_lora_read(const char *folder, bool trains, void *scratch, size_t scratch_bytes,
                           takt_lora_record *record, takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_source *source = NULL;
    takt_status status =
        takt_source_open_peft(&source, NULL, folder, trains, record, &arena, error);
    takt_source_close(source);
    return status;
}

takt_status takt_peft_claim_copies(takt_source *adapter, takt_source *model, takt_error *error)
{
    static const struct {
        char saved[64];
        bool is_head;
    } copies[] = {
        {TAKT_LORA_PREFIX "lm_head.base_layer.weight", true},
        {TAKT_LORA_PREFIX TAKT_HEAD_NAME, true},
        {TAKT_LORA_PREFIX TAKT_EMBEDDING_NAME, false},
        {TAKT_LORA_PREFIX TAKT_NESTED_PREFIX "embed_tokens.weight", false},
    };
    const takt_language_names *names = model ? takt_language_names_of(model) : NULL;
    for (size_t i = 0; i < TAKT_COUNT_OF(copies); i++) {
        takt_stored_tensor *copy = takt_catalog_find(&adapter->catalog, copies[i].saved);
        if (copy && names) {
            bool is_head = copies[i].is_head ? takt_source_has(model, names->head)
                                             : !takt_source_has(model, names->embedding);
            const char *own = is_head ? names->head : names->embedding;
            takt_status status = takt_sources_compare(model, own, adapter, copy->name, copy->shape,
                                                      &copy->claimed, error);
            if (status != TAKT_OK && status != TAKT_INVALID) {
                return status;
            }
            copy->claimed &= status == TAKT_OK;
        }
        if (copy && !copy->claimed) {
            return takt_fail(error, TAKT_INVALID,
                             "%s: tensor %s would replace the model's own, which differs; use the "
                             "model that it came from, or have PEFT save the adapter with "
                             "save_embedding_layers=False",
                             adapter->folder, copy->name);
        }
    }
    return TAKT_OK;
}
