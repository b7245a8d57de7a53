#include "io/checkpoint/export_config.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "io/tensors/model_folder.h"

void takt_config_edits_add(takt_config_edits *edits, const char *key, const char *value)
{
    struct takt_config_edit *edit = edits->items;
    while (edit < edits->items + edits->count && strcmp(edit->key, key) != 0) {
        edit++;
    }
    assert(edit < edits->items + TAKT_COUNT_OF(edits->items));
    edits->count += edit == edits->items + edits->count;
    assert(strlen(key) < sizeof edit->key && strlen(value) < sizeof edit->value);
    (void)snprintf(edit->key, sizeof edit->key, "%s", key);
    (void)snprintf(edit->value, sizeof edit->value, "%s", value);
}

/* Absent if the folder is null or has none. */
static takt_status read_original(takt_disk *disk, const char *folder, takt_arena *scratch,
                                 takt_json *config, takt_error *error)
{
    takt_input input = {disk, folder, .name = TAKT_CONFIG_NAME};
    takt_status status = folder ? takt_json_read_file(&input, scratch, config, error) : TAKT_OK;
    return input.missing ? TAKT_OK : status;
}

takt_status takt_export_config_choose(takt_export_config *config, takt_disk *disk,
                                      takt_config_editor *editor, takt_json carried,
                                      const char *copy, const char *given, takt_element element,
                                      takt_arena *scratch, takt_error *error)
{
    *config = (takt_export_config){.base = carried, .folder = copy};
    takt_json own = {0};
    takt_status status = read_original(disk, copy, scratch, &own, error);
    bool is_kept = own.kind;
    if (status == TAKT_OK && !is_kept) {
        status = read_original(disk, given, scratch, &own, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    takt_likeness likeness = editor ? editor(own, carried, &config->edits) : TAKT_MODELS_UNKNOWN;
    if (is_kept ? !carried.kind || likeness != TAKT_MODELS_UNKNOWN
                : likeness == TAKT_MODELS_ALIKE) {
        config->base = own;
        config->folder = is_kept ? copy : given;
    } else {
        config->edits.count = 0;
    }
    /* Under its names in transformers 5 and 4. */
    char dtype[16];
    (void)snprintf(dtype, sizeof dtype, "\"%s\"", takt_element_torch(element));
    takt_config_edits_add(&config->edits, "dtype", dtype);
    takt_config_edits_add(&config->edits, "torch_dtype", dtype);
    return TAKT_OK;
}

void takt_export_config_write(const void *context, takt_text *text)
{
    const takt_export_config *self = context;
    const struct takt_config_edit *const end = self->edits.items + self->edits.count;
    const char *start = self->base.token->text;
    const char *written = start;
    const char *last_value_end = start + 1;
    for (takt_json key = takt_json_first(self->base); key.kind; key = takt_json_next(key)) {
        const takt_json_token *value = takt_json_value(key).token;
        last_value_end = value->text + value->bytes;
        for (const struct takt_config_edit *change = self->edits.items; change < end; change++) {
            if (takt_json_equals(key, change->key)) {
                takt_text_bytes(text, written, (size_t)(value->text - written));
                takt_text_bytes(text, change->value, strlen(change->value));
                written = last_value_end;
            }
        }
    }
    takt_text_bytes(text, written, (size_t)(last_value_end - written));
    /* New keys come last, indented as the first one is. */
    bool follows = self->base.count > 0;
    for (const struct takt_config_edit *change = self->edits.items; change < end; change++) {
        if (!takt_json_member(self->base, change->key).kind) {
            takt_text_bytes(text, ",", follows);
            takt_text_bytes(text, start + 1, strspn(start + 1, " \t\r\n"));
            takt_text_format(text, "\"%s\": ", change->key);
            takt_text_bytes(text, change->value, strlen(change->value));
            follows = true;
        }
    }
    takt_text_bytes(text, last_value_end,
                    (size_t)(start + self->base.token->bytes - last_value_end));
    takt_text_bytes(text, "\n", 1);
}
