/* `takt plan --format header`: a run as the macros that takt_header.h and `make CONFIG=` read. */
#ifndef TAKT_CLI_HEADER_H
#define TAKT_CLI_HEADER_H

#include "runtime/app/cli/run.h"

/* Plans, and writes the header to standard output; or refuses, and writes nothing. */
takt_status header_write(cli_options *options, takt_error *error);

/* Of `takt tune`'s flags. It opens neither the model nor the data. */
takt_status header_write_night(cli_options *options, takt_error *error);

#endif
