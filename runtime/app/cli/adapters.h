/* The settings of adapters that come from a PEFT folder or a checkpoint, and not from flags. */
#ifndef TAKT_CLI_ADAPTERS_H
#define TAKT_CLI_ADAPTERS_H

#include "runtime/app/cli/options.h"

/* Takes those of --adapter, unless a checkpoint has given its own. */
takt_status adapters_read(cli_options *options, takt_error *error);

/* Takes those of a checkpoint, and its model unless one is given. *info must last. */
takt_status adapters_inherit(cli_options *options, const takt_checkpoint_info *info,
                             takt_error *error);

/* As in "rank 16, scaled by 2, on all-linear". */
void adapters_print(const takt_lora *lora);

#endif
