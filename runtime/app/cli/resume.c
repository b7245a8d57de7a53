#include "runtime/app/cli/resume.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/app/cli/adapters.h"
#include "runtime/app/cli/arguments.h"
#include "runtime/app/cli/stall.h"
#include "runtime/app/run/machine.h"

/* They are named and written as flags. One that no flag could have given keeps its default. */
static void take_settings(cli_options *options, const takt_checkpoint_settings *settings)
{
    for (uint32_t i = 0; i < settings->count; i++) {
        char argument[sizeof settings->items[i]];
        (void)snprintf(argument, sizeof argument, "%s=%s", settings->items[i].name,
                       settings->items[i].value);
        cli_options changed = *options;
        takt_error ignored;
        if (flags_parse(&changed.parser, (char *[]){argument, NULL}, &changed, &ignored) ==
            TAKT_OK) {
            options->config = changed.config;
        }
    }
}

static bool names_several(const char *data_name)
{
    return fnmatch("* and [1-9]* more", data_name, 0) == 0;
}

/* Release 0.1 let a later --data replace text, and a run goes on with the files that it began with.
 * Its checkpoints name the first of those. */
static void drop_replaced_text(flag_paths *data, const char *data_name)
{
    for (uint32_t i = data->count; i-- > 0;) {
        char several[1024];
        (void)snprintf(several, sizeof several, "%.900s and [1-9]* more", data->items[i].path);
        if (data->items[i].follows_flag &&
            (strcmp(data->items[i].path, data_name) == 0 ||
             fnmatch(names_several(data_name) ? several : data->items[i].path, data_name, 0) ==
                 0)) {
            *data = (flag_paths){data->items + i, data->count - i};
            return;
        }
    }
}

static bool peek(const cli_options *options, takt_checkpoint_info *info, takt_llama_shape *shape)
{
    const char *folder = options->config.checkpoint_folder;
    void *scratch = NULL;
    takt_error ignored;
    if (map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, folder, &ignored) != TAKT_OK) {
        return false;
    }
    stall_watch(options, folder);
    takt_status status = takt_checkpoint_peek(folder, options->start.resume_step, scratch,
                                              TAKT_FILE_SCRATCH_BYTES, info, shape, &ignored);
    stall_end();
    (void)munmap(scratch, TAKT_FILE_SCRATCH_BYTES);
    return status == TAKT_OK;
}

takt_status resume_inherit(cli_options *options, char **arguments, takt_error *error)
{
    static takt_checkpoint_info info;
    static takt_llama_shape shape;
    /* A header is for a machine whose checkpoints are not here. */
    if (!flags_given(&options->parser, "--resume --resume-step") ||
        options->format == FORMAT_HEADER || !peek(options, &info, &shape)) {
        return TAKT_OK;
    }
    *options = options_default(options->parser.command, options->parser.command_bit);
    options->shape = shape;
    options->files.shuffle = strstr(info.data_identity, "--shuffle") != NULL;
    options->inherits = true;
    options->inherits_length = info.last_step > info.steps && info.last_step != UINT64_MAX;
    if (options->inherits_length) {
        options->config.last_step = info.last_step;
    }
    take_settings(options, &info.recipe);
    take_settings(options, &info.options);
    takt_status status = options_parse(options, arguments, error);
    options->files.keeps_order |=
        strstr(info.data_identity, "--no-shuffle") && !flags_given(&options->parser, "--shuffle");
    arguments_inherit(options, info.arguments);

    if (options->data.count == 0 && *info.data_name && !names_several(info.data_name)) {
        static flag_path saved = {info.data_name, true};
        options->data = (flag_paths){&saved, 1};
    }
    if (info.origin_digest == 0) {
        options->first_release_shape = &shape;
        if (!(options->start.changes & TAKT_CHANGE_DATA)) {
            drop_replaced_text(&options->data, info.data_name);
        }
    }
    return status == TAKT_OK ? adapters_inherit(options, &info, error) : status;
}
