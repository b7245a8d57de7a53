#include "io/checkpoint/survey.h"

#include <string.h>

/* Bit 0 for config.json, and the higher ones for weights. */
static takt_status find_model_files(takt_disk *disk, const char *path, unsigned *found,
                                    takt_error *error)
{
    static const char names[][32] = {TAKT_CONFIG_NAME, TAKT_WEIGHTS_NAME, TAKT_INDEX_NAME};
    takt_status status = TAKT_OK;
    *found = 0;
    for (size_t i = 0; status == TAKT_OK && i < TAKT_COUNT_OF(names); i++) {
        bool exists = false;
        status = takt_access_exists(disk, path, names[i], &exists, error);
        *found |= (unsigned)exists << i;
    }
    return status;
}

bool takt_survey_has_model(takt_disk *disk, const char *path)
{
    unsigned found = 0;
    takt_error ignored;
    (void)find_model_files(disk, path, &found, &ignored);
    return found > 1 && (found & 1);
}

static bool is_staging_path(const char *path)
{
    static const char suffix[] = ".partial";
    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/') {
        length--;
    }
    return length >= strlen(suffix) &&
           memcmp(path + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

takt_status takt_survey_folder(takt_disk *disk, const char *path, takt_folder_kind *kind,
                               takt_error *error)
{
    if (takt_path_is_gguf(disk, path)) {
        *kind = TAKT_FOLDER_OF_MODEL;
        return TAKT_OK;
    }
    takt_step_walk walk = {disk, path, .kinds = TAKT_STEP_ANY};
    takt_step_id id;
    takt_status status = takt_steps_next(&walk, &id, error);
    *kind = TAKT_FOLDER_OF_STEPS;
    if (status != TAKT_END) {
        return status;
    }
    unsigned model_files = 0;
    status = find_model_files(disk, path, &model_files, error);
    *kind = TAKT_FOLDER_OF_MODEL;
    if (status != TAKT_OK || model_files) {
        return status;
    }
    bool found = false;
    takt_step_kind step = TAKT_STEP_FOREIGN;
    status = takt_step_classify(disk, path, &step, error);
    if (status == TAKT_OK && step == TAKT_STEP_LEFTOVER) {
        status = takt_access_exists(disk, path, TAKT_PRUNED_NAME, &found, error);
    }
    found |= is_staging_path(path);
    *kind = found ? TAKT_FOLDER_OF_UNFINISHED_STEP : TAKT_FOLDER_OF_ONE_STEP;
    if (status == TAKT_OK && !found && step != TAKT_STEP_COMMITTED) {
        (void)takt_access_exists(disk, path, TAKT_ADAPTER_NAME, &found, error);
        return takt_fail(error, TAKT_INVALID, "%s holds no checkpoint and no model; %s", path,
                         found ? "it is an adapter, which train and eval take as --adapter"
                               : "name a folder that was given to --checkpoint-dir, or one that "
                                 "holds config.json");
    }
    return status;
}

takt_status takt_survey_open(takt_source **source, takt_disk *disk, const char *step_folder,
                             takt_arena *scratch, takt_error *error)
{
    takt_status status =
        takt_source_open_checkpoint(source, disk, step_folder, NULL, scratch, error);
    if (status == TAKT_OK) {
        status = takt_source_conclude(source, takt_source_verify(*source, 0, 1, error));
    }
    takt_step_kind kind = TAKT_STEP_COMMITTED;
    takt_error ignored;
    if (status != TAKT_OK && takt_step_classify(disk, step_folder, &kind, &ignored) == TAKT_OK &&
        kind != TAKT_STEP_COMMITTED) {
        return TAKT_END;
    }
    return status;
}

void takt_survey_count(const takt_source *source, takt_survey *inspection)
{
    inspection->files = source->file_count;
    for (uint32_t index = 0; index < source->file_count; index++) {
        inspection->bytes += source->files[index].bytes;
    }
    inspection->dtype = takt_element_flag(TAKT_ELEMENT_F32);
    for (const takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
        if (takt_source_is_weight(tensor)) {
            takt_weight_type type = tensor->planes[TAKT_PLANE_WEIGHT]->type;
            const char *dtype = type <= TAKT_WEIGHT_FP16 ? takt_element_flag((takt_element)type)
                                                         : takt_weight_block_of(type)->name;
            bool same = inspection->tensors == 0 || dtype == inspection->dtype;
            inspection->dtype = same ? dtype : "mixed";
            inspection->tensors++;
            inspection->parameters += takt_rectangle_elements(takt_rectangle_whole(tensor->shape));
        }
    }
}
