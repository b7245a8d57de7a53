/* Opening and closing data files. */
#include <assert.h>
#include <inttypes.h>

#include "arena/size.h"
#include "io/data/chunk.h"
#include "io/data/token_file.h"
#include "io/disk/filesystem.h"

/* Adds the file's tokens to data->token_count. A failure may leave it open. */
static takt_status open_part(takt_file_data *data, takt_file_part *part, takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    part->file = takt_fs_open(settings->filesystem, part->path, 0);
    if (part->file < 0) {
        return takt_part_fail(data, part, "open", part->file, error);
    }
    takt_file_facts facts;
    int result = takt_fs_describe(settings->filesystem, part->file, &facts);
    if (result < 0) {
        return takt_part_fail(data, part, "read", result, error);
    }
    if (facts.kind != TAKT_FILE_REGULAR) {
        return takt_fail(
            error, TAKT_INVALID, "%s %s is %s", takt_named(settings->flag).text, part->path,
            facts.kind == TAKT_FILE_FOLDER ? "a folder; name its files, as in FOLDER/*.bin"
                                           : "a pipe or a device; give a regular file");
    }
    unsigned char head[TAKT_TOKEN_HEAD_BYTES] = {0};
    takt_status status =
        takt_part_read(data, part, head, takt_min(TAKT_TOKEN_HEAD_BYTES, facts.bytes), 0, error);
    if (status != TAKT_OK) {
        return status;
    }
    status = takt_token_file_recognize(part, head, facts.bytes, settings->format, error);
    if (status != TAKT_OK) {
        takt_error_prefix(error, "%s %s ", takt_named(settings->flag).text, part->path);
        return status;
    }
    data->token_count += (facts.bytes - part->header_bytes) / part->token_bytes;
    part->end_token = data->token_count;
    return TAKT_OK;
}

static takt_status open_parts(takt_file_data *data, takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    takt_file_part *parts = settings->parts ? settings->parts : &data->first;
    for (uint32_t i = 0; i < settings->part_count; i++) {
        takt_status status = open_part(data, &parts[i], error);
        if (status != TAKT_OK) {
            return status;
        }
        if (parts[i].is_text != parts[0].is_text) {
            return takt_fail(error, TAKT_INVALID,
                             "%s %s is a token file and %s is not; give files of one kind",
                             takt_named(settings->flag).text, parts[parts[0].is_text ? i : 0].path,
                             parts[parts[0].is_text ? 0 : i].path);
        }
        if (settings->most_open != 0 && i >= settings->most_open) {
            (void)takt_fs_close(settings->filesystem, parts[i].file);
            parts[i].file = -1;
        }
    }
    data->first = parts[0];
    data->file = parts[0].file;
    return TAKT_OK;
}

static takt_status count_windows(takt_file_data *data, takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    if (data->token_count <= settings->sequence_length) {
        return takt_fail(error, TAKT_INVALID,
                         "%s %s has %" PRIu64 " %s, and --seq %u needs at least %" PRIu64
                         "; give a longer file or a smaller --seq",
                         takt_named(settings->flag).text, settings->path, data->token_count,
                         data->first.is_text ? "bytes" : "tokens", settings->sequence_length,
                         (uint64_t)settings->sequence_length + 1);
    }
    data->window_count = (data->token_count - 1) / settings->sequence_length;
    return TAKT_OK;
}

takt_status takt_file_data_open(takt_file_data *data, const takt_file_data_settings *settings,
                                takt_error *error)
{
    assert(settings->path && settings->format <= TAKT_FILE_FORMAT_UINT32);
    assert(!settings->parts || settings->part_count > 0);
    *data = (takt_file_data){*settings, .file = -1, .first = {.path = settings->path, .file = -1}};
    data->settings.flag = settings->flag ? settings->flag : "--data";
    data->settings.shuffle = settings->shuffle && !settings->keeps_order;
    data->settings.part_count = settings->parts ? settings->part_count : 1;
    for (uint32_t i = 0; settings->parts && i < settings->part_count; i++) {
        settings->parts[i] = (takt_file_part){.path = settings->parts[i].path, .file = -1};
    }
    if (settings->sequence_length == 0) {
        return takt_fail(error, TAKT_INVALID, "--seq is 0; give 1 or more");
    }
    takt_status status = open_parts(data, error);
    status = status == TAKT_OK ? count_windows(data, error) : status;
    status = status == TAKT_OK ? takt_file_data_identify(data, error) : status;
    if (status != TAKT_OK) {
        takt_file_data_close(data);
    }
    return status;
}

void takt_file_data_close(takt_file_data *data)
{
    takt_file_part *parts = data->settings.parts ? data->settings.parts : &data->first;
    for (uint32_t i = 0; i < data->settings.part_count; i++) {
        if (parts[i].file >= 0) {
            (void)takt_fs_close(data->settings.filesystem, parts[i].file);
        }
        parts[i].file = -1;
    }
    data->file = data->first.file = -1;
}
