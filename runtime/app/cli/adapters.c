#include "runtime/app/cli/adapters.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/app/cli/stall.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

/* A flag that says otherwise stays, for the load to refuse. */
static void take_record(cli_options *options, const takt_lora_record *record)
{
    takt_lora *lora = &options->config.lora;
    lora->rank = lora->rank ? lora->rank : record->rank;
    lora->alpha = lora->alpha != 0 ? lora->alpha : record->alpha;
    lora->targets = lora->targets ? lora->targets : record->targets;
    lora->is_rslora |= record->is_rslora;
    options->has_saved_lora = true;
}

takt_status adapters_read(cli_options *options, takt_error *error)
{
    static takt_lora_record record;
    const char *folder = options->start.adapter_folder;
    if (!folder || options->has_saved_lora) {
        return TAKT_OK;
    }
    void *scratch = NULL;
    takt_status status = map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, "reading --adapter", error);
    if (status == TAKT_OK) {
        stall_watch(options, folder);
        status = takt_lora_read(folder, !options->config.evaluates_only, scratch,
                                TAKT_FILE_SCRATCH_BYTES, &record, error);
        stall_end();
        (void)munmap(scratch, TAKT_FILE_SCRATCH_BYTES);
    }
    if (status == TAKT_OK) {
        take_record(options, &record);
    }
    return status;
}

takt_status adapters_inherit(cli_options *options, const takt_checkpoint_info *info,
                             takt_error *error)
{
    if (info->lora.rank == 0) {
        return TAKT_OK;
    }
    take_record(options, &info->lora);
    if (options->start.model_folder || info->base.identity == 0) {
        return TAKT_OK;
    }
    options->start.model_folder = info->base.path;
    stall_watch(options, info->base.path);
    bool is_gone = access(info->base.path, F_OK) != 0 && errno == ENOENT;
    stall_end();
    return is_gone ? refuse(error,
                            "the model of these adapters is no longer at %s; say where it is with "
                            "--model",
                            info->base.path)
                   : TAKT_OK;
}

void adapters_print(const takt_lora *lora)
{
    printf("rank %u, scaled by %g, on ", lora->rank, takt_lora_scale(lora));
    print_plain(lora->targets ? lora->targets : "all-linear");
}
