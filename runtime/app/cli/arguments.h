/* The flags about data that a checkpoint keeps, one on each line. */
#ifndef TAKT_CLI_ARGUMENTS_H
#define TAKT_CLI_ARGUMENTS_H

#include "runtime/app/cli/options.h"

/* It lasts until the next call. A flag that does not fit is left out. */
const char *arguments_list(const cli_options *options);

/* Takes those that this command has use for and was not given. *options then points into `lines`,
 * which is changed. */
void arguments_inherit(cli_options *options, char *lines);

#endif
